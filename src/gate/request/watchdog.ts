import { KINDS } from '../../core/capability.ts';
import { valueAt } from '../../core/json.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Token } from '../../identity/tokens.ts';
import { META, PLURAL } from '../../mcp/vocabulary.ts';
import { NO_ACCESS } from '../../policy/evaluate/authorize.ts';
import type { GateServices } from '../services.ts';
import { dialledBy, headerOf, viewsOf } from './context.ts';
import type { RequestContext } from './context.ts';
import type { FreshTokens } from './fresh-tokens.ts';
import type { InFlightRequest, RequestOutcome } from './in-flight-request.ts';

/** Servers leave a cancelled request unanswered, and clients leave its connection open. */
const CANCELLATION_GRACE = 5000;
const TIMED_OUT = new Refusal(
  'upstream_timeout',
  'the server did not answer in time; the call may still have run.',
);

/** Keeps one request's deadlines and keep-alives, and ends its stream when the caller loses access. */
export class Watchdog {
  readonly request: InFlightRequest;
  readonly #services: GateServices;
  readonly #freshTokens: FreshTokens;
  readonly #firstToken: Token;
  /** For a stream that listens: what its caller was last shown, kind by kind. */
  #views: readonly string[] | undefined;
  #events = 0;
  #quietSince: number;
  #runTouchedAt: number;

  constructor(request: InFlightRequest, services: GateServices, freshTokens: FreshTokens) {
    this.request = request;
    this.#services = services;
    this.#freshTokens = freshTokens;
    this.#firstToken = request.context.token;
    this.#quietSince = this.#runTouchedAt = services.monotonic();
    if (request.context.intent.method.listens) this.#views = viewsOf(request.context);
  }

  /** A stream that only listens, and has carried nothing since the last tick. */
  get idle(): boolean {
    return this.#views !== undefined && this.request.context.incoming.reply.events === this.#events;
  }

  tick(now: number): void {
    const { request } = this;
    const { state, context } = request;
    this.#keepAlive(context, now);
    if (state.is === 'held') void this.#reviewHold(context);
    if (!('relay' in state)) return;
    state.relay.fits();
    const { upstreamTimeout, callTimeout } = context.settings.limits;
    const allowed = state.relay.streaming ? (this.#views ? Infinity : callTimeout) : upstreamTimeout;
    if (state.is === 'cancelled' && now - state.since > CANCELLATION_GRACE) request.finish('closed');
    else if (now - state.since > allowed) request.finish({ refusal: TIMED_OUT });
    else if (this.#views && !context.token.isCurrent(this.#services.clock())) void this.reviewStream();
  }

  /** Tells a listening client which lists have changed for it, and closes its stream if it has lost access. */
  async reviewStream(): Promise<void> {
    const { request } = this;
    if (!this.#views || !('relay' in request.state)) return;
    const verdict = await request.reauthorize(this.#successor());
    const [before, views] = [this.#views, viewsOf(request.context)];
    this.#views = views;
    for (const [at, kind] of KINDS.entries())
      if (before[at] !== views[at]) announceChange(request.context, PLURAL[kind]);
    const { settings, route } = request.context;
    // A stream that a leaked token opened must not live on its owner's later tokens once that one is cut off.
    const isCutOff = !settings.policy.accessOf(this.#firstToken.identity, route.name).admitted;
    if (verdict instanceof Refusal || isCutOff) request.finish(closing(request));
  }

  /** The token that carries `subscriptions/listen` on. One that is revoked before it expires has none. */
  #successor(): string | undefined {
    const { context } = this.request;
    const hasExpired = this.#services.clock() >= context.token.expiresAt;
    return context.message && hasExpired ? this.#freshTokens.after(context) : undefined;
  }

  /** Ends a held call that no approver could release: its key has gone or expired, or its caller's roles no longer permit it. */
  async #reviewHold({ token, settings, incoming, access, intent }: RequestContext): Promise<void> {
    // A client renews any other token, and may yet come back for the approval.
    const key =
      token.identity.issuer === KEY_ISSUER &&
      (await settings.tokens.verify(incoming.headers.authorization, []));
    if (this.request.state.is !== 'held') return;
    const permitted = intent.capabilities[0] && access.permit(intent.capabilities[0]);
    if (key instanceof Refusal) this.request.abort(key);
    else if (!access.admitted) this.request.abort(NO_ACCESS);
    else if (permitted instanceof Refusal && permitted.reason === 'policy_denied')
      this.request.abort(permitted);
  }

  #keepAlive(context: RequestContext, now: number): void {
    const { incoming, session, settings } = context;
    const { reply } = incoming;
    const { keepAlive } = settings.limits;
    if (reply.events === this.#events && now - this.#quietSince >= keepAlive) {
      // A held request starts its stream only now, so that a short hold can still end with any status.
      if (this.request.state.is === 'held' && /text\/event-stream/i.test(headerOf(context, 'accept') ?? ''))
        reply.openStream(200, []);
      reply.event({ comment: true });
    }
    if (reply.events !== this.#events) this.#quietSince = now;
    this.#events = reply.events;
    // An open connection keeps its session's run from being abandoned.
    if (session && !incoming.fanOut && now - this.#runTouchedAt >= keepAlive) {
      this.#runTouchedAt = now;
      void this.#services.supervision.touchRun(dialledBy(context), session);
    }
  }
}

/** Subscriptions, "Graceful Closure". A GET stream has no request to answer. */
function closing({ context: { message }, state }: InFlightRequest): RequestOutcome {
  if (!message || state.is !== 'forwarded') return 'closed';
  const result = { resultType: 'complete', _meta: { [META.subscriptionId]: message.id } };
  return {
    status: 200,
    headers: [],
    body: Buffer.from(JSON.stringify({ jsonrpc: '2.0', id: message.id, result })),
  };
}

/** On `subscriptions/listen`, only what the client has asked for may be sent. */
export function announceChange({ message, incoming }: RequestContext, plural: string): void {
  if (message && valueAt(message.params, ['notifications', `${plural}ListChanged`]) !== true) return;
  const params = message && { _meta: { [META.subscriptionId]: message.id } };
  const notification = { jsonrpc: '2.0', method: `notifications/${plural}/list_changed`, params };
  incoming.reply.event({ event: 'message', data: Buffer.from(JSON.stringify(notification)) });
}
