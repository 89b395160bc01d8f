import type { Steps } from '../../core/async/slices.ts';
import { isObject, valueAt } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Requirement } from '../../policy/compile/capability-table.ts';
import { authorizeInSteps } from '../../policy/evaluate/authorize.ts';
import {
  checkSoFar,
  evaluate,
  needsMarks,
  NO_MARKS,
  prepareArguments,
} from '../../policy/evaluate/evaluate.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import { scanArguments } from '../../policy/evaluate/scan.ts';
import { argumentsOf } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';
import type { Outbound } from '../seals/unseal.ts';
import type { GateServices } from '../services.ts';
import { checkResource } from './resources.ts';

export const NO_OBLIGATIONS: Obligations = {
  budgets: [],
  marks: [],
  approvers: [],
  resource: undefined,
  auditArguments: undefined,
};

/** Permission and guards, scopes and pinned definitions. */
export function authorizeRequest({ access, route, intent }: RequestContext): Steps<Requirement[] | Refusal> {
  return authorizeInSteps(access, intent.capabilities, route.pins);
}

/** An endpoint's own scopes hold whichever member answers. A caller whom no member admits is refused for that. */
export function checkEndpointScopes({ endpoint, settings, token }: RequestContext): Refusal | undefined {
  const access = endpoint.route.hub && settings.policy.accessOf(token.identity, endpoint.name);
  return access?.admitted ? access.checkScopes([]) : undefined;
}

/** The call that a request makes, if it makes one. */
export function callOf(
  context: RequestContext,
  [requirement]: readonly Requirement[],
): AuthorizedCall | undefined {
  const { access, intent } = context;
  const [capability] = intent.capabilities;
  return (
    intent.method.call &&
    capability &&
    requirement && { access, capability, requirement, args: argumentsOf(context) }
  );
}

/** Pause, argument rules and flow marks. The store is asked for the caller's marks only if the policy reads them. */
export function evaluateRequest(
  context: RequestContext,
  requirements: readonly Requirement[],
  outbound: Outbound,
  { supervision }: GateServices,
): Obligations | Refusal | Promise<Obligations | Refusal> {
  const { access, lease } = context;
  const call = callOf(context, requirements);
  const decide = (marks: ReadonlySet<string> | Refusal) =>
    marks instanceof Refusal
      ? marks
      : lease.run(evaluateInSteps(context, requirements, outbound, call, marks));
  return call && needsMarks(call) ? supervision.marksOf(access.principal).then(decide) : decide(NO_MARKS);
}

function* evaluateInSteps(
  context: RequestContext,
  requirements: readonly Requirement[],
  { taskTools }: Outbound,
  call: AuthorizedCall | undefined,
  marks: ReadonlySet<string>,
): Steps<Obligations | Refusal> {
  const { access, route, intent } = context;
  const tasks = taskTools.length > 0 && (yield* authorizeInSteps(access, taskTools, route.pins));
  if (tasks instanceof Refusal) return tasks;
  if (call) {
    yield* prepareArguments(call);
    const verdict = evaluate(call, marks);
    if (verdict instanceof Refusal || access.scans.length === 0 || !context.message) return verdict;
    return yield* scanArguments(call, context.message.bytes, verdict);
  }
  return (
    (yield* checkNamed(context, requirements)) ?? (intent.method.drives && access.halted()) ?? NO_OBLIGATIONS
  );
}

/** The argument rules of each capability that a message subscribes to or completes. */
function* checkNamed(
  context: RequestContext,
  requirements: readonly Requirement[],
): Steps<Refusal | undefined> {
  const { access, intent, message } = context;
  const given = valueAt(message?.params, ['context', 'arguments']);
  for (const [at, capability] of intent.capabilities.entries()) {
    const requirement = requirements[at];
    const refusal =
      capability.kind === 'resource' && !capability.template
        ? checkResource(context, capability.name, 'watch')
        : requirement && isObject(given) && checkSoFar({ access, capability, requirement, args: given });
    if (refusal) return refusal;
    yield;
  }
  return undefined;
}
