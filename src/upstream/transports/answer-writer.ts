import { Sequence } from '../../core/async/sequence.ts';
import type { Steps } from '../../core/async/slices.ts';
import { describeError } from '../../core/log.ts';
import { Refusal } from '../../core/refusal.ts';
import type { HeaderList } from '../credentials/credentials.ts';
import type { AnswerHead, Exchange, SendContext, Sink } from './transport.ts';

const MESSAGE_EVENT = { event: 'message' };
const STREAM: AnswerHead = { status: 200, headers: [], session: undefined, streamed: true };

export function valueOfHeader(headers: HeaderList, name: string): string | undefined {
  for (let at = 0; at < headers.length; at += 2) if (headers[at] === name) return headers[at + 1];
  return undefined;
}

/**
 * An answer that a transport makes up itself, as a Streamable HTTP server would: one JSON message, or a stream
 * if anything comes before that. Once it is over, all that is written to it is dropped.
 */
export class AnswerWriter implements Exchange {
  readonly context: SendContext;
  /** Is called if the gate ends the exchange before the answer is complete. */
  onAbort: (() => void) | undefined;
  /** The exchange that this one repeats, which a slow client holds up. */
  source: Exchange | undefined;
  #sink: Sink | undefined;
  #listeners: (() => void)[] | undefined;
  #streaming = false;
  #finished = false;

  constructor(context: SendContext, sink: Sink) {
    this.context = context;
    this.#sink = sink;
  }

  get open(): boolean {
    return this.#sink !== undefined;
  }

  /** Calls `listener` however the answer ends, and at once if it has ended. */
  whenOver(listener: () => void): void {
    if (this.open) (this.#listeners ??= []).push(listener);
    else listener();
  }

  /** Begins the stream, and says whether there is one: a client may take only JSON. */
  stream(): boolean {
    if (this.#streaming || !this.#sink) return this.open;
    const accepted = valueOfHeader(this.context.headers, 'accept') ?? '*/*';
    if (!/text\/event-stream|\*\/\*/i.test(accepted)) return false;
    this.#streaming = true;
    this.#sink.begin(STREAM);
    return true;
  }

  /** Sends a message ahead of the answer. The sink fails a client that leaves too many of them unread. */
  notify(message: Buffer): void {
    if (!this.stream()) return;
    this.#sink?.message(message, MESSAGE_EVENT);
    this.#sink?.buffered(0);
  }

  buffered(bytes: number): void {
    this.#sink?.buffered(bytes);
  }

  finish(message?: Buffer, head?: Partial<AnswerHead>): void {
    const sink = this.#detach();
    if (sink) this.#finished = true;
    if (!this.#streaming) sink?.begin({ ...STREAM, status: message ? 200 : 202, ...head, streamed: false });
    if (message) sink?.message(message, MESSAGE_EVENT);
    sink?.end();
  }

  fail(refusal: Refusal): void {
    const sink = this.#detach();
    this.source?.abort();
    sink?.fail(refusal);
  }

  /** Ends it early from the transport's side, and calls off the work behind it. */
  cancel(message?: Buffer): void {
    if (!this.#sink) return;
    this.source?.abort();
    this.onAbort?.();
    this.finish(message);
  }

  /** Leaves the whole answer to another exchange. */
  handOver(send: (sink: Sink) => Exchange): void {
    const sink = this.#detach();
    if (sink) this.source = send(sink);
  }

  /** Does work towards the answer, in slices if `message` is large. */
  run(message: Buffer, steps: Steps<void>): void {
    new Sequence(this.fault).add(message.length, steps);
  }

  readonly fault = (error: unknown): void => {
    const detail = describeError(error);
    this.fail(new Refusal('internal_error', 'the gateway failed; the call may have run.', { detail }));
  };

  pause(): void {
    this.source?.pause();
  }

  resume(): void {
    this.source?.resume();
  }

  abort(): void {
    const wasOpen = this.#detach();
    // A server that ends its stream right after the answer keeps its connection.
    if (!wasOpen && this.#finished && this.source) setImmediate(() => this.source?.abort());
    else this.source?.abort();
    if (wasOpen) this.onAbort?.();
  }

  #detach(): Sink | undefined {
    const sink = this.#sink;
    this.#sink = undefined;
    if (sink) this.#listeners?.forEach((listener) => listener());
    return sink;
  }
}
