import type { Capability } from '../../core/capability.ts';
import { formatDuration } from '../../core/options.ts';
import type { Path } from '../../core/problem.ts';
import type { Access } from '../evaluate/access.ts';
import type { CapabilityRule } from '../compile/capability-rule.ts';
import { removedBy } from '../compile/guard.ts';
import type { Guard } from '../compile/guard.ts';
import type { MatchOptions } from '../options.ts';
import type { Requirement } from '../compile/capability-table.ts';
import type { Budget } from '../evaluate/obligations.ts';

/** One setting in words, for people to read and for comparing. Nothing is decided from it. */
export interface Setting {
  readonly path: Path;
  /** The setting's key in the config. */
  readonly key: string;
  readonly value: string;
  readonly guard?: string;
}

const list = (names: readonly string[]) => `[${names.toSorted().join(', ')}]`;
const ifAny = (names: readonly string[]) => (names.length > 0 ? list(names) : undefined);

function settingsAt(path: Path, values: Record<string, string | undefined>): Setting[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === undefined ? [] : { path: [...path, key], key, value },
  );
}

/** The settings of an entry, other than its permission. */
export function entrySettings(entry: CapabilityRule): Setting[] {
  const { approval } = entry;
  return settingsAt(entry.path, {
    scopes: ifAny(entry.scopes),
    allowArgs: entry.allowArgs && list(entry.allowArgs),
    when: entry.when?.source,
    refuseAfter: ifAny(entry.refuseAfter),
    marks: ifAny(entry.marks),
    approval: typeof approval === 'object' ? approval.source : approval ? 'true' : undefined,
    approvers: entry.approvers && list(entry.approvers),
    audit: entry.audit,
    auditArguments: entry.auditArguments,
  });
}

const onTools = (tools: readonly string[] | undefined) => (tools ? `, on ${list(tools)}` : '');

const describeBudget = ({ calls, per, tools }: Budget) =>
  `${calls} per ${per === 'session' ? per : formatDuration(per)}${onTools(tools)}`;

/** All of a guard's limits, or those on one tool. */
export function guardSettings(guard: Guard, foldedName?: string): Setting[] {
  const { options, path } = guard;
  const all = foldedName === undefined;
  const approves = all || guard.requireApproval.has(foldedName);
  const settings = settingsAt(path, {
    allowTools: options.allowTools && list(options.allowTools),
    denyTools: all || removedBy(guard, foldedName) === 'denyTools' ? ifAny(options.denyTools) : undefined,
    requireApproval: approves ? ifAny(options.requireApproval) : undefined,
    approvers: approves ? options.approvers && list(options.approvers) : undefined,
  });
  for (const [index, { tools, when, path: at }] of guard.conditions.entries()) {
    const value = when.source + onTools(options.conditions[index]?.tools);
    if (all || tools.has(foldedName)) settings.push({ path: at, key: 'when', value });
  }
  for (const [index, { tools, budget }] of guard.budgets.entries()) {
    if (all || tools.has(foldedName))
      settings.push({ path: [...path, 'budgets', index], key: 'budget', value: describeBudget(budget) });
  }
  return settings.map((setting) => ({ ...setting, guard: guard.name }));
}

/** Every setting, other than permissions, that bears on a caller's use of a capability. */
export function settingsOn({ kind }: Capability, { entries, forms }: Requirement, access: Access): Setting[] {
  return [
    ...settingsAt(['upstreams', access.upstream], { scopes: ifAny(access.tables.scopes) }),
    ...entries.flatMap(entrySettings),
    ...(kind === 'tool' ? access.guards : []).flatMap((guard) => guardSettings(guard, forms[0] ?? '')),
  ];
}

/** Describes a match, with the same text for every way to write it. */
export function describeMatch(match: MatchOptions | undefined): string {
  if (!match) return 'everyone';
  const { claim = {}, ...fields } = match;
  const claims = Object.entries(claim).map(([name, values]) => [`claim ${name}`, values] as const);
  const anyOf = (values: readonly unknown[]) => values.map((value) => JSON.stringify(value)).sort();
  const tests = [...Object.entries(fields), ...claims];
  return tests
    .map(([field, values = []]) => `${field} ${anyOf(values).join(' or ')}`)
    .sort()
    .join(', ');
}
