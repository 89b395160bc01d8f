import { Refusal } from '../../core/refusal.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { Charge, Supervision } from '../../supervision/supervision.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import type { Outbound } from '../seals/unseal.ts';

const CALL_PARAMS = new Set(['name', 'uri', 'arguments', 'task', '_meta']);
/** Answers to a server's questions pass only with the state that proves that it asked. */
const RETRY_PARAMS = new Set([...CALL_PARAMS, 'requestState', 'inputResponses']);
const UNSEEN_INPUT = new Refusal(
  'argument_denied',
  'a call that needs approval may carry input only in its arguments, which the approver reads.',
);

/** Holds a call if it needs approval, and then spends the approval and the budgets and sets the marks. */
export function chargeCall(
  request: InFlightRequest,
  { access, capability, args }: AuthorizedCall,
  obligations: Obligations,
  { continues }: Outbound,
  supervision: Supervision,
): Refusal | Promise<Charge | Refusal> {
  const { id, run, requestId = '', message } = request.context;
  const known = continues ? RETRY_PARAMS : CALL_PARAMS;
  const isUnseen = ([key, value]: [string, unknown]) => value !== null && !known.has(key);
  if (obligations.approvers.length > 0 && Object.entries(message?.params ?? {}).some(isUnseen))
    return UNSEEN_INPUT;
  return supervision.charge({
    callId: id,
    run,
    requestId,
    principal: access.principal,
    upstream: access.upstream,
    capability,
    args,
    meta: message?.params._meta,
    obligations,
    continues,
    hold: () => request.hold(),
    review: () => request.reauthorize(),
  });
}
