import { isDeepStrictEqual } from 'node:util';
import type { Loaded } from '../../config/load.ts';
import type { Position } from '../../yaml/file.ts';
import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { Identity } from '../../core/principal.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import { explain, holdersOf } from '../../policy/evaluate/explain.ts';
import type { Question } from '../../policy/evaluate/explain.ts';
import { candidateCapabilities } from '../../policy/analysis/candidates.ts';
import { describeMatch, settingsOn } from '../../policy/analysis/settings.ts';
import type { Setting } from '../../policy/analysis/settings.ts';
import { doubtsAbout, likelyCall, publicNamesOf } from './inputs.ts';

export type CallReport = ReturnType<typeof reportCall>;
export type IdentityReport = ReturnType<typeof reportIdentity>;
export type Usable = ReturnType<typeof usableBy>[number];

export const UNKNOWNS =
  'Known only to a running gateway: controls (pauses, stops, added guards), the flags of serve, budgets spent, ' +
  'approvals given, accounts linked, marks carried (try --marks) and definitions changed since they were pinned.';

export const where = ({ file, line }: Position) => `${file}:${line}`;

export function reportIdentity({ policy, config, locate }: Loaded, identity: Identity, upstream?: string) {
  const { principal, rules } = explain(policy, identity);
  const guards = policy
    .resolve(identity)
    .guards.filter((guard) => upstream === undefined || guard.coversUpstream(upstream));
  const notes = doubtsAbout(identity);
  const key = policy.keyOf(identity);
  if (key?.upstreams) notes.push(`this key holds its role only on ${key.upstreams.join(', ')}`);
  if (identity.client === undefined && guards.some(({ match }) => match?.client))
    notes.push('no client is named, so every guard on a client applies');
  return {
    principal,
    rules: rules.map(({ path, ...rule }) => ({
      ...locate(path),
      match:
        path[0] === 'keys' ? `the key ${identity.sub}` : describeMatch(config.rules[Number(path[1])]?.match),
      ...rule,
    })),
    roles: principal.roles.map((name) => ({
      ...locate(['roles', name], true),
      name,
      permissions: config.roles[name] ?? [],
    })),
    guards: guards.map(({ path, name, match, observes }) => ({
      ...locate(path),
      name,
      match: describeMatch(match),
      mode: observes ? 'observe' : undefined,
    })),
    notes,
  };
}

/** The decision on one call, with the place of each setting behind it. */
export function reportCall(loaded: Loaded, identity: Identity, question: Question) {
  const { policy, locate } = loaded;
  const { call } = explain(policy, identity, question);
  if (!call) throw new Error('a question was not answered');
  const { entries, source, terms, ...decision } = call;
  const { capability } = question;
  const access = policy.accessOf(identity, question.upstream);
  const requirement = access.tables[capability.kind].requirementOf(capability);
  const hiding = access.tables[capability.kind].hiddenBy(capability);
  const held = call.outcome === 'held' && typeof requirement === 'object';
  const deciding = held ? holdersOf(access, requirement, question) : [source];
  const lacksScope = (needed: string) => !access.principal.scopes.includes(needed);
  const decides = ({ path, key }: Setting) =>
    deciding.some((each) => isDeepStrictEqual(each, path)) ||
    (held && key === 'requireApproval') ||
    (call.reason === 'insufficient_scope' && key === 'scopes' && scopesAt(path, loaded).some(lacksScope));
  return {
    ...decision,
    calledAs: publicNamesOf(question, loaded),
    source: source && locate(source, true),
    hiddenBy: hiding && { ...locate(hiding.path, true), key: hiding.key },
    fix: likelyCall(call, loaded),
    entries: entries.map(({ path, ...entry }) => ({
      ...locate(path, true),
      key: String(path.at(-1)),
      ...entry,
    })),
    settings: (typeof requirement === 'string' ? [] : settingsOn(capability, requirement, access)).map(
      (setting) => ({
        ...located(setting, loaded),
        decides: decides(setting),
      }),
    ),
    approvers: terms?.approvers ?? [],
  };
}

const scopesAt = (path: Path, { config }: Loaded) =>
  path.reduce<unknown>((parent, key) => (parent as Record<string, unknown>)[key], config) as string[];

/** What a listing would show. Without a lock file, a pattern stands for the names that fit it. */
export function usableBy(
  loaded: Loaded,
  identity: Identity,
  upstream: string,
  candidates?: readonly Capability[],
) {
  const { policy, lock, locate } = loaded;
  const access = policy.accessOf(identity, upstream);
  if (!access.admitted) return [];
  return (candidates ?? candidateCapabilities([policy], upstream, lock.get(upstream)?.definitions)).flatMap(
    (capability) => {
      const requirement = access.permit(capability);
      if (requirement instanceof Refusal) return [];
      return {
        ...locate(requirement.entries[0]?.path ?? [], true),
        upstream,
        capability: capabilityLabel(capability),
        calledAs: publicNamesOf({ upstream, capability }, loaded),
        permission: requirement.permission,
        settings: settingsOn(capability, requirement, access)
          .filter(({ key }) => !NOT_LIMITS.has(key))
          .map((setting) => located(setting, loaded)),
      };
    },
  );
}

/** Settings that change nothing for a caller who is shown the capability. */
const NOT_LIMITS = new Set(['allowTools', 'allowPrompts', 'allowResources', 'audit', 'auditArguments']);

const located = ({ path, ...setting }: Setting, { locate }: Loaded) => ({
  ...locate(path, true),
  ...setting,
});
