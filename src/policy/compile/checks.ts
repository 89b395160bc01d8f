import { KINDS, resolveTemplate } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import { foldKey } from '../../core/text/fold.ts';
import { KnownNames, Speller, warning } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { keyOfWrap, REPORT_PERMISSION } from '../../core/wrap-names.ts';
import { conditionsOf } from './capability-rule.ts';
import type { CapabilityRule } from './capability-rule.ts';
import type { Guard } from './guard.ts';
import { faultOf } from './key-index.ts';
import { DEFAULT_APPROVERS } from '../evaluate/evaluate.ts';
import type { MatchOptions, PolicyOptions } from '../options.ts';
import type { Policy } from '../policy.ts';
import type { CapabilityTable } from './capability-table.ts';
import { ADMIN_PERMISSIONS, SELF } from '../evaluate/obligations.ts';

type Problems = Iterable<Problem>;

/** What the schema cannot see: names that refer to nothing, and permissions that nobody holds. */
export function* checkPolicy(options: PolicyOptions, policy: Policy): Problems {
  const lists = [...policy.grants.upstreams.values()].flatMap((tables) =>
    KINDS.map((kind) => [kind, tables[kind]] as const),
  );
  const entries = lists.flatMap(([, list]) => list.entries);
  const issuers = new KnownNames('issuer', [...options.issuers.map(({ issuer }) => issuer), KEY_ISSUER]);
  yield* checkRules(options, issuers);
  yield* checkPermissions(policy, entries);
  yield* checkMarks(policy, entries);
  for (const [kind, list] of lists) {
    for (const entry of [...list.entries, ...list.hiding]) {
      const message = faultOf(kind, entry);
      if (message) yield { path: entry.path, atKey: true, message };
    }
    for (const entry of list.entries) yield* checkEntry(kind, entry, list, policy);
  }

  const names = new Set<string>();
  for (const guard of policy.guards) {
    if (names.has(guard.name))
      yield { path: [...guard.path, 'name'], message: `another guard is named "${guard.name}"` };
    names.add(guard.name);
    yield* issuers.check(guard.match?.issuer, [...guard.path, 'match', 'issuer']);
    yield* checkGuard(guard, policy);
  }
}

export function* checkGuard({ options, path }: Guard, policy: Policy): Problems {
  // A wrap names itself, so only its key can be checked. It takes the controls, and no guard of the file.
  const wraps = (path[0] === 'guards' ? [] : (options.upstreams ?? [])).filter((name) =>
    policy.grants.keys.has(keyOfWrap(name) ?? ''),
  );
  const upstreams = new KnownNames('upstream', [...policy.grants.upstreams.keys(), ...wraps]);
  yield* upstreams.check(options.upstreams, [...path, 'upstreams']);
  yield* new KnownNames('role', [...policy.grants.roles.keys()]).check(options.match?.role, [
    ...path,
    'match',
    'role',
  ]);
  yield* checkWildcards(options.match, path, true);
  for (const key of ['allowTools', 'denyTools', 'requireApproval'] as const) {
    const index = options[key]?.findIndex((name) => /^(prompt|resource):/.test(name)) ?? -1;
    const fix =
      'Use allowPrompts, denyPrompts, allowResources or denyResources, or the approval of an entry.';
    if (index >= 0) yield warning([...path, key, index], `${key} covers only tools`, fix);
  }
  if (options.requireApproval.length === 0 || options.mode === 'observe') return;
  // A guard without approvers takes the tool's, so only the lack of a console is sure to leave nobody.
  const inherits = [...policy.grants.upstreams.values()].some(({ tool }) =>
    tool.entries.some((each) => each.approvers),
  );
  const approvers = options.approvers ?? (inherits ? undefined : DEFAULT_APPROVERS);
  yield* checkApprovers(approvers, [...path, 'requireApproval'], policy);
}

function* checkRules(options: PolicyOptions, issuers: KnownNames): Problems {
  const roles = new KnownNames('role', Object.keys(options.roles));
  for (const [index, { match, role }] of options.rules.entries()) {
    const path = ['rules', index];
    if (!role?.every((name) => Object.hasOwn(options.roles, name)))
      yield* roles.check(role, [...path, 'role']);
    if (match.issuer) yield* issuers.check(match.issuer, [...path, 'match', 'issuer']);
    yield* checkWildcards(match, path, !role);
    if (role && match.issuer?.includes(KEY_ISSUER))
      yield {
        path: [...path, 'match', 'issuer'],
        message: 'no rule grants to a key',
        fix: "Set the role in the key's entry.",
      };
    if (role && !match.issuer && options.issuers.length > 1) {
      yield {
        path: [...path, 'match'],
        message: 'with several issuers, a rule that grants a role must name its issuer',
        fix: `Add "issuer: ${options.issuers[0]?.issuer}" to the match, or list those that you trust for it.`,
      };
    }
  }
}

function checkWildcards(match: MatchOptions | undefined, path: Path, narrows: boolean): Problem[] {
  const hasStar = (value: unknown) => typeof value === 'string' && value.includes('*');
  const values = { sub: match?.sub, client: match?.client, claim: Object.values(match?.claim ?? {}).flat() };
  const [field] = Object.entries(values).find(([, each]) => each?.some(hasStar)) ?? [];
  if (!field) return [];
  const fix = 'List the values, or leave the field out.';
  const message = 'a match has no wildcards, so this * matches only a *';
  return [{ ...warning([...path, 'match', field], message, fix), exposes: narrows }];
}

function* checkPermissions({ grants, guards }: Policy, entries: readonly CapabilityRule[]): Problems {
  const held = new Set([...grants.roles.values()].flat());
  const asHeld = new Speller([...held].filter((permission) => permission !== '*'));
  for (const { permission, key, path } of entries) {
    if (held.has(permission)) continue;
    const fix = /^(false|no|off)$/i.test(permission)
      ? 'To hide it, write false, without quotes.'
      : (asHeld.didYouMean(permission) ?? `Add "${permission}" to a role.`);
    const who = held.has('*') ? 'only a role with * holds' : 'no role holds';
    const message = `${key} needs "${permission}", which ${who}`;
    yield { path: [...path, 'permission'], message, fix, warning: held.has('*') };
  }

  const needed = new Set<string>(['*', REPORT_PERMISSION, ...Object.values(ADMIN_PERMISSIONS)]);
  for (const entry of entries) needed.add(entry.permission);
  for (const { approvers = [], path } of [
    ...entries,
    ...guards.map((guard) => ({ ...guard.options, path: guard.path })),
  ]) {
    for (const [index, approver] of approvers.entries()) {
      needed.add(approver);
      if (approver === SELF || held.has(approver) || DEFAULT_APPROVERS.includes(approver)) continue;
      const fix = grants.roles.has(approver)
        ? 'Name a permission here, not a role.'
        : asHeld.didYouMean(approver);
      yield warning([...path, 'approvers', index], `no role names the permission "${approver}"`, fix);
    }
  }
  const asNeeded = new Speller(needed);
  for (const [role, permissions] of grants.roles) {
    for (const [index, permission] of permissions.entries()) {
      if (needed.has(permission)) continue;
      const fix = permission.includes('*') ? 'Only a lone * is a wildcard.' : asNeeded.didYouMean(permission);
      yield warning(['roles', role, index], `nothing needs the permission "${permission}"`, fix);
    }
  }
}

function* checkMarks({ guards }: Policy, entries: readonly CapabilityRule[]): Problems {
  const set = new Set([...entries, ...guards.flatMap(({ scans }) => scans)].flatMap(({ marks }) => marks));
  const folded = new Set([...set].map(foldKey));
  const asSet = new Speller(set);
  const uses = [
    ...entries.map((entry) => ({ path: [...entry.path, 'refuseAfter'], marks: entry.refuseAfter })),
    ...entries.flatMap((entry) =>
      conditionsOf(entry).map((each) => ({ path: entry.path, marks: each.marksNamed })),
    ),
    ...guards.flatMap((guard) =>
      guard.conditions.map(({ path, when }) => ({ path, marks: when.marksNamed })),
    ),
  ];
  for (const { path, marks } of uses) {
    for (const mark of marks.filter((each) => !set.has(each))) {
      // Another spelling of a mark that is set would leave the flow open without anyone noticing.
      const message = `nothing sets the mark "${mark}"`;
      yield {
        path,
        message,
        fix: asSet.didYouMean(mark),
        warning: !folded.has(foldKey(mark)),
        exposes: true,
      };
    }
  }
}

function* checkEntry(kind: Kind, entry: CapabilityRule, list: CapabilityTable, policy: Policy): Problems {
  const { key, path, pattern, approval, approvers } = entry;
  if (entry.message && !entry.when)
    yield {
      ...warning(
        [...path, 'message'],
        'a message is shown only when a when is not met',
        'Add a when, or remove it.',
      ),
      atKey: true,
    };
  const hiding = list.hiding.length > 0 && list.hiddenBy(resolveTemplate({ kind, name: key }));
  if (hiding) {
    const fix = 'What no entry names is hidden anyway, so write false only for what must stay hidden.';
    yield { ...warning(path, `"${hiding.key}: false" hides ${key} too`, fix), atKey: true };
  }
  if (approval !== false)
    yield* checkApprovers(approvers ?? DEFAULT_APPROVERS, [...path, 'approval'], policy);
  if (kind !== 'resource') return;

  if (entry.allowArgs)
    yield { path: [...path, 'allowArgs'], atKey: true, message: 'a resource takes no arguments' };
  const read = [...conditionsOf(entry).flatMap((each) => each.argumentsRead), ...entry.auditedArguments];
  yield* new KnownNames('template variable', pattern?.variableNames ?? []).check(read, path);
  if (pattern?.ambiguous && (read.length > 0 || conditionsOf(entry).some((each) => each.readsAllArguments))) {
    const message = 'a URI can fill this pattern in several ways, so its variables cannot be read';
    yield { path, atKey: true, message, fix: 'Use one variable per segment, and at most one {+x} or *.' };
  }
}

function* checkApprovers(approvers: readonly string[] | undefined, path: Path, { grants }: Policy): Problems {
  if (!grants.approvable([])) {
    const fix = 'Add an admin section.';
    yield { path, message: 'nobody can give this approval without the admin API', fix };
  } else if (approvers && !grants.approvable([approvers])) {
    const fix = `Give a role ${approvers.map((each) => `"${each}"`).join(' or ')}, or add self to approvers.`;
    yield { path, message: 'no role may give this approval', fix };
  }
}
