import { Refusal } from '../../core/refusal.ts';
import { dialledBy, headerOf, isStateless } from '../request/context.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import type { Seals } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';

const UNKNOWN_SESSION = new Refusal('unknown_session', 'there is no such session, so start a new one.');
const CONTROLS_UNKNOWN = new Refusal('store_unavailable', 'the gateway cannot read its state yet.');

/** Finds the session and the run that a request belongs to. */
export async function joinRun(
  request: InFlightRequest,
  seals: Seals,
  { supervision }: GateServices,
): Promise<Refusal | undefined> {
  if (!supervision.ready) return CONTROLS_UNKNOWN;
  const { context } = request;
  const { access, intent, incoming } = context;
  supervision.recordCaller(context.token.identity);
  if (incoming.fanOut) {
    const { session } = incoming.fanOut;
    request.learn({
      ...context,
      session,
      run:
        session?.run ??
        (intent.method.cancels ? await supervision.touchRun(dialledBy(context), undefined) : ''),
    });
    return undefined;
  }
  const caller = dialledBy(context);
  const sealed = isStateless(context) ? undefined : headerOf(context, 'mcp-session-id') || undefined;
  const session = sealed === undefined ? undefined : seals.openSession(caller, sealed);
  if (sealed !== undefined && !session) return UNKNOWN_SESSION;

  const hasRun = access.admitted && (session ?? intent.method.call ?? intent.method.cancels);
  const run = hasRun ? await supervision.touchRun(caller, session) : '';
  // An agent that was stopped is told so, where a 404 would only make it start again.
  if (
    session &&
    supervision.hasEnded(session) &&
    !(intent.method.call && access.halted()?.reason === 'stopped')
  )
    return UNKNOWN_SESSION;
  request.learn({ ...request.context, session, run });
  return undefined;
}
