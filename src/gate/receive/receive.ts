import { randomId } from '../../core/random-id.ts';
import { Refusal } from '../../core/refusal.ts';
import { checkRouting } from '../../mcp/eras.ts';
import type { RoutingHeaders } from '../../mcp/eras.ts';
import type { Message } from '../../mcp/message.ts';
import { BODILESS, intentOf } from '../../mcp/methods.ts';
import type { Access } from '../../policy/evaluate/access.ts';
import type { Refused } from '../reply/refusals.ts';
import { collectBody, parseBody } from './body.ts';
import type { Seals } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';
import { headerOf, isStateless, under, verifyAgain } from '../request/context.ts';
import type { IncomingRequest, RequestContext } from '../request/context.ts';

/** A request from a known caller that is refused before it is a whole `Visit`. */
export interface Rejection extends Refused, Pick<RequestContext, 'id' | 'share'> {
  readonly access: Access;
  readonly refusal: Refusal;
  readonly intent?: undefined;
  readonly run?: undefined;
}

const WRONG_METHOD = new Refusal('http_method_not_allowed', 'use POST, GET or DELETE.');
const UNKNOWN_SESSION = new Refusal('unknown_session', 'there is no such session, so start a new one.');
const ROUTE_CHANGED = new Refusal('shutting_down', 'this server was moved or removed a moment ago.');
const CONTROLS_UNKNOWN = new Refusal('store_unavailable', 'the gateway cannot read its state yet.');

/** Reads a request: its message, what that asks for, and the session and run that it belongs to. */
export async function receive(
  arrival: IncomingRequest,
  { token, access: accessAtArrival, share }: Pick<RequestContext, 'token' | 'access' | 'share'>,
  seals: Seals,
  services: GateServices,
): Promise<RequestContext | Rejection> {
  const { request, reply, route } = arrival;
  const { supervision } = services;
  const id = randomId();
  let message: Message | undefined;
  const reject = (refusal: Refusal, known: Refused['message'] = message): Rejection => ({
    ...arrival,
    id,
    access: accessAtArrival,
    share,
    refusal,
    message: known,
  });

  const limited = share.check(services.clock());
  if (limited) return reject(limited);
  if (request.method === 'POST') {
    const bytes = await collectBody(arrival, share, accessAtArrival.admitted);
    if (bytes instanceof Refusal) return reject(bytes);
    const read = parseBody(bytes, arrival, share);
    if ('refusal' in read) return reject(read.refusal, { id: read.id });
    message = read;
  }
  const intent =
    checkRouting(request.headers as RoutingHeaders, message) ??
    (message ? intentOf(message, isStateless(arrival)) : (BODILESS[request.method ?? ''] ?? WRONG_METHOD));
  if (intent instanceof Refusal) return reject(intent);
  if (!supervision.ready) return reject(CONTROLS_UNKNOWN);

  // A body can take its time, so the settings are those in force now that it is here.
  const settings = services.settings();
  const current = settings === arrival.settings ? token : await verifyAgain(settings, arrival);
  if (current instanceof Refusal) return reject(current);
  const viewer =
    settings === arrival.settings ? { route, access: accessAtArrival } : under(settings, route, current);
  if (!viewer) return reject(ROUTE_CHANGED);
  const { access } = viewer;

  const sealed = isStateless(arrival) ? undefined : headerOf(arrival, 'mcp-session-id');
  const session = sealed === undefined ? undefined : seals.openSession(access, sealed);
  if (sealed !== undefined && !session) return reject(UNKNOWN_SESSION);

  const hasRun = access.admitted && (session ?? intent.method.call ?? intent.method.cancels);
  const run = hasRun ? await supervision.touchRun(access, session) : '';
  if (session && supervision.hasEnded(session)) {
    // An agent that was stopped is told so, where a 404 would only make it start again.
    if (!intent.method.call || access.halted()?.reason !== 'stopped') return reject(UNKNOWN_SESSION);
  }
  return {
    id,
    request,
    reply,
    route: viewer.route,
    settings,
    token: current,
    access,
    share,
    message,
    intent,
    session,
    run,
  };
}
