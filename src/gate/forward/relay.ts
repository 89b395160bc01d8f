import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import type { EventFields } from '../../mcp/sse.ts';
import type { Session } from '../../supervision/supervision.ts';
import type { AnswerHead, Exchange, Sink } from '../../upstream/transports/transport.ts';
import type { Filtered } from '../filter/filter.ts';
import type { ListCache } from '../filter/list-cache.ts';
import { clientNameOf, headerOf, isStateless, senderOf } from '../request/context.ts';
import type { InFlightRequest, RelayHandle } from '../request/in-flight-request.ts';
import type { CallNote, Seals } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';

export interface RelayParts {
  readonly seals: Seals;
  readonly lists: ListCache;
  readonly services: GateServices;
}

const TOO_LARGE = invalidAnswer('is too large');
const UNREADABLE = invalidAnswer('could not be understood');
const NO_RESULT = invalidAnswer('ended before its result');

/** Carries one upstream answer to its client, message by message, through the filters. */
export class Relay implements Sink, RelayHandle {
  readonly #request: InFlightRequest;
  readonly #call: CallNote | undefined;
  readonly #parts: RelayParts;
  readonly #sentAt = performance.now();
  #exchange: Exchange | undefined;
  #head: AnswerHead = { status: 0, headers: [], session: undefined, streamed: false };
  #session: Session | undefined;
  /** The one message of an answer that is not a stream. */
  #body: Buffer | undefined;
  #buffered = 0;
  #resumable: boolean;

  constructor(request: InFlightRequest, call: CallNote | undefined, parts: RelayParts) {
    this.#request = request;
    this.#call = call;
    this.#parts = parts;
    this.#session = request.context.session;
    this.#resumable = call !== undefined && !request.context.message;
  }

  get streaming(): boolean {
    return this.#head.streamed;
  }

  get resumable(): boolean {
    return this.#resumable;
  }

  attach(exchange: Exchange): void {
    this.#exchange = exchange;
    this.#request.context.incoming.reply.pace(exchange);
  }

  abort(): void {
    this.#body = undefined;
    this.#exchange?.abort();
  }

  fits(): boolean {
    const { lease, incoming } = this.#request.context;
    return lease.holds('answer', this.#buffered + incoming.reply.unread);
  }

  begin(head: AnswerHead): void {
    const { route, incoming } = this.#request.context;
    this.#parts.services.metrics.upstreamAnswered(route.name, performance.now() - this.#sentAt);
    const sealed = this.#followSession(head);
    this.#head = sealed ? { ...head, headers: [...head.headers, 'mcp-session-id', sealed] } : head;
    if (head.streamed) incoming.reply.openStream(head.status, this.#head.headers);
  }

  buffered(bytes: number): void {
    this.#buffered = bytes;
    if (!this.fits()) this.fail(TOO_LARGE);
  }

  message(bytes: Buffer | undefined, event: EventFields = {}): void {
    if (this.streaming) this.#relayEvent(bytes, event);
    else this.#body = bytes;
  }

  end(): void {
    if (this.streaming) this.#streamEnded(NO_RESULT);
    else this.#relayBody();
  }

  fail(refusal: Refusal): void {
    const { context } = this.#request;
    if (refusal.reason === 'upstream_unauthorized') context.route.upstream.rejected(senderOf(context));
    if (this.streaming && refusal.reason === 'upstream_unreachable') this.#streamEnded(refusal);
    else this.#request.finish({ refusal });
  }

  /** A stream that ends early is a failure only if its client waits for an answer that it cannot fetch again. */
  #streamEnded(refusal: Refusal): void {
    const { state, context } = this.#request;
    const isOwed = state.is === 'forwarded' && !this.#resumable && !context.intent.method.listens;
    this.#request.finish(isOwed ? { refusal } : 'closed');
  }

  #relayEvent(bytes: Buffer | undefined, { id, event, retry, comment }: EventFields): void {
    const { context } = this.#request;
    let data = bytes;
    if (bytes?.length) {
      if (bytes.length > context.settings.limits.answerSize) return this.fail(TOO_LARGE);
      const filtered = this.#filter(bytes);
      // Clients skip events of other types, such as a server's own heartbeat.
      if (!filtered && (event || 'message') === 'message') return this.fail(UNREADABLE);
      data = filtered?.bytes;
    }
    const sealed =
      id &&
      (isStateless(context)
        ? undefined
        : this.#parts.seals.sealEvent(context.access, this.#session, id, this.#call));
    if (sealed) this.#resumable = true;
    context.incoming.reply.event({ id: sealed, event, retry, comment, data });
  }

  #relayBody(): void {
    const request = this.#request;
    const { status, headers } = this.#head;
    const { verb, reply } = request.context.incoming;
    const body = this.#body && this.#filter(this.#body)?.bytes;
    const { is } = request.state;
    // On a stream that a hold began, only an answer with the request's id tells the client anything.
    if (status >= 400 && (!body || (reply.streaming && is !== 'answered'))) {
      const refusal = new Refusal('upstream_refused', `the server answered with HTTP status ${status}.`);
      // A client acts on a 4xx: it starts a new session, or falls back to another revision.
      return request.finish({ refusal, upstreamStatus: status < 500 ? { status, headers } : undefined });
    }
    const isUnreadable = verb === 'POST' ? is === 'forwarded' : verb === 'GET' && this.#body && !body;
    request.finish(status < 400 && isUnreadable ? { refusal: UNREADABLE } : { status, headers, body });
  }

  #filter(bytes: Buffer): Filtered | undefined {
    const { context } = this.#request;
    const { access, route, message } = context;
    const { seals, lists } = this.#parts;
    const call = this.#call;
    const recipient = { access, route, session: this.#session, seals, stateless: isStateless(context), call };
    const filtered = lists.filter(bytes, recipient, message);
    const answer = filtered?.answer;
    if (answer && answer.id === (call?.requestId ?? message?.id)) this.#request.answered(answer);
    return filtered;
  }

  /** Opens or closes the session's run, and gives the sealed id that the client is to see. */
  #followSession({ status, session: given, cookie }: AnswerHead): string | undefined {
    const { context } = this.#request;
    const { access, session, incoming } = context;
    const { services, seals } = this.#parts;
    const succeeded = status < 300;
    // A server that has no GET route answers that with 404 too.
    const ended = incoming.verb !== 'GET' && (status === 404 || (succeeded && incoming.verb === 'DELETE'));
    if (session && ended) services.supervision.close(access, session);
    if (given === undefined || !succeeded || isStateless(context)) return undefined;
    if (given === session?.id) return headerOf(context, 'mcp-session-id');
    this.#session = {
      ...services.supervision.open(access, given, cookie ?? session?.cookie),
      clientName: clientNameOf(context),
    };
    return seals.sealSession(access, this.#session);
  }
}
