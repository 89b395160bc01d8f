import { Refusal } from '../../core/refusal.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { Supervision } from '../../supervision/supervision.ts';
import { sameAgent } from './context.ts';
import type { RequestContext } from './context.ts';
import type { InFlightRequest } from './in-flight-request.ts';

export const CANCELLED = new Refusal('cancelled', 'the request was cancelled, so the call was not run.');

/** Takes a `notifications/cancelled`, and says whether the upstream is to get it. */
export function takeCancellation(
  { access, session, run, message }: RequestContext,
  inFlight: readonly InFlightRequest[],
  supervision: Supervision,
): boolean {
  const id = message?.params.requestId;
  if (!isRequestId(id)) return false;
  supervision.cancel(access, run, id);

  const named = inFlight.filter(
    ({ context }) =>
      context.requestId === id &&
      context.route.name === access.upstream &&
      context.session?.run === session?.run,
  );
  const own = named.filter(({ context }) => sameAgent(context.access, access));
  // Without a session, the upstream could take the id for that of another caller's request.
  const ambiguous = !session && own.length < named.length;
  const forwarded = own.filter(({ state }) => 'relay' in state);
  for (const request of own) {
    request.cancelled();
    if (ambiguous || !forwarded.includes(request)) request.abort(CANCELLED);
  }
  // A session is the caller's own, whichever replica has the request.
  return own.length === 0 ? session !== undefined : !ambiguous && forwarded.length > 0;
}
