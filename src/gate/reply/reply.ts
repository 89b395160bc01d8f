import type { ServerResponse } from 'node:http';
import { joined } from '../../core/collections/bytes.ts';
import { perTurn } from '../../core/async/turn.ts';
import { formatEvent } from '../../mcp/sse.ts';
import type { SseEvent } from '../../mcp/sse.ts';

const SMALL = 4096;

/** What feeds a stream, so that a slow client slows it down. */
interface Source {
  pause(): void;
  resume(): void;
}

/** The answer to one request: a whole body or a stream. What is written within one turn leaves in one packet. */
export class Reply {
  static readonly #flushSoon = perTurn((reply: Reply) => reply.#flush());
  /** 0 until the answer begins. */
  status = 0;
  streaming = false;
  /** The answer is complete, or the client has gone. Later writes are ignored. */
  ended = false;
  /** Something was written since this was last cleared. */
  active = false;
  source: Source | undefined;
  #queued: Buffer[] = [];
  #flushPlanned = false;
  #waits = 0;
  #stalled = false;
  #closed = false;
  readonly #closeListeners: (() => void)[] = [];
  private readonly response: ServerResponse;
  /** Names and values in turn. It is taken over, and added to. */
  readonly #headers: string[];
  readonly #readTimeout: number;

  constructor(response: ServerResponse, headers: string[], readTimeout: number) {
    this.response = response;
    this.#headers = headers;
    this.#readTimeout = readTimeout;
    const close = () => {
      this.ended = this.#closed = true;
      for (const listener of this.#closeListeners.splice(0)) listener();
    };
    response.on('close', close);
    // Node tells a pipelined response of nothing until the one before it has ended.
    if (!response.socket) {
      const { socket } = response.req;
      socket.setMaxListeners(0).on('close', close);
      this.onClose(() => socket.off('close', close));
    }
  }

  /** The bytes that the client has yet to take. */
  get unread(): number {
    return this.response.writableLength;
  }

  onClose(listener: () => void): void {
    if (this.#closed) listener();
    else this.#closeListeners.push(listener);
  }

  /** A whole answer. Once a stream has begun, the message becomes its last event. */
  send(status: number, headers: readonly string[], message?: Buffer): void {
    if (this.ended) return;
    if (this.streaming) {
      if (message) this.event({ event: 'message', data: message });
    } else {
      this.#begin(status, headers);
      if (message) {
        this.#headers.push('content-type', 'application/json');
        this.#queued.push(message);
      }
    }
    this.end();
  }

  openStream(status: number, headers: readonly string[]): void {
    if (this.ended || this.streaming) return;
    this.streaming = true;
    this.#begin(status, headers);
    this.#headers.push('content-type', 'text/event-stream', 'x-accel-buffering', 'no');
    this.#planFlush();
  }

  event(event: SseEvent): void {
    if (this.ended || (event.comment && this.#stalled)) return;
    this.active = true;
    this.#queued.push(formatEvent(event));
    this.#planFlush();
  }

  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.#planFlush();
  }

  /** Holds back all further output until `promise`, which must not reject, has settled. */
  waitFor(promise: Promise<void>): void {
    this.#waits++;
    void promise.then(() => {
      this.#waits--;
      this.#flush();
    });
  }

  #begin(status: number, headers: readonly string[]): void {
    this.status = status;
    this.#headers.push('cache-control', 'no-store', ...headers);
  }

  #planFlush(): void {
    if (this.#flushPlanned) return;
    this.#flushPlanned = true;
    Reply.#flushSoon(this);
  }

  #flush(): void {
    const { response } = this;
    this.#flushPlanned = false;
    if (this.#closed || this.#waits > 0 || response.writableEnded) return;
    const body = joined(this.#queued);
    this.#queued = [];
    if (!response.headersSent) {
      if (this.ended && this.status !== 204) this.#headers.push('content-length', `${body.length}`);
      response.writeHead(this.status, this.#headers);
      if (!this.ended && body.length === 0) response.flushHeaders();
    }
    if (this.ended) {
      // Node joins a string to the headers, where a buffer is a second piece. Latin-1 keeps every byte.
      if (body.length <= SMALL) response.end(body.toString('latin1'), 'latin1');
      else response.end(body);
      if (this.unread > 0) response.setTimeout(this.#readTimeout);
    } else if (body.length > 0 && !response.write(body) && !this.#stalled) this.#stall();
  }

  #stall(): void {
    this.#stalled = true;
    this.source?.pause();
    this.response.setTimeout(this.#readTimeout).once('drain', () => {
      this.#stalled = false;
      this.response.setTimeout(0);
      this.source?.resume();
    });
  }
}
