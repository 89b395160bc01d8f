import type { ServerResponse } from 'node:http';
import { joined } from '../core/collections/bytes.ts';
import { perTurn } from '../core/async/turn.ts';
import { formatEvent } from '../mcp/sse.ts';
import type { SseEvent } from '../mcp/sse.ts';
import type { Pausable, Reply } from '../gate/reply/reply.ts';

const SMALL = 4096;
/** Up to this size, joining pieces costs less than writing each. */
const LARGE = 256 * 1024;

/** An HTTP response. What is written within one turn of the event loop leaves in one packet. */
export class HttpReply implements Reply {
  static readonly #flushSoon = perTurn((reply: HttpReply) => reply.#flush());
  status = 0;
  streaming = false;
  events = 0;
  #ended = false;
  #source: Pausable | undefined;
  #queued: Buffer[] = [];
  #queuedSize = 0;
  #flushPlanned = false;
  #waits = 0;
  #stalled = false;
  #closed = false;
  readonly #closeListeners: (() => void)[] = [];
  readonly #response: ServerResponse;
  /** Names and values in turn. It is taken over, and added to. */
  readonly #headers: string[];
  readonly #readTimeout: number;

  constructor(response: ServerResponse, headers: string[], readTimeout: number) {
    this.#response = response;
    this.#headers = headers;
    this.#readTimeout = readTimeout;
    const close = () => {
      this.#ended = this.#closed = true;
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

  get unread(): number {
    return this.#queuedSize + this.#response.writableLength;
  }

  onClose(listener: () => void): void {
    if (this.#closed) listener();
    else this.#closeListeners.push(listener);
  }

  send(status: number, headers: readonly string[], message?: Buffer): void {
    if (this.#ended) return;
    if (this.streaming) {
      if (message) this.event({ event: 'message', data: message });
    } else {
      this.#begin(status, headers);
      if (message) {
        this.#headers.push('content-type', 'application/json');
        this.#queue(message);
      }
    }
    this.#ended = true;
    this.#planFlush();
  }

  openStream(status: number, headers: readonly string[]): void {
    if (this.#ended || this.streaming) return;
    this.streaming = true;
    this.#begin(status, headers);
    this.#headers.push('content-type', 'text/event-stream', 'x-accel-buffering', 'no');
    this.#planFlush();
  }

  event(event: SseEvent): void {
    if (this.#ended || !this.streaming || (event.comment && this.#stalled)) return;
    this.events++;
    for (const piece of formatEvent(event)) this.#queue(piece);
    this.#planFlush();
  }

  drop(): void {
    this.#response.destroy();
  }

  pace(source: Pausable): void {
    this.#source = source;
  }

  waitFor(promise: Promise<void>): void {
    this.#waits++;
    void promise.then(() => {
      this.#waits--;
      this.#flush();
    });
  }

  #queue(piece: Buffer): void {
    this.#queued.push(piece);
    this.#queuedSize += piece.length;
  }

  #begin(status: number, headers: readonly string[]): void {
    this.status = status;
    this.#headers.push('cache-control', 'no-store', ...headers);
  }

  #planFlush(): void {
    if (this.#flushPlanned) return;
    this.#flushPlanned = true;
    HttpReply.#flushSoon(this);
  }

  #flush(): void {
    const response = this.#response;
    this.#flushPlanned = false;
    if (this.#closed || this.#waits > 0 || response.writableEnded) return;
    const size = this.#queuedSize;
    const pieces = size > LARGE ? this.#queued : [joined(this.#queued)];
    [this.#queued, this.#queuedSize] = [[], 0];
    if (!response.headersSent) {
      if (this.#ended && this.status !== 204) this.#headers.push('content-length', `${size}`);
      response.writeHead(this.status, this.#headers);
      if (!this.#ended && size === 0) response.flushHeaders();
    }
    const last = pieces.pop() ?? Buffer.alloc(0);
    for (const piece of pieces) response.write(piece);
    if (this.#ended) {
      // Node joins a string to the headers, where a buffer is a second piece. Latin-1 keeps every byte.
      if (last.length <= SMALL) response.end(last.toString('latin1'), 'latin1');
      else response.end(last);
      if (this.unread > 0) response.setTimeout(this.#readTimeout);
    } else if (size > 0 && !response.write(last) && !this.#stalled) this.#stall();
  }

  #stall(): void {
    this.#stalled = true;
    this.#source?.pause();
    this.#response.setTimeout(this.#readTimeout).once('drain', () => {
      this.#stalled = false;
      this.#response.setTimeout(0);
      this.#source?.resume();
    });
  }
}
