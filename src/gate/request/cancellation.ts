import { Refusal } from '../../core/refusal.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { Supervision } from '../../supervision/supervision.ts';
import type { OpenRequest } from './in-flight-request.ts';
import { sameAgent } from './context.ts';
import type { RequestContext } from './context.ts';

export const CANCELLED = new Refusal('cancelled', 'the request was cancelled, so the call was not run.');

/** Takes a `notifications/cancelled`, and says whether the upstream is to get it. */
export function takeCancellation(
  { access, session, run, message }: RequestContext,
  open: readonly OpenRequest[],
  supervision: Supervision,
): boolean {
  const id = message?.params.requestId;
  if (!isRequestId(id)) return false;
  supervision.cancel(access, run, id);

  const named = open.filter(
    ({ visit }) =>
      visit.message?.id === id && visit.route.name === access.upstream && visit.session?.run === session?.run,
  );
  const own = named.filter(({ visit }) => sameAgent(visit.access, access));
  // Without a session, the upstream could take the id for that of another caller's request.
  const ambiguous = !session && own.length < named.length;
  for (const request of own) {
    if (request.relay) request.relay.cancelled = true;
    if (!request.relay || ambiguous) request.end(CANCELLED);
  }
  // A session is the caller's own, whichever replica has the request.
  return own.length === 0 ? session !== undefined : !ambiguous && own.some(({ relay }) => relay);
}
