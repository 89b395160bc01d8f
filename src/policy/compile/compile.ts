import { runAtOnce } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import type { Kind } from '../../core/capability.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import type { CapabilityTables } from '../evaluate/access.ts';
import { checkGuard, checkPolicy } from './checks.ts';
import { compileCapabilityRule } from './capability-rule.ts';
import { compileGuard } from './guard.ts';
import type { Guard } from './guard.ts';
import { compileKeys } from './keys.ts';
import { MatchIndex } from './match.ts';
import type { LinkedIssuers } from './match.ts';
import type { GuardOptions, PolicyOptions, CapabilityOptions } from '../options.ts';
import { Policy } from '../policy.ts';
import type { Rule } from '../policy.ts';
import { keyed } from './key-index.ts';
import { CapabilityTable } from './capability-table.ts';
import type { PinnedLinks } from './pinned-links.ts';
import { SELF } from '../evaluate/obligations.ts';
import { compileDetectors } from './scan-rule.ts';

/** Compiles and checks a policy, which may be used only if no problem is an error. */
export function compilePolicy(options: PolicyOptions): { policy: Policy; problems: Problem[] } {
  const problems: Problem[] = [];
  const policy = runAtOnce(compileSteps(options, problems));
  return { policy, problems: [...problems, ...checkPolicy(options, policy)] };
}

/** Compiles a policy, a step for each entry, guard and rule. By itself it serves only for one that has been checked. */
export function* compileSteps(options: PolicyOptions, problems: Problem[]): Steps<Policy> {
  const upstreams = new Map<string, CapabilityTables>();
  for (const [name, each] of Object.entries(options.upstreams))
    upstreams.set(name, yield* compileTables(name, each, problems));
  const endpoints = new Map<string, { members: string[]; tables: CapabilityTables }>();
  for (const [name, { upstreams: named, scopes }] of Object.entries(options.endpoints ?? {})) {
    const members = [...upstreams.keys()].filter((member) => named?.includes(member) ?? true);
    const tables = yield* compileTables(name, { scopes, tools: {}, prompts: {}, resources: {} }, problems);
    if (!upstreams.has(name)) endpoints.set(name, { members, tables });
  }
  const detectors = compileDetectors(options, problems);
  const guards: Guard[] = [];
  for (const [index, guard] of options.guards.entries()) {
    guards.push(compileGuard(guard, ['guards', index], detectors, problems));
    yield;
  }

  const roles = new Map(Object.entries(options.roles));
  const issuers = linkIssuers(options);
  const [granting, denying] = [new MatchIndex<Rule>([], false), new MatchIndex<Rule>([], true, issuers)];
  const grants: Rule[] = [];
  for (const [at, written] of options.rules.entries()) {
    const rule = { ...written, path: ['rules', at] };
    (rule.deny ? denying : granting).add(rule);
    if (!rule.deny) grants.push(rule);
    yield;
  }
  let maybeGranting: MatchIndex<Rule> | undefined;
  const held = new Set([...roles.values()].flat());
  const canDecide = (approver: string) => approver !== SELF && (held.has(approver) || held.has('*'));

  return new Policy(
    {
      roles,
      granting,
      maybeGranting: () => (maybeGranting ??= new MatchIndex(grants, true)),
      denying,
      issuers,
      expiries: [...new Set(grants.flatMap(({ until }) => until ?? []))].sort((a, b) => a - b),
      detectors,
      keys: compileKeys(options),
      upstreams,
      endpoints,
      approvable: (lists) =>
        options.admin !== undefined &&
        (lists.every((list) => list.includes(SELF)) || lists.every((list) => list.some(canDecide))),
    },
    guards,
  );
}

/** Compiles a guard from outside the file: the flags of `serve`, or a control. An endpoint's name stands for its members. */
export function compileExtraGuard(policy: Policy, options: GuardOptions, path: Path) {
  const problems: Problem[] = [];
  const upstreams = options.upstreams?.flatMap((name) => policy.grants.endpoints.get(name)?.members ?? name);
  const guard: Guard = compileGuard(
    upstreams ? { ...options, upstreams } : options,
    path,
    policy.grants.detectors,
    problems,
  );
  // Without one of its conditions or patterns the guard would let more through, so it lets nothing through.
  const safe: Guard = problems.length > 0 ? { ...guard, halt: guard.halt ?? 'paused' } : guard;
  return { guard: safe, problems: [...problems, ...checkGuard(guard, policy)] };
}

/** Compiles the guard that a command's flags make, and throws if anything is wrong with it. */
export function compileFlags(policy: Policy, options: GuardOptions): Guard {
  const { guard, problems } = compileExtraGuard(policy, options, ['flags']);
  const [problem] = problems;
  if (problem) throw new Error(`${problem.path.join('.')}: ${problem.message}. ${problem.fix ?? ''}`.trim());
  return guard;
}

function linkIssuers({ issuers }: PolicyOptions): LinkedIssuers {
  const groups = Map.groupBy(issuers, ({ issuer, samePeopleAs }) => samePeopleAs ?? issuer).values();
  const names = groups.map((group) => group.map(({ issuer }) => issuer));
  return new Map(names.flatMap((group) => group.map((issuer) => [issuer, group] as const)));
}

function* compileTables(
  upstream: string,
  options: CapabilityOptions & { readonly links?: PinnedLinks },
  problems: Problem[],
): Steps<CapabilityTables> {
  function* tableOf(kind: Kind): Steps<CapabilityTable> {
    const entries = [];
    const hiding = [];
    for (const [key, entry] of Object.entries(options[PLURAL[kind]])) {
      const path = ['upstreams', upstream, PLURAL[kind], key];
      if (entry) entries.push(compileCapabilityRule(kind, key, entry, path, problems));
      else hiding.push({ ...keyed(kind, key), path });
      yield;
    }
    return new CapabilityTable(kind, entries, hiding, kind === 'resource' ? options.links : undefined);
  }
  const { scopes } = options;
  return {
    tool: yield* tableOf('tool'),
    prompt: yield* tableOf('prompt'),
    resource: yield* tableOf('resource'),
    scopes,
  };
}
