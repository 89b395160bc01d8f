import type { Capability } from '../../core/capability.ts';
import type { Steps } from '../../core/async/slices.ts';
import { isLarge, keysOf } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Access } from './access.ts';
import type { Condition } from '../conditions/condition.ts';
import { prepareSpellings } from '../conditions/keys.ts';
import { conditionsOf, nameResource } from '../compile/capability-rule.ts';
import type { CapabilityRule } from '../compile/capability-rule.ts';
import { budgetsOn } from '../compile/guard.ts';
import type { Guard } from '../compile/guard.ts';
import type { Requirement } from '../compile/capability-table.ts';
import { ADMIN_PERMISSIONS } from './obligations.ts';
import type { Budget, Obligations } from './obligations.ts';

/** A call that `authorize` has let through. */
export interface AuthorizedCall {
  readonly access: Access;
  readonly capability: Capability;
  readonly requirement: Requirement;
  readonly args: JsonObject;
}

type MarkNames = ReadonlySet<string>;

export const NO_MARKS: MarkNames = new Set();
export const DEFAULT_APPROVERS: readonly string[] = [ADMIN_PERMISSIONS.approve];

/** Does in steps what evaluating large arguments would do at once. */
export function* prepareArguments(call: AuthorizedCall): Steps<void> {
  if (!isLarge(call.args)) return;
  const reads = (entry: CapabilityRule) => conditionsOf(entry).length + entry.auditedArguments.length > 0;
  if (call.requirement.entries.some(reads) || guardConditions(call).length > 0)
    yield* prepareSpellings(call.args);
}

/** Whether evaluating this call takes the principal's marks, which cost a trip to the store. */
export function needsMarks(call: AuthorizedCall): boolean {
  const reads = call.requirement.readsMarks || guardConditions(call).some(({ when }) => when.readsMarks);
  return reads && !call.access.halted();
}

/** The second half of a decision: pause, arguments and flow marks, in that order; then the call's obligations. */
export function evaluate(call: AuthorizedCall, marks: MarkNames): Obligations | Refusal {
  const refusal = call.access.halted() ?? checkArguments(call, marks) ?? checkFlow(call, marks);
  if (refusal) return refusal;

  const holders = approvalsFor(call, marks);
  const approvers = holders.map((holder) => holder.approvers);
  if (approvers.length > 0 && !call.access.approvable(approvers)) {
    const { by } =
      holders.findLast((_, at) => at === 0 || call.access.approvable(approvers.slice(0, at))) ?? {};
    return new Refusal(
      'approval_denied',
      'this call needs approval and nobody can give it, so it was not run.',
      { by },
    );
  }
  const { resource, auditArguments } = recordingOf(call);
  return { approvers, budgets: budgetsOf(call), marks: call.requirement.marks, resource, auditArguments };
}

/** How the audit trail is to describe a call. */
export function recordingOf(call: AuthorizedCall): Pick<Obligations, 'resource' | 'auditArguments'> {
  const { entries, auditArguments } = call.requirement;
  const naming = entries.find(({ audit }) => audit !== undefined);
  return {
    resource: naming?.audit && nameResource(naming.audit, readingsOf(call, naming)[0] ?? {}),
    auditArguments,
  };
}

/** The argument rules alone: `allowArgs`, `when` and the guards' conditions. */
export function checkArguments(call: AuthorizedCall, marks: MarkNames): Refusal | undefined {
  for (const entry of call.requirement.entries) {
    const { allowArgs, respeltAudited, when } = entry;
    if (allowArgs && keysOf(call.args).some((name) => !allowArgs.includes(name))) {
      const allowed = allowArgs.length > 0 ? `only the arguments ${allowArgs.join(', ')}` : 'no arguments';
      return argumentDenied(
        `${call.capability.name} may be given ${allowed}.`,
        settingOf(entry, 'allowArgs'),
      );
    }
    if (entry.pattern?.hasAmbiguousQuery(call.capability.name)) {
      return argumentDenied('a query parameter is given twice, or in another spelling.', settingOf(entry));
    }
    const twin = respeltAudited(call.args);
    if (twin) return argumentDenied(`the argument ${twin} must be spelt just so.`, settingOf(entry, 'audit'));
    const refusal = when && unmet(when, call, readingsOf(call, entry), marks, conditionOf(entry));
    if (refusal) return refusal;
  }
  for (const { when, path, by, message } of guardConditions(call)) {
    const refusal = unmet(when, call, [call.args], marks, { source: path, by, message });
    if (refusal) return refusal;
  }
  return undefined;
}

/** For a completion, which has only some of the arguments: the conditions that read no others. */
export function checkSoFar(call: AuthorizedCall): Refusal | undefined {
  for (const entry of call.requirement.entries) {
    const { when } = entry;
    const decidable =
      when &&
      !when.readsMarks &&
      !when.readsAllArguments &&
      when.argumentsRead.every((name) => name in call.args);
    const refusal = decidable && unmet(when, call, [call.args], NO_MARKS, conditionOf(entry));
    if (refusal) return refusal;
  }
  return undefined;
}

function unmet(
  when: Condition,
  call: AuthorizedCall,
  readings: readonly JsonObject[],
  marks: MarkNames,
  { message: advice, ...setting }: RefusingSetting & { readonly message: string | undefined },
) {
  for (const args of readings) {
    const outcome = when.evaluate({ args, principal: call.access.principal, marks });
    if (outcome === true) continue;
    const about = when.argumentsRead.length > 0 ? ` on ${when.argumentsRead.join(', ')}` : '';
    const fault = outcome === false ? 'is not met' : 'cannot be checked against these arguments';
    const message = `the rule${about} for ${call.capability.name} ${fault}, so the call was not run.${advice ? ` ${advice}` : ''}`;
    return argumentDenied(message, setting, outcome === false ? undefined : outcome.error);
  }
  return undefined;
}

function checkFlow({ requirement, capability }: AuthorizedCall, marks: MarkNames): Refusal | undefined {
  for (const entry of requirement.entries) {
    const mark = entry.refuseAfter.find((each) => marks.has(each));
    if (mark === undefined) continue;
    const message = `${capability.name} cannot be used after handling data marked "${mark}", so tell the user instead.`;
    return new Refusal('flow_denied', message, {
      detail: `mark ${mark}`,
      ...settingOf(entry, 'refuseAfter'),
    });
  }
  return undefined;
}

/** The entries and guards that hold a call, each with the list that its approver must be on. */
function approvalsFor(call: AuthorizedCall, marks: MarkNames) {
  const { entries } = call.requirement;
  const holders: { readonly by: string; readonly approvers: readonly string[] }[] = [];
  for (const entry of entries)
    if (holds(entry, call, marks))
      holders.push({ by: entry.label, approvers: entry.approvers ?? DEFAULT_APPROVERS });
  for (const { requireApproval, options, label: by } of toolGuards(call)) {
    if (!requireApproval.has(foldedName(call))) continue;
    // A guard that names no approvers takes those of the tool.
    const named = (options.approvers ? [options] : entries).flatMap(({ approvers }) =>
      approvers ? [approvers] : [],
    );
    for (const approvers of named.length > 0 ? named : [DEFAULT_APPROVERS]) holders.push({ by, approvers });
  }
  return holders;
}

/** An `approval` condition that errors holds the call. */
function holds(entry: CapabilityRule, call: AuthorizedCall, marks: MarkNames): boolean {
  const { approval } = entry;
  if (typeof approval === 'boolean') return approval;
  const { principal } = call.access;
  return readingsOf(call, entry).some((args) => approval.evaluate({ args, principal, marks }) !== false);
}

function budgetsOf(call: AuthorizedCall): Budget[] {
  const budgets: Budget[] = [];
  for (const guard of call.access.guards) {
    for (const { budget } of budgetsOn(guard, call.capability.kind, call.requirement)) {
      const twin = budgets.findIndex(({ key }) => key === budget.key);
      if (twin === -1) budgets.push(budget);
      else if (budget.calls < (budgets[twin]?.calls ?? 0)) budgets[twin] = budget;
    }
  }
  return budgets;
}

/** What `args` means to an entry: for a resource, its template variables under each reading of the URI. */
function readingsOf(
  { capability, requirement, args }: AuthorizedCall,
  { pattern }: CapabilityRule,
): readonly JsonObject[] {
  const readings =
    capability.kind === 'resource' ? (pattern?.readings(capability.name, requirement.forms) ?? []) : [args];
  return readings.length > 0 ? readings : [{}];
}

const foldedName = ({ requirement }: AuthorizedCall) => requirement.forms[0] ?? '';
const toolGuards = ({ access, capability }: AuthorizedCall) =>
  capability.kind === 'tool' ? access.guards : [];

function guardConditions(call: AuthorizedCall): Guard['conditions'] {
  const applying: Guard['conditions'][number][] = [];
  for (const { conditions } of toolGuards(call)) {
    for (const condition of conditions) if (condition.tools.has(foldedName(call))) applying.push(condition);
  }
  return applying;
}

/** The setting that refuses, and the entry or guard that has it. */
interface RefusingSetting {
  readonly source: Path;
  readonly by: string;
}

const settingOf = ({ path, label }: CapabilityRule, ...key: string[]) => ({
  source: [...path, ...key],
  by: label,
});

const conditionOf = (entry: CapabilityRule) => ({ ...settingOf(entry, 'when'), message: entry.message });

const argumentDenied = (message: string, setting: RefusingSetting, detail?: string) =>
  new Refusal('argument_denied', message, { ...setting, detail });
