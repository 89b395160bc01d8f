import { capabilityLabel } from '../../core/capability.ts';
import { isoTime } from '../../core/clock.ts';
import type { Path } from '../../core/problem.ts';
import type { Guard } from '../compile/guard.ts';
import type { MatchOptions, RuleOptions } from '../options.ts';
import type { Policy } from '../policy.ts';
import { candidateCapabilities, withUnoffered } from './candidates.ts';
import type { Definitions } from './candidates.ts';
import { RoleAccess } from './role-access.ts';
import type { Target } from './role-access.ts';
import { describeMatch, entrySettings, guardSettings } from './settings.ts';
import type { Setting } from './settings.ts';

export interface Version {
  readonly policy: Policy;
  readonly rules: readonly RuleOptions[];
}

/** A place in the earlier file or in the later one. */
export interface ChangeLocation {
  readonly side: 'before' | 'after';
  readonly path: Path;
}

/** How one role, rule, capability or guard differs. */
export interface PolicyChange {
  readonly about: 'role' | 'rule' | 'capability' | 'guard';
  readonly name: string;
  readonly place: ChangeLocation;
  /** Capabilities, each as `upstream: name`. */
  readonly gains: readonly string[];
  readonly loses: readonly string[];
  /** Settings, each as `key: value`. */
  readonly added: readonly string[];
  readonly removed: readonly string[];
  /** The roles that can use the capability. */
  readonly roles?: readonly string[];
  /** The rules that give the role. */
  readonly rules?: readonly ChangeLocation[];
}

type Pair<Value> = readonly [before: Value, after: Value];

const both = <From, To>([before, after]: Pair<From>, read: (from: From) => To): Pair<To> => [
  read(before),
  read(after),
];
const keysOf = (maps: Pair<ReadonlyMap<string, unknown>>) => new Set([...maps[1].keys(), ...maps[0].keys()]);
const labelOf = ({ upstream, capability }: Target) => `${upstream}: ${capabilityLabel(capability)}`;
const worded = ({ key, value }: Setting) => `${key}: ${value}`;
const placeOf = ([before = [], after]: Pair<Path | undefined>): ChangeLocation =>
  after ? { side: 'after', path: after } : { side: 'before', path: before };

function accessChange([before, after]: Pair<ReadonlySet<Target>>) {
  const [gains, loses] = [after.difference(before), before.difference(after)];
  return { gains: Array.from(gains, labelOf), loses: Array.from(loses, labelOf) };
}

function settingsChange(settings: Pair<readonly string[]>) {
  const [before, after] = both(settings, (each) => new Set(each));
  return { added: [...after.difference(before)], removed: [...before.difference(after)] };
}

const differs = ({ gains = [], loses = [], added = [], removed = [] }: Partial<PolicyChange>) =>
  gains.length + loses.length + added.length + removed.length > 0;

/** All that differs between two policies. The order of things in a file is no difference. */
export function comparePolicies(
  versions: Pair<Version>,
  offered: ReadonlyMap<string, Definitions>,
): PolicyChange[] {
  const policies = both(versions, ({ policy }) => policy);
  const targets = [...keysOf(both(policies, ({ grants }) => grants.upstreams))].flatMap((upstream) => {
    const definitions = offered.get(upstream);
    const known = definitions && withUnoffered(policies, upstream, definitions);
    return candidateCapabilities(policies, upstream, known).map((capability) => ({ upstream, capability }));
  });
  const roleAccess = both(policies, (policy) => new RoleAccess(policy, targets));
  return [
    ...compareRoles(versions, roleAccess),
    ...compareRules(versions, roleAccess),
    ...compareObligations(policies, roleAccess, targets),
    ...compareGuards(policies, roleAccess, targets),
  ];
}

function* compareRoles(versions: Pair<Version>, roleAccess: Pair<RoleAccess>): Iterable<PolicyChange> {
  const roles = both(versions, ({ policy }) => policy.grants.roles);
  const givers = new Map<string, ChangeLocation[]>();
  for (const [index, { role = [] }] of versions[1].rules.entries())
    for (const name of role) givers.getOrInsert(name, []).push({ side: 'after', path: ['rules', index] });
  for (const name of keysOf(roles)) {
    const change = {
      ...accessChange(both(roleAccess, (access) => access.of([name]))),
      ...settingsChange(both(roles, (each) => (each.get(name) ?? []).map((held) => `permission: ${held}`))),
    };
    const place = placeOf(both(roles, (each) => (each.has(name) ? ['roles', name] : undefined)));
    if (differs(change)) yield { about: 'role', name, place, ...change, rules: givers.get(name) ?? [] };
  }
}

/** Pairs rules by their match. A change within a role is reported for the role, not for each rule that gives it. */
function* compareRules(versions: Pair<Version>, roleAccess: Pair<RoleAccess>): Iterable<PolicyChange> {
  const byMatch = both(versions, ({ rules }) => {
    const found = new Map<string, { index: number; rule: RuleOptions }[]>();
    for (const [index, rule] of rules.entries())
      for (const match of alternativesOf(rule.match))
        found.getOrInsert(describeMatch(match), []).push({ index, rule });
    return found;
  });
  for (const name of keysOf(byMatch)) {
    const rules = both(byMatch, (each) => each.get(name) ?? []);
    const change = settingsChange(
      both(rules, (each) =>
        each.flatMap(
          ({ rule: { role, until } }) =>
            role?.map((one) => `role: ${one}${until ? `, until ${isoTime(until)}` : ''}`) ?? 'deny: true',
        ),
      ),
    );
    if (!differs(change)) continue;
    const [before, after] = both(rules, (each) =>
      each.some(({ rule }) => rule.deny) ? [] : each.flatMap(({ rule }) => rule.role ?? []),
    );
    const place = placeOf(both(rules, ([first]) => first && ['rules', first.index]));
    const access = accessChange([roleAccess[0].of(before), roleAccess[1].of(after)]);
    yield { about: 'rule', name, place, ...access, ...change };
  }
}

/** Splits a match into one per person, domain or client, so that adding a name shows as that change alone. */
function alternativesOf(match: MatchOptions): MatchOptions[] {
  const field = (['sub', 'email', 'client', 'domain'] as const).find((each) => match[each]);
  const values = (field && match[field]) ?? [];
  return field && values.length > 1 ? values.map((value) => ({ ...match, [field]: [value] })) : [match];
}

function* compareObligations(
  policies: Pair<Policy>,
  roleAccess: Pair<RoleAccess>,
  targets: readonly Target[],
): Iterable<PolicyChange> {
  let users: Map<Target, string[]> | undefined;
  for (const target of targets) {
    const entries = both(roleAccess, (access) => access.entriesOf(target));
    const scopes = both(policies, ({ grants }) => grants.upstreams.get(target.upstream)?.scopes ?? []);
    const settingsOf = (side: 0 | 1) =>
      entries[side].flatMap((entry) => [
        `permission: ${entry.permission}`,
        ...scopes[side].map((scope) => `upstream scope: ${scope}`),
        ...entrySettings(entry).map(worded),
      ]);
    const change = settingsChange([settingsOf(0), settingsOf(1)]);
    if (!differs(change)) continue;
    if (!users) {
      users = new Map();
      for (const role of policies[1].grants.roles.keys())
        for (const permitted of roleAccess[1].of([role])) users.getOrInsert(permitted, []).push(role);
    }
    const place = placeOf(both(entries, ([first]) => first?.path));
    const roles = users.get(target) ?? [];
    yield { about: 'capability', name: labelOf(target), place, gains: [], loses: [], ...change, roles };
  }
}

/** Pairs guards by their match. Several guards with one match count as one, since all of them apply. */
function* compareGuards(
  policies: Pair<Policy>,
  roleAccess: Pair<RoleAccess>,
  targets: readonly Target[],
): Iterable<PolicyChange> {
  const byMatch = both(policies, ({ guards }) => Map.groupBy(guards, ({ match }) => describeMatch(match)));
  const declared = targets.filter((target) => roleAccess.every((access) => access.requirementOf(target)));
  const removes = ({ coversUpstream, filters, observes }: Guard, target: Target) => {
    if (observes) return false;
    const requirement = roleAccess[1].requirementOf(target);
    return (
      requirement && coversUpstream(target.upstream) && filters[target.capability.kind].removedBy(requirement)
    );
  };
  for (const whom of keysOf(byMatch)) {
    const guards = both(byMatch, (each) => each.get(whom) ?? []);
    const change = settingsChange(both(guards, (each) => each.flatMap(limitsOf)));
    if (!differs(change)) continue;
    const kept = both(
      guards,
      (each) => new Set(declared.filter((target) => !each.some((guard) => removes(guard, target)))),
    );
    const place = placeOf(both(guards, ([first]) => first?.path));
    yield { about: 'guard', name: whom, place, ...accessChange(kept), ...change };
  }
}

/** A guard's settings, each with the guard's name: budgets are counted under it, so a new name resets them. */
function limitsOf(guard: Guard): string[] {
  const { name, upstreams } = guard.options;
  const scope = [name && `guard ${name}`, upstreams && `upstreams ${upstreams.toSorted().join(', ')}`];
  const where = scope.filter(Boolean).join('; ');
  return guardSettings(guard).map((setting) => worded(setting) + (where && ` (${where})`));
}
