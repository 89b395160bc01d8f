import { Refusal } from '../../core/refusal.ts';
import { evaluate, needsMarks } from '../../policy/evaluate/evaluate.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { OpenRequest } from '../request/in-flight-request.ts';
import { NO_ACCESS, NO_MARKS, permit } from './authorize.ts';
import type { GateServices } from '../services.ts';
import type { Outbound } from '../seals/unseal.ts';
import { verifyAgain } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';

/** Asks the policy, and the store for the principal's marks only if the policy reads them. */
export function termsOf(
  call: AuthorizedCall,
  { supervision }: GateServices,
): Obligations | Refusal | Promise<Obligations | Refusal> {
  if (!needsMarks(call)) return evaluate(call, NO_MARKS);
  return supervision
    .marksOf(call.access.principal)
    .then((marks) => (marks instanceof Refusal ? marks : evaluate(call, marks)));
}

/** Token, permission and terms once more, under the settings in force now. */
export async function termsNow(
  open: OpenRequest,
  call: AuthorizedCall,
  services: GateServices,
): Promise<Obligations | Refusal> {
  const token = await verifyAgain(services.settings(), open.visit);
  if (token instanceof Refusal) return token;
  const viewer = open.renew(services.settings(), token);
  const prices = viewer ? permit(viewer, [call.capability]) : NO_ACCESS;
  if (prices instanceof Refusal) return prices;
  return viewer && prices[0]
    ? termsOf({ ...call, access: viewer.access, requirement: prices[0] }, services)
    : NO_ACCESS;
}

const NOW_HELD = new Refusal(
  'approval_pending',
  'this call has not run because it has just come to need approval; repeat it.',
);

/** For a call that waited for a credential, a hook or the disk while the settings changed. */
export async function checkStillAllowed(
  open: OpenRequest,
  call: AuthorizedCall,
  approved: boolean,
  services: GateServices,
): Promise<Refusal | undefined> {
  const obligations = await termsNow(open, call, services);
  if (obligations instanceof Refusal) return obligations;
  return obligations.approvers.length > 0 && !approved ? NOW_HELD : undefined;
}

const CALL_PARAMS = new Set(['name', 'uri', 'arguments', 'task', '_meta']);
const RETRY_PARAMS = new Set([...CALL_PARAMS, 'requestState', 'inputResponses']);
const UNSEEN_INPUT = new Refusal(
  'argument_denied',
  'a call that needs approval may carry input only in its arguments, which the approver reads.',
);

/** Answers to a server's questions pass only with the state that proves that it asked. */
export function checkUnseenInput(
  { message }: RequestContext,
  { continues }: Outbound,
  { approvers }: Obligations,
): Refusal | undefined {
  if (approvers.length === 0) return undefined;
  const known = continues ? RETRY_PARAMS : CALL_PARAMS;
  return Object.entries(message?.params ?? {}).some(([key, value]) => value !== null && !known.has(key))
    ? UNSEEN_INPUT
    : undefined;
}
