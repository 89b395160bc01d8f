import type { Steps } from '../../core/async/slices.ts';
import type { Capability } from '../../core/capability.ts';
import { describeError } from '../../core/log.ts';
import { INTERNAL_ERROR, invalidAnswer, Refusal } from '../../core/refusal.ts';
import { messagesIn } from '../../mcp/batch.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { RequestId } from '../../mcp/message.ts';
import type { EventFields } from '../../mcp/sse.ts';
import type { Session } from '../../supervision/supervision.ts';
import type { AnswerHead, Exchange, Sink } from '../../upstream/transports/transport.ts';
import { isAnswerTo } from '../filter/filter.ts';
import type { AnswerFault, Filtered } from '../filter/filter.ts';
import type { ListCache } from '../filter/list-cache.ts';
import { NO_ROOM } from '../limits/lease.ts';
import type { DecisionRecorder } from '../record/decision-recorder.ts';
import { refusalBody } from '../reply/refusals.ts';
import { expectsAnswer, isMerged, isStateless, senderOf } from '../request/context.ts';
import type { InFlightRequest, RelayHandle } from '../request/in-flight-request.ts';
import type { OutputSchemas } from '../screen/output-schemas.ts';
import type { UnansweredIds } from '../screen/request-ids.ts';
import { Screen } from '../screen/screen.ts';
import type { CallNote, Seals } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';
import { followSession } from './session.ts';

export interface RelayParts {
  readonly seals: Seals;
  readonly lists: ListCache;
  readonly schemas: OutputSchemas;
  readonly ids: UnansweredIds;
  readonly recorder: DecisionRecorder;
  readonly services: GateServices;
}

/** Less than this has not filled the socket's buffer, so no more is waiting behind it. */
const PACED_FROM = 16 * 1024;
const TOO_LARGE = invalidAnswer('is too large');
const NO_RESULT = invalidAnswer('ended before its result');

/** Steps that may end in a wait, for the store or a hook. */
type RelayWork = Steps<Promise<void> | void>;
type Deliver = (messages: Buffer[] | AnswerFault) => void;

/** Carries one upstream answer to its client, message by message, through the filters. */
export class Relay implements Sink, RelayHandle {
  readonly #request: InFlightRequest;
  readonly #call: CallNote | undefined;
  readonly #capability: Capability | undefined;
  readonly #parts: RelayParts;
  readonly #sentAt = performance.now();
  #exchange: Exchange | undefined;
  #head: Pick<AnswerHead, 'status' | 'headers' | 'streamed'> = { status: 0, headers: [], streamed: false };
  #session: Session | undefined;
  /** The one message of an answer that is not a stream. */
  #body: Buffer | undefined;
  #resumable: boolean;
  /** Bytes in the transport, and bytes in messages that wait for the filters. */
  #buffered = 0;
  #queued = 0;
  /** The last of the messages that are being filtered in slices. */
  #pending: Promise<void> | undefined;
  #pauses = 0;

  constructor(
    request: InFlightRequest,
    call: CallNote | undefined,
    capability: Capability | undefined,
    parts: RelayParts,
  ) {
    this.#request = request;
    this.#call = call;
    this.#capability = capability;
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
    this.#request.context.incoming.reply.pace(this);
  }

  /** Both a slow client and a message that is being filtered hold the upstream back. */
  pause(): void {
    if (this.#pauses++ === 0) this.#exchange?.pause();
  }

  resume(): void {
    if (--this.#pauses === 0) this.#exchange?.resume();
  }

  abort(): void {
    this.#body = undefined;
    this.#exchange?.abort();
  }

  fits(): boolean {
    const { lease, incoming } = this.#request.context;
    const refusal = lease.hold('answer', this.#buffered + this.#queued + incoming.reply.unread);
    // A 429 would tell the client to repeat a call that has run.
    if (refusal) this.#request.finish({ refusal: refusal.reason === 'overloaded' ? NO_ROOM : TOO_LARGE });
    return !refusal;
  }

  begin(head: AnswerHead): void {
    const { context } = this.#request;
    const { services, seals } = this.#parts;
    const { status, streamed } = head;
    services.metrics.upstreamAnswered(context.route.name, performance.now() - this.#sentAt);
    const headers = head.headers.map((text, at) => (at % 2 === 1 ? services.masker.maskText(text) : text));
    const followed = followSession(context, head, seals, services.supervision);
    if (followed) headers.push('mcp-session-id', followed.sealed);
    this.#session = followed?.session ?? this.#session;
    this.#head = { status, headers, streamed };
    if (streamed) context.incoming.reply.openStream(status, headers);
  }

  buffered(bytes: number): void {
    const arrived = bytes - this.#buffered;
    this.#buffered = bytes;
    const turn = this.fits() && arrived > PACED_FROM && this.#request.context.lease.pace(arrived);
    if (!turn) return;
    this.pause();
    void turn.then(() => this.resume());
  }

  message(bytes: Buffer | undefined, event: EventFields = {}): void {
    if (this.streaming) this.#inOrder(this.#relayEvent(bytes, event), bytes?.length);
    else this.#body = bytes;
  }

  end(): void {
    this.#inOrder(
      this.streaming
        ? () => this.#endStream(NO_RESULT)
        : this.#filter(this.#body, (messages) => this.#sendBody(messages)),
    );
  }

  fail(refusal: Refusal): void {
    const { context } = this.#request;
    if (refusal.reason === 'upstream_unauthorized') context.route.upstream.rejected(senderOf(context));
    if (this.streaming) this.#inOrder(() => this.#endStream(refusal));
    else this.#request.finish({ refusal });
  }

  /** Does `work` after all that came before it, at the caller's cost. */
  #inOrder(work: RelayWork | (() => void), size = 0): void {
    const { lease } = this.#request.context;
    const guarded = this.#guarded(work);
    const result = this.#pending?.then(() => lease.run(guarded)) ?? lease.run(guarded);
    if (!(result instanceof Promise)) return;
    this.#queued += size;
    this.pause();
    const pending = (this.#pending = result.then(() => {
      if (this.#pending === pending) this.#pending = undefined;
      this.#queued -= size;
      this.resume();
    }));
  }

  *#guarded(work: RelayWork | (() => void)): RelayWork {
    if (this.#request.state.is === 'finished') return;
    try {
      const waiting = typeof work === 'function' ? work() : yield* work;
      return waiting instanceof Promise ? waiting.catch((error: unknown) => this.#failed(error)) : undefined;
    } catch (error) {
      return this.#failed(error);
    }
  }

  #failed(error: unknown): void {
    const upstream = this.#request.context.route.name;
    this.#parts.services.log.error({ upstream, error: describeError(error) }, 'an answer failed in the gate');
    this.#request.finish({ refusal: INTERNAL_ERROR });
  }

  /** A stream that breaks off is a failure only if its client waits for an answer that it cannot fetch again. */
  #endStream(refusal: Refusal): void {
    const { state, context } = this.#request;
    const brokeOff = refusal === NO_RESULT || refusal.reason === 'upstream_unreachable';
    const isOwed = state.is === 'forwarded' && !this.#resumable && !context.intent.method.listens;
    this.#request.finish(brokeOff && !isOwed ? 'closed' : { refusal });
  }

  *#relayEvent(bytes: Buffer | undefined, fields: EventFields): RelayWork {
    if (!bytes?.length) return this.#sendEvent([bytes], fields);
    if (bytes.length > this.#request.context.settings.limits.answerSize)
      return this.#request.finish({ refusal: TOO_LARGE });
    return yield* this.#filter(bytes, (messages) => this.#sendEvent(messages, fields));
  }

  #sendEvent(given: (Buffer | undefined)[] | AnswerFault, { id, event, retry, comment }: EventFields): void {
    const { seals, services, recorder } = this.#parts;
    const { context } = this.#request;
    let messages = given;
    if (typeof messages === 'string') {
      // Clients skip an event of another type, and one that is no message, such as a server's own heartbeat.
      const isMessage = (event || 'message') === 'message' && !messages.startsWith('not JSON');
      if (isMessage) return this.#request.finish({ refusal: invalidAnswer(`is ${messages}`) });
      recorder.logInvalidAnswer(context, `an event that is ${messages} was dropped.`);
      messages = [];
    }
    const sealed =
      id &&
      (isStateless(context) ? undefined : seals.sealEvent(context.access, this.#session, id, this.#call));
    if (sealed) this.#resumable = true;
    const { reply } = context.incoming;
    const type = event && services.masker.maskText(event);
    for (const data of messages.slice(0, -1)) reply.event({ event: type, data });
    reply.event({ id: sealed, event: type, retry, comment, data: messages.at(-1) });
  }

  #sendBody(messages: Buffer[] | AnswerFault): void {
    const request = this.#request;
    const { status, headers } = this.#head;
    const { verb, reply } = request.context.incoming;
    const [fault, shown] = typeof messages === 'string' ? [messages, []] : [undefined, messages];
    const { is } = request.state;
    // On a stream that a hold began, only an answer with the request's id tells the client anything.
    if (status >= 400 && (shown.length === 0 || (reply.streaming && is !== 'answered'))) {
      const refusal = new Refusal('upstream_refused', `the server answered with HTTP status ${status}.`);
      // A client acts on a 4xx: it starts a new session, or falls back to another revision.
      return request.finish({ refusal, upstreamStatus: status < 500 ? { status, headers } : undefined });
    }
    if (status < 400 && (verb === 'POST' ? is === 'forwarded' : verb === 'GET' && fault))
      return request.finish({
        refusal: invalidAnswer(fault ? `is ${fault}` : 'does not answer this request'),
      });
    // A batch goes on as a stream, which every client can read.
    if (shown.length > 1) reply.openStream(status, headers);
    for (const data of shown.slice(0, -1)) reply.event({ event: 'message', data });
    request.finish({ status, headers, body: shown.at(-1) });
  }

  /** Delivers the messages in `bytes` that this caller gets, as they may see them. */
  *#filter(bytes: Buffer | undefined, deliver: Deliver): RelayWork {
    if (!bytes) return deliver([]);
    const { context } = this.#request;
    const { access, route, message } = context;
    const { seals, lists } = this.#parts;
    const call = this.#call;
    const recipient = { access, route, session: this.#session, seals, stateless: isStateless(context), call };
    const messages = yield* messagesIn(bytes);
    if (typeof messages === 'string') return deliver(messages);
    const screen = new Screen(this.#request, this.#capability, this.#parts);
    const shown: Buffer[] = [];
    let answer: Filtered['answer'];
    let owedId = call?.requestId;
    for (const each of messages) {
      const filtered = yield* lists.filter(each, recipient, message);
      if (typeof filtered === 'string') return deliver(filtered);
      const isOwnAnswer = isAnswerTo(filtered.answer?.id, call?.requestId ?? message?.id);
      // Behind an endpoint, any other id may be that of a request to another member.
      const isForeign = !isOwnAnswer && (filtered.answer?.id ?? null) !== null && isMerged(context);
      if (filtered.bytes && !isForeign)
        shown.push(yield* screen.check(filtered.bytes, filtered.answer, isOwnAnswer));
      if (isRequestId(filtered.answer?.id)) owedId ??= filtered.answer.id;
      if (isOwnAnswer) answer ??= filtered.answer;
      if (messages.length > 1) yield;
    }
    if (answer) this.#parts.ids.release(context);
    const release = (refusal: Refusal | undefined) => {
      if (this.#request.state.is === 'finished') return;
      if (refusal) return this.#withhold(refusal, owedId, deliver);
      if (answer) this.#request.answered(answer);
      deliver(shown);
    };
    const verdict = screen.settle();
    return verdict instanceof Promise ? verdict.then(release) : release(verdict);
  }

  /** A request is refused. A stream that listens goes on, and one that was resumed answers its call. */
  #withhold(refusal: Refusal, requestId: RequestId | undefined, deliver: Deliver): void {
    const request = this.#request;
    const { context } = request;
    if (expectsAnswer(context.message) && !context.intent.method.listens) return request.finish({ refusal });
    const isToolCall = this.#call?.tool !== undefined;
    if (this.#call) request.answered({ failure: refusal.reason });
    deliver(requestId === undefined ? [] : [refusalBody({ ...context, requestId }, refusal, isToolCall)]);
    if (this.#call) request.finish('closed');
  }
}
