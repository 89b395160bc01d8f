import { KINDS } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import type { Path, Problem } from '../../core/problem.ts';
import type { GuardOptions } from '../options.ts';
import type { Spellings } from './capability-table.ts';
import { faultOf, keyed, KeyIndex } from './key-index.ts';
import { NameSet } from './names.ts';
import { skillKeyFinder } from './skill-keys.ts';

/** The keys of a guard's lists for each kind. */
export const LIST_KEYS = {
  tool: { allow: 'allowTools', deny: 'denyTools' },
  prompt: { allow: 'allowPrompts', deny: 'denyPrompts' },
  resource: { allow: 'allowResources', deny: 'denyResources' },
} as const;

export type ListKey = (typeof LIST_KEYS)[Kind]['allow' | 'deny'];

/** Every key of those lists, with the kind that it names. */
export const GUARD_LISTS = KINDS.flatMap((kind) =>
  Object.values(LIST_KEYS[kind]).map((key) => ({ kind, key })),
);

/** What a guard's allow and deny lists do to one kind of capability. */
export interface KindFilter {
  /** The list that takes a capability away, if one does. A denial takes precedence. */
  readonly removedBy: (capability: Spellings) => ListKey | undefined;
  /** Whether the guard leaves nothing of this kind. */
  readonly closed: boolean;
  /** The lists as they apply, or nothing if they take nothing away. */
  readonly lists: readonly [allow: readonly string[] | undefined, deny: readonly string[]] | undefined;
}

export function compileFilter(
  kind: Kind,
  options: GuardOptions,
  path: Path,
  problems: Problem[],
): KindFilter {
  const keys = LIST_KEYS[kind];
  // One allow list closes every kind, or an agent could read as a resource what it may not get from a tool.
  const closing = KINDS.map((each) => LIST_KEYS[each].allow).find((key) => options[key]);
  const [allow, deny] = [options[keys.allow] ?? (closing && []), options[keys.deny]];
  const listOf = (key: ListKey) =>
    kind === 'resource'
      ? uriList(options[key] ?? [], [...path, key], problems)
      : nameList(options[key] ?? []);
  const [allowed, denied] = [allow && listOf(keys.allow), deny.length > 0 ? listOf(keys.deny) : undefined];
  const allowKey = options[keys.allow] ? keys.allow : closing;
  return {
    removedBy(capability) {
      if (denied?.hasAny(capability)) return keys.deny;
      return allowed?.hasAll(capability) === false ? allowKey : undefined;
    },
    closed: allow?.length === 0 || deny.includes('*'),
    lists: (allowed ?? denied) && [allow, deny],
  };
}

/** An allow list must hold every reading of a capability, and for a deny list any reading is enough. */
type CapabilityList = Record<'hasAll' | 'hasAny', (capability: Spellings) => boolean>;

function nameList(written: readonly string[]): CapabilityList {
  const names = new NameSet(written);
  const has = ({ folded }: Spellings) => names.has(folded[0] ?? '');
  return { hasAll: has, hasAny: has };
}

function uriList(written: readonly string[], path: Path, problems: Problem[]): CapabilityList {
  const keys = written.map((key) => keyed('resource', key));
  for (const [at, key] of keys.entries()) {
    const message = faultOf('resource', key);
    if (message) problems.push({ path: [...path, at], message });
  }
  const index = new KeyIndex('resource', keys);
  const skillsAround = skillKeyFinder(keys);
  return {
    hasAll: ({ subject, declared }) =>
      index.exact(subject).length > 0 && declared.every((form) => index.loose(form).length > 0),
    hasAny: ({ subject, folded }) =>
      index.any(subject, folded) !== undefined || skillsAround(folded).length > 0,
  };
}
