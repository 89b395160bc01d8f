import type { Capability } from '../../core/capability.ts';
import { foldKey } from '../../core/text/fold.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Access } from './access.ts';
import type { Condition } from '../conditions/condition.ts';
import { nameResource } from '../compile/capability-rule.ts';
import type { CapabilityRule } from '../compile/capability-rule.ts';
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

/** Whether evaluating this call takes the principal's marks, which cost a trip to the store. */
export function needsMarks(call: AuthorizedCall): boolean {
  return call.requirement.readsMarks || guardConditions(call).some(({ when }) => when.readsMarks);
}

/** The second half of a decision: arguments, flow marks and pause, in that order; then the call's obligations. */
export function evaluate(call: AuthorizedCall, marks: MarkNames): Obligations | Refusal {
  const refusal = checkArguments(call, marks) ?? checkFlow(call, marks) ?? call.access.halted();
  if (refusal) return refusal;

  const approvers = approversOf(call, marks);
  if (approvers.length > 0 && !call.access.approvable(approvers)) {
    return new Refusal(
      'approval_denied',
      'this call needs approval and nobody can give it, so it was not run.',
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
    const { allowArgs, auditedArguments, when, path } = entry;
    if (allowArgs && Object.keys(call.args).some((name) => !allowArgs.includes(name))) {
      const allowed = allowArgs.length > 0 ? `only the arguments ${allowArgs.join(', ')}` : 'no arguments';
      return argumentDenied(`${call.capability.name} may be given ${allowed}.`, [...path, 'allowArgs']);
    }
    if (entry.pattern?.hasAmbiguousQuery(call.capability.name)) {
      return argumentDenied('a query parameter is given twice, or in another spelling.', path);
    }
    const twin = auditedArguments.find((name) => hasTwin(call.args, name));
    if (twin) return argumentDenied(`the argument ${twin} must be spelt just so.`, [...path, 'audit']);
    const refusal = when && unmet(when, call, readingsOf(call, entry), marks, [...path, 'when']);
    if (refusal) return refusal;
  }
  for (const { when, path } of guardConditions(call)) {
    const refusal = unmet(when, call, [call.args], marks, path);
    if (refusal) return refusal;
  }
  return undefined;
}

/** For a completion, which has only some of the arguments: the conditions that read no others. */
export function checkSoFar(call: AuthorizedCall): Refusal | undefined {
  for (const { when, path } of call.requirement.entries) {
    const decidable =
      when &&
      !when.readsMarks &&
      !when.readsAllArguments &&
      when.argumentsRead.every((name) => name in call.args);
    const refusal = decidable && unmet(when, call, [call.args], NO_MARKS, [...path, 'when']);
    if (refusal) return refusal;
  }
  return undefined;
}

function unmet(
  when: Condition,
  call: AuthorizedCall,
  readings: readonly JsonObject[],
  marks: MarkNames,
  path: Path,
) {
  for (const args of readings) {
    const outcome = when.evaluate({ args, principal: call.access.principal, marks });
    if (outcome === true) continue;
    const about = when.argumentsRead.length > 0 ? ` on ${when.argumentsRead.join(', ')}` : '';
    const fault = outcome === false ? 'is not met' : 'cannot be checked against these arguments';
    const message = `the rule${about} for ${call.capability.name} ${fault}, so the call was not run.`;
    return argumentDenied(message, path, outcome === false ? undefined : outcome.error);
  }
  return undefined;
}

function checkFlow({ requirement, capability }: AuthorizedCall, marks: MarkNames): Refusal | undefined {
  for (const { refuseAfter, path } of requirement.entries) {
    const mark = refuseAfter.find((each) => marks.has(each));
    if (mark === undefined) continue;
    const message = `${capability.name} cannot be used after handling data marked "${mark}", so tell the user instead.`;
    return new Refusal('flow_denied', message, { detail: `mark ${mark}`, source: [...path, 'refuseAfter'] });
  }
  return undefined;
}

function approversOf(call: AuthorizedCall, marks: MarkNames): (readonly string[])[] {
  const { entries } = call.requirement;
  const lists: (readonly string[])[] = [];
  for (const entry of entries)
    if (holds(entry, call, marks)) lists.push(entry.approvers ?? DEFAULT_APPROVERS);
  for (const guard of toolGuards(call)) {
    if (!guard.requireApproval.has(foldedName(call))) continue;
    // A guard that names no approvers takes those of the tool.
    const named = guard.options.approvers ? [guard.options] : entries.filter((entry) => entry.approvers);
    lists.push(...(named.length > 0 ? named.map(({ approvers = [] }) => approvers) : [DEFAULT_APPROVERS]));
  }
  return lists;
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
  for (const guard of toolGuards(call)) {
    for (const { tools, budget } of guard.budgets) {
      if (!tools.has(foldedName(call))) continue;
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

function hasTwin(args: JsonObject, dottedName: string): boolean {
  const [name = ''] = Object.hasOwn(args, dottedName) ? [dottedName] : dottedName.split('.');
  const folded = foldKey(name);
  return Object.keys(args).some((key) => key !== name && foldKey(key) === folded);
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

const argumentDenied = (message: string, source: Path, detail?: string) =>
  new Refusal('argument_denied', message, { source, detail });
