import { waitAtMost } from '../../core/async/wait.ts';
import { SECOND } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { principalKey } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Route } from '../../gate/settings.ts';
import { isStoreError } from '../../supervision/records.ts';
import { isBridgedSession } from '../../upstream/eras/modern-server.ts';
import { ask, ENDING, posting } from '../../upstream/transports/ask.ts';
import { encode } from '../../upstream/transports/envelope.ts';
import type {
  Exchange,
  OutboundMessage,
  SendContext,
  Sink,
  Transport,
} from '../../upstream/transports/transport.ts';
import { isProbe, keyOfSession } from './client-session.ts';
import { HeldSessions } from './held-sessions.ts';
import type { HeldSession } from './held-sessions.ts';
import { MemberExchange } from './member-exchange.ts';
import { initializeFor, openSession, ownContext } from './opening.ts';
import type { SessionRecords, SessionSlot, UpstreamSession } from './session-records.ts';

export const STORE_DOWN = new Refusal(
  'store_unavailable',
  'the gateway cannot reach its state, so nothing was run.',
);
const NOT_FOUND = new Refusal('upstream_refused', 'the server answered with HTTP status 404.');
const PING = encode({ id: 'gatehouse-ping', method: 'ping' });

/**
 * The way to a member within a client's session with an endpoint. The member's own session is opened by the first
 * request for it, and again if the member has forgotten it.
 */
export class MemberTransport implements Transport {
  /** The upstream on its own path. A reload may change its settings. */
  route: Route;
  /** The upstream's transport, for clients of either era. */
  readonly #adapted: Transport;
  readonly #records: SessionRecords;
  readonly #held: HeldSessions;
  readonly #opening = new Map<string, Promise<HeldSession | Refusal>>();

  constructor(route: Route, adapted: Transport, records: SessionRecords, monotonic: Monotonic) {
    this.route = route;
    this.#adapted = adapted;
    this.#records = records;
    this.#held = new HeldSessions(monotonic);
  }

  send(message: OutboundMessage, context: SendContext, sink: Sink): Exchange {
    const client = context.session;
    if (client === undefined) return this.#adapted.send(message, context, sink);
    const exchange = new MemberExchange(sink);
    const held = message.verb === 'DELETE' ? undefined : this.#held.get(client);
    if (held) this.#sendIn(held, message, context, exchange, true);
    else this.#guard(exchange, this.#sendFirst(client, message, context, exchange));
    return exchange;
  }

  /** The upstream closes its own transport. */
  close(): Promise<void> {
    return Promise.resolve();
  }

  async #sendFirst(client: string, message: OutboundMessage, context: SendContext, exchange: MemberExchange) {
    if (message.verb === 'DELETE') {
      await this.#end(client, context);
      return exchange.answer(200);
    }
    if (!isProbe(client)) return this.#sendOnceHeld(client, message, context, exchange, true);
    // A probe begins with its own `initialize`, so that the gate filters the member's answer to that.
    const opened = await openSession(this.#adapted, message.body ?? Buffer.of(), context);
    if (opened instanceof Refusal) return exchange.fail(opened);
    if (!exchange.open) return this.#hangUp(opened.session, context);
    this.#hold(client, opened.session, context);
    exchange.answer(200, opened.greeting);
  }

  /** Only a request opens a session. Any other message means nothing to a member that has none. */
  async #sendOnceHeld(
    client: string,
    message: OutboundMessage,
    context: SendContext,
    exchange: MemberExchange,
    mayRepeat: boolean,
  ) {
    const held = await (message.isRequest
      ? this.#opening.getOrInsertComputed(client, () =>
          this.#open(client, context).finally(() => this.#opening.delete(client)),
        )
      : (this.#opening.get(client) ?? this.#load(client, context)));
    // Some servers, such as Python's, send a call's progress on the session's stream, so that must be open first.
    const isListenedTo = message.isRequest && this.#records.opened.listenerCount(keyOfSession(client)) > 0;
    if (isListenedTo && held && !(held instanceof Refusal))
      await waitAtMost(SECOND, held.streamAnswered.promise);
    if (held instanceof Refusal) exchange.fail(held);
    else if (!held) exchange.answer(message.body ? 202 : 405);
    else if (exchange.open) this.#sendIn(held, message, context, exchange, mayRepeat);
  }

  #sendIn(
    held: HeldSession,
    message: OutboundMessage,
    context: SendContext,
    exchange: MemberExchange,
    mayRepeat: boolean,
  ): void {
    const { id, cookie, version } = held.session;
    const headers = context.headers.map((text, at, all) =>
      at % 2 === 1 && all[at - 1] === 'mcp-protocol-version' ? version : text,
    );
    const accepts = (status: number) => {
      if (message.verb === 'GET') held.streamAnswered.resolve();
      if (status === 400 && id !== undefined) void this.#checkAlive(held, context).catch(() => {});
      if (status === 404) this.#guard(exchange, this.#notFound(held, message, context, exchange, mayRepeat));
      return status !== 404;
    };
    exchange.start(
      (sink) =>
        this.#transportOf(held.session).send(message, { ...context, session: id, cookie, headers }, sink),
      this.#held.use(held),
      accepts,
    );
  }

  /** A server that has forgotten the session has not run the request. To the client, a 404 would end its own session. */
  async #notFound(
    held: HeldSession,
    message: OutboundMessage,
    context: SendContext,
    exchange: MemberExchange,
    mayRepeat: boolean,
  ) {
    // A server that has no GET route answers that with 404 too.
    const isLost = held.session.id !== undefined && message.body !== undefined;
    await (isLost ? this.#forget(held) : undefined);
    if (isLost && mayRepeat && !isProbe(held.client))
      await this.#sendOnceHeld(held.client, message, context, exchange, false);
    else if (message.body) exchange.fail(NOT_FOUND);
    else exchange.answer(405);
  }

  /** Many servers answer 400 in a session that they have forgotten. The call is not repeated, but the next one works. */
  async #checkAlive(held: HeldSession, context: SendContext): Promise<void> {
    const answer = await ask(this.#adapted, posting(PING), ownContext(context, held.session));
    if (!(answer instanceof Refusal) && [400, 404].includes(answer.head.status)) await this.#forget(held);
  }

  async #load(client: string, context: SendContext): Promise<HeldSession | undefined> {
    const stored = this.#held.get(client) ? undefined : await this.#records.hold(this.#slotOf(client));
    return stored ? this.#hold(client, stored, context) : this.#held.get(client);
  }

  async #open(client: string, context: SendContext): Promise<HeldSession | Refusal> {
    const loaded = await this.#load(client, context);
    if (loaded) return loaded;
    const slot = this.#slotOf(client);
    const level = await this.#records.levelOf(slot.key);
    const opened = await openSession(this.#adapted, initializeFor(this.route, client), context);
    if (opened instanceof Refusal) return opened;
    const { session } = opened;
    if (level) {
      const setLevel = encode({ id: 'gatehouse-level', method: 'logging/setLevel', params: { level } });
      await ask(this.#adapted, posting(setLevel), ownContext(context, session));
    }
    let kept: UpstreamSession | undefined;
    try {
      kept = await this.#records.hold(slot, session);
      return this.#hold(client, kept ?? session, context);
    } finally {
      // Another replica was quicker, or the store has failed.
      if (kept !== session) void this.#hangUp(session, context);
    }
  }

  #hold(client: string, session: UpstreamSession, context: SendContext): HeldSession {
    const owner = principalKey(context.sender.principal);
    for (const surplus of this.#held.takeSurplus(owner)) void this.#letGo(surplus, context).catch(() => {});
    return this.#held.get(client) ?? this.#held.add(client, owner, session);
  }

  async #letGo({ client, session }: HeldSession, context: SendContext): Promise<void> {
    if (isProbe(client) || (await this.#records.release(this.#slotOf(client), session)))
      await this.#hangUp(session, context);
  }

  async #forget(held: HeldSession): Promise<void> {
    this.#held.delete(held);
    if (!isProbe(held.client)) await this.#records.drop(this.#slotOf(held.client), held.session);
  }

  async #end(client: string, context: SendContext): Promise<void> {
    const held = this.#held.get(client);
    if (held) this.#held.delete(held);
    const session = isProbe(client) ? held?.session : await this.#records.take(this.#slotOf(client));
    if (session) await this.#hangUp(session, context);
  }

  async #hangUp(session: UpstreamSession, context: SendContext): Promise<void> {
    if (session.id !== undefined) await ask(this.#adapted, ENDING, ownContext(context, session));
  }

  /** A member of the client's own era needs no adapter, which would read each message again. */
  #transportOf({ id }: UpstreamSession): Transport {
    return isBridgedSession(id) ? this.#adapted : this.route.upstream.transport;
  }

  #slotOf(client: string): SessionSlot {
    const { name, upstream } = this.route;
    return { key: keyOfSession(client), upstream: { name, identity: upstream.identity } };
  }

  #guard(exchange: MemberExchange, work: Promise<void>): void {
    work.catch((error: unknown) => {
      const detail = describeError(error);
      exchange.fail(
        isStoreError(error) ? STORE_DOWN : new Refusal('internal_error', 'the gateway failed.', { detail }),
      );
    });
  }
}
