import type { Reply } from '../../gate/reply/reply.ts';
import type { SseEvent } from '../../mcp/sse.ts';

/** Where one request's messages go. */
export interface ReplyOutput {
  /** A message of the server's, or an announcement of the gate's. */
  relay(message: Buffer): void;
  /** The gate's own answer. */
  refuse(message: Buffer): void;
}

/** A reply on stdout, which has no statuses, headers or event ids: only the messages are written. */
export class StdioReply implements Reply {
  status = 0;
  streaming = false;
  events = 0;
  readonly unread = 0;
  readonly #output: ReplyOutput;
  #listeners: (() => void)[] | undefined = [];
  #held: Promise<void> | undefined;
  #ended = false;

  constructor(output: ReplyOutput) {
    this.#output = output;
  }

  send(status: number, _headers: readonly string[], message?: Buffer): void {
    if (this.#ended) return;
    this.#ended = true;
    this.status ||= status;
    this.#inTurn(() => {
      if (message) this.#output.refuse(message);
      const listeners = this.#listeners ?? [];
      this.#listeners = undefined;
      for (const listener of listeners) listener();
    });
  }

  openStream(status: number): void {
    this.status ||= status;
    this.streaming = true;
  }

  event({ data }: SseEvent): void {
    if (this.#ended) return;
    this.events++;
    if (data?.length) this.#inTurn(() => this.#output.relay(data));
  }

  /** The server's whole output waits while the client does not read. */
  pace(): void {}

  /** All requests share the pipes, so none has a connection to end. */
  drop(): void {}

  waitFor(promise: Promise<void>): void {
    this.#held = this.#held?.then(() => promise) ?? promise;
  }

  onClose(listener: () => void): void {
    if (this.#listeners) this.#listeners.push(listener);
    else listener();
  }

  #inTurn(write: () => void): void {
    if (this.#held) this.#held = this.#held.then(write);
    else write();
  }
}
