import { SECOND } from '../../core/clock.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { EventFields } from '../../mcp/sse.ts';
import type { AnswerHead, Exchange, Sink } from '../../upstream/transports/transport.ts';

/** Clients take a `retry` from any stream for all of their streams, and so for the other members' too. */
const MAX_RETRY = 10 * SECOND;

/** One message to a member, which may wait for a session and be sent in a second one. */
export class MemberExchange implements Exchange, Sink {
  /** Absent once the exchange is over. */
  #sink: Sink | undefined;
  #source: Exchange | undefined;
  #release: (() => void) | undefined;
  #accepts: (status: number) => boolean = () => true;
  #paused = false;

  constructor(sink: Sink) {
    this.#sink = sink;
  }

  get open(): boolean {
    return this.#sink !== undefined;
  }

  /** An answer whose status `accepts` turns down is dropped, and the exchange stays open. */
  start(send: (sink: Sink) => Exchange, release: () => void, accepts: (status: number) => boolean): void {
    this.#release = release;
    this.#accepts = accepts;
    const source = (this.#source = send(this));
    if (this.#paused) source.pause();
    // A transport may answer before `send` returns.
    if (!this.#release) source.abort();
  }

  /** Answers in the member's place. */
  answer(status: number, message?: Buffer): void {
    const sink = this.#close();
    sink?.begin({ status, headers: [], session: undefined, streamed: false });
    if (message) sink?.message(message);
    sink?.end();
  }

  /** The member's session and revision are not the client's. */
  begin({ status, headers, streamed }: AnswerHead): void {
    if (!this.#accepts(status)) return this.#stop();
    this.#sink?.begin({ status, headers: status < 400 ? [] : headers, session: undefined, streamed });
  }

  message(bytes: Buffer | undefined, event?: EventFields): void {
    const isLong = Number(event?.retry) > MAX_RETRY;
    if (this.#release) this.#sink?.message(bytes, isLong ? { ...event, retry: MAX_RETRY } : event);
  }

  buffered(bytes: number): void {
    this.#sink?.buffered(bytes);
  }

  end(): void {
    if (this.#release) this.#close()?.end();
  }

  fail(refusal: Refusal): void {
    this.#close()?.fail(refusal);
  }

  pause(): void {
    this.#paused = true;
    this.#source?.pause();
  }

  resume(): void {
    this.#paused = false;
    this.#source?.resume();
  }

  abort(): void {
    this.#sink = undefined;
    this.#stop();
  }

  #stop(): void {
    this.#release?.();
    this.#release = undefined;
    this.#source?.abort();
  }

  #close(): Sink | undefined {
    const sink = this.#sink;
    this.#release?.();
    this.#sink = this.#release = undefined;
    return sink;
  }
}
