import type { Capability } from '../../core/capability.ts';
import { isObject } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { Charge, SupervisedCall, Supervision } from '../../supervision/supervision.ts';
import { NO_OBLIGATIONS } from '../authorize/authorize.ts';
import { calledAsOf, endpointOf } from '../record/entries.ts';
import type { RequestContext } from '../request/context.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import type { Outbound } from '../seals/unseal.ts';

const CALL_PARAMS = new Set(['arguments', '_meta']);
/** Answers to a server's questions pass only with the state that proves that it asked. */
const RETRY_PARAMS = new Set([...CALL_PARAMS, 'requestState', 'inputResponses']);
const TASK_TIMES = new Set(['ttl', 'pollInterval']);
const UNSEEN_INPUT = new Refusal(
  'argument_denied',
  'a call that needs approval may carry input only in its arguments, which the approver reads.',
);

/** Holds a call if it needs approval, and then spends the approval and the budgets and sets the marks. */
export function chargeCall(
  request: InFlightRequest,
  { capability, args }: AuthorizedCall,
  obligations: Obligations,
  { continues }: Outbound,
  supervision: Supervision,
): Refusal | Promise<Charge | Refusal> {
  if (
    obligations.approvers.length > 0 &&
    hasUnseenInput(request.context, continues ? RETRY_PARAMS : CALL_PARAMS)
  )
    return UNSEEN_INPUT;
  return supervision.charge(supervised(request, { capability, args, obligations, continues }));
}

function hasUnseenInput({ message, intent }: RequestContext, known: ReadonlySet<string>): boolean {
  const isSeen = ([key, value = null]: [string, Json | undefined]) =>
    value === null ||
    known.has(key) ||
    key === intent.method.routedBy ||
    (key === 'task' && holdsOnlyTimes(value));
  return !Object.entries(message?.params ?? {}).every(isSeen);
}

const holdsOnlyTimes = (task: Json) =>
  isObject(task) &&
  Object.entries(task).every(
    ([key, value]) => TASK_TIMES.has(key) && (value === null || typeof value === 'number'),
  );

/** Counts budgets or sets marks, apart from a call's own charge. */
export function spend(
  request: InFlightRequest,
  capability: Capability,
  owed: Partial<Pick<Obligations, 'budgets' | 'marks'>>,
  supervision: Supervision,
): Promise<Charge | Refusal> {
  const obligations = { ...NO_OBLIGATIONS, ...owed };
  return supervision.charge(supervised(request, { capability, args: {}, obligations, continues: undefined }));
}

function supervised(
  request: InFlightRequest,
  {
    capability,
    args,
    obligations,
    continues,
  }: Pick<SupervisedCall, 'capability' | 'args' | 'obligations' | 'continues'>,
): SupervisedCall {
  const { id, run, requestId = '', message, access } = request.context;
  return {
    callId: id,
    run,
    requestId,
    principal: access.principal,
    endpoint: endpointOf(request.context),
    upstream: access.upstream,
    capability,
    calledAs: calledAsOf(request.context),
    args,
    meta: message?.params._meta,
    obligations,
    continues,
    hold: () => request.hold(),
    review: () => request.reauthorize(),
  };
}
