import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import { joined } from '../../core/collections/bytes.ts';
import { describeError } from '../../core/log.ts';
import type { Reason } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import { SseReader } from '../../mcp/sse.ts';
import type { SseEvent } from '../../mcp/sse.ts';
import type { Session } from '../../supervision/supervision.ts';
import { answerRefusal } from '../reply/refusals.ts';
import type { PassedOn } from '../reply/refusals.ts';
import type { Filtered } from '../filter/filter.ts';
import { headersDown } from './headers.ts';
import type { Attempt } from '../record/attempt.ts';
import type { ListMemory } from '../filter/list-cache.ts';
import type { CallNote, Seals } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';
import { headerOf, isStateless, senderOf, viewerNow } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';

const EVENT_STREAM = /^text\/event-stream\s*(;|$)/i;

const invalid = (what: string) => new Refusal('upstream_invalid_answer', `the server's answer ${what}.`);
const UNREACHABLE = new Refusal(
  'upstream_unreachable',
  'the server could not be reached, or broke off its answer.',
);
const UNAUTHORIZED = new Refusal(
  'upstream_unauthorized',
  "the server did not accept the gateway's credentials.",
);
const TOO_LARGE = invalid('is too large');
const UNREADABLE = invalid('could not be understood');
const ENDED = new Error('the gate ended the request');

/** Carries one upstream answer to its client, message by message, through the filters. */
export class Relay implements Dispatcher.DispatchHandler {
  /** The client has called the request off, so no answer to it is owed. */
  cancelled = false;
  /** Its own answer has been relayed, or it never needed one. */
  answered: boolean;
  done = false;
  readonly #sentAt = performance.now();
  #controller: Dispatcher.DispatchController | undefined;
  #session: Session | undefined;
  #status = 0;
  #headers: string[] = [];
  #chunks: Buffer[] = [];
  #size = 0;
  #events: SseReader | undefined;
  /** The client has an event id, and can ask for the rest of the stream with it. */
  #resumable: boolean;
  /** Replaced when its token has been verified again. */
  visit: RequestContext;
  private readonly call: CallNote | undefined;
  readonly #attempt: Attempt | undefined;
  private readonly seals: Seals;
  readonly #lists: ListMemory;
  readonly #services: GateServices;

  constructor(
    visit: RequestContext,
    call: CallNote | undefined,
    attempt: Attempt | undefined,
    seals: Seals,
    lists: ListMemory,
    services: GateServices,
  ) {
    this.visit = visit;
    this.call = call;
    this.#attempt = attempt;
    this.seals = seals;
    this.#lists = lists;
    this.#services = services;
    this.#session = visit.session;
    this.#resumable = call !== undefined && !visit.message;
    this.answered = !call && (visit.message?.method === undefined || visit.message.id === undefined);
  }

  /** Whether the upstream has begun a stream. */
  get streaming(): boolean {
    return this.#events !== undefined;
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = this.visit.reply.source = controller;
    if (this.done) controller.abort(ENDED);
  }

  onResponseStart(_: unknown, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200 || this.done) return;
    const { route, reply } = this.visit;
    this.#services.metrics.upstreamAnswered(route.name, performance.now() - this.#sentAt);
    if (status === 401 || status === 407) {
      route.upstream.rejected(senderOf(this.visit));
      return this.fail(UNAUTHORIZED);
    }
    if (status >= 300 && status < 400) return this.fail(invalid('is a redirect, which is not followed'));
    if (`${headers['content-encoding'] ?? 'identity'}`.toLowerCase() !== 'identity')
      return this.fail(invalid('is compressed'));

    this.#status = status;
    this.#headers = headersDown(headers);
    this.#followSession(headers['mcp-session-id']);
    if (EVENT_STREAM.test(headers['content-type'] ?? '')) {
      this.#events = new SseReader();
      reply.openStream(status, this.#headers);
    }
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    if (this.done) return;
    if (this.#events) for (const event of this.#events.read(chunk)) this.#relayEvent(event);
    else {
      this.#chunks.push(chunk);
      this.#size += chunk.length;
    }
    if (!this.fits()) this.fail(TOO_LARGE);
  }

  onResponseEnd(): void {
    this.#controller = undefined;
    if (this.done) return;
    if (this.#events) this.#streamEnded(invalid('ended before its result'));
    else this.#relayBody(joined(this.#chunks));
  }

  onResponseError(_: unknown, error: Error): void {
    this.#controller = undefined;
    if (this.done) return;
    this.#services.log.warn(
      { upstream: this.visit.route.name, error: describeError(error) },
      'an upstream request failed',
    );
    if (this.#events) this.#streamEnded(UNREACHABLE);
    else this.fail(UNREACHABLE);
  }

  /** Tells the principal's share what is held for this answer now, and says whether that is within the limits. */
  fits(): boolean {
    const { share, reply, settings } = this.visit;
    const held = this.#events?.size ?? this.#size;
    return share.holds('answer', held + reply.unread) && held <= settings.limits.answerSize;
  }

  /** Answers in the upstream's place, unless the answer has been given. */
  fail(refusal: Refusal, passedOn?: PassedOn): void {
    if (this.done) return;
    const { reply, route } = this.visit;
    if (refusal.reason.startsWith('upstream_') && !passedOn)
      this.#services.metrics.upstreamError(route.name, refusal.reason);
    this.#finish(refusal.reason);
    if (this.answered && reply.streaming) reply.end();
    else answerRefusal(this.visit, refusal, passedOn);
  }

  /** Ends the stream without an error event: its client has gone, or is free to open it again. */
  close(): void {
    if (this.done) return;
    this.#finish(this.cancelled ? 'cancelled' : 'disconnected', this.#resumable && !this.cancelled);
    this.visit.reply.send(202, []);
  }

  #finish(failure: Reason | 'disconnected' | 'upstream_error', resumable = false): void {
    this.done = true;
    this.#chunks = [];
    this.#controller?.abort(ENDED);
    if (resumable) this.#attempt?.awaitResumption();
    else this.#attempt?.settle(failure, this.visit.reply);
  }

  #streamEnded(otherwise: Refusal): void {
    if (this.answered || this.cancelled || this.#resumable || this.visit.intent.method.listens) this.close();
    else this.fail(otherwise);
  }

  #relayEvent(event: SseEvent): void {
    if (this.done) return;
    const { access, reply, settings } = this.visit;
    if (event.data?.length) {
      if (event.data.length > settings.limits.answerSize) return this.fail(TOO_LARGE);
      const filtered = this.#filter(event.data);
      // Clients skip events of other types, such as a server's own heartbeat.
      if (!filtered && (event.event || 'message') === 'message') return this.fail(UNREADABLE);
      event.data = filtered?.bytes;
    }
    if (event.id && !isStateless(this.visit)) {
      event.id = this.seals.sealEvent(access, this.#session, event.id, this.call);
      this.#resumable = true;
    } else if (event.id) event.id = undefined;
    reply.event(event);
  }

  #relayBody(body: Buffer): void {
    const { reply, request } = this.visit;
    const status = this.#status;
    const bytes = body.length > 0 ? this.#filter(body)?.bytes : undefined;
    // On a stream that a hold began, only an answer with the request's id tells the client anything.
    if (status >= 400 && (!bytes || (reply.streaming && !this.answered))) {
      // A client acts on a 4xx: it starts a new session, or falls back to another revision.
      const refused = new Refusal('upstream_refused', `the server answered with HTTP status ${status}.`);
      return this.fail(refused, status < 500 ? { status, headers: this.#headers } : undefined);
    }
    if (status < 400 && !this.answered && request.method === 'POST' && !this.cancelled)
      return this.fail(UNREADABLE);
    if (status < 400 && !bytes && body.length > 0 && request.method === 'GET') return this.fail(UNREADABLE);
    this.#finish(this.cancelled ? 'cancelled' : 'upstream_error');
    reply.send(status, this.#headers, bytes);
  }

  #filter(bytes: Buffer): Filtered | undefined {
    const { visit, call, seals } = this;
    const { access, route } = viewerNow(this.#services.settings(), visit) ?? visit;
    const reader = { access, route, session: this.#session, seals, stateless: isStateless(visit), call };
    const filtered = this.#lists.filter(bytes, reader, visit.message);
    const answer = filtered?.answer;
    if (answer && !this.answered && answer.id === (call?.requestId ?? visit.message?.id)) {
      this.answered = true;
      this.#attempt?.settle(answer.failure, visit.reply, answer.code);
    }
    return filtered;
  }

  #followSession(given: string | string[] | undefined): void {
    const { access, session, request } = this.visit;
    const { supervision } = this.#services;
    const succeeded = this.#status < 300;
    // A server that has no GET route answers that with 404 too.
    const ended =
      request.method === 'DELETE'
        ? succeeded || this.#status === 404
        : request.method === 'POST' && this.#status === 404;
    if (session && ended) supervision.close(access, session);
    if (typeof given !== 'string' || !succeeded || isStateless(this.visit)) return;
    if (given !== session?.id) this.#session = supervision.open(access, given);
    const sealed =
      this.#session && this.#session !== session
        ? this.seals.sealSession(access, this.#session)
        : headerOf(this.visit, 'mcp-session-id');
    if (sealed) this.#headers.push('mcp-session-id', sealed);
  }
}
