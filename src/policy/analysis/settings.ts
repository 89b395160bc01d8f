import type { Capability, Kind } from '../../core/capability.ts';
import { formatDuration } from '../../core/options.ts';
import type { Path } from '../../core/problem.ts';
import type { Access } from '../evaluate/access.ts';
import type { CapabilityRule } from '../compile/capability-rule.ts';
import { GUARD_LISTS, LIST_KEYS } from '../compile/guard-lists.ts';
import { budgetsOn } from '../compile/guard.ts';
import type { Guard } from '../compile/guard.ts';
import type { NameSet } from '../compile/names.ts';
import type { MatchOptions } from '../options.ts';
import type { Requirement, Spellings } from '../compile/capability-table.ts';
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
    message: entry.message,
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

/** All of a guard's limits, or those on one capability. */
export function guardSettings(guard: Guard, on?: { kind: Kind; spellings: Spellings }): Setting[] {
  const { options, path } = guard;
  const covers = (tools: NameSet) => !on || (on.kind === 'tool' && tools.has(on.spellings.folded[0] ?? ''));
  const approves = covers(guard.requireApproval);
  const bearing = on && [LIST_KEYS[on.kind].allow, guard.filters[on.kind].removedBy(on.spellings)];
  const lists = GUARD_LISTS.filter(({ key }) => bearing?.includes(key) ?? true).map(({ key }) => {
    const names = options[key];
    return [key, names && (key.startsWith('allow') ? list(names) : ifAny(names))] as const;
  });
  const settings = settingsAt(path, {
    mode: guard.observes ? 'observe' : undefined,
    ...Object.fromEntries(lists),
    requireApproval: approves ? ifAny(options.requireApproval) : undefined,
    approvers: approves ? options.approvers && list(options.approvers) : undefined,
  });
  for (const [index, { tools, when, path: at }] of guard.conditions.entries()) {
    const value = when.source + onTools(options.conditions[index]?.tools);
    if (covers(tools)) settings.push({ path: at, key: 'when', value });
  }
  for (const counted of on ? budgetsOn(guard, on.kind, on.spellings) : guard.budgets) {
    const at = [...path, 'budgets', guard.budgets.indexOf(counted)];
    settings.push({ path: at, key: 'budget', value: describeBudget(counted.budget) });
  }
  for (const [index, { finders, in: where, action, tools, marks, path: at }] of guard.scans.entries()) {
    const what = `${action} ${list(finders.map(({ kind }) => kind))} in ${where}`;
    const value =
      what + onTools(options.scan?.[index]?.tools) + (marks.length > 0 ? `, marks ${list(marks)}` : '');
    if (!tools || covers(tools)) settings.push({ path: at, key: 'scan', value });
  }
  return settings.map((setting) => ({ ...setting, guard: guard.name }));
}

/** Every setting, other than permissions, that bears on a caller's use of a capability. */
export function settingsOn({ kind }: Capability, requirement: Requirement, access: Access): Setting[] {
  return [
    ...settingsAt(['upstreams', access.upstream], { scopes: ifAny(access.tables.scopes) }),
    ...requirement.entries.flatMap(entrySettings),
    ...access.guards.flatMap((guard) => guardSettings(guard, { kind, spellings: requirement })),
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
