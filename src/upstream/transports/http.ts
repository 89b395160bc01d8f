import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import { joined } from '../../core/collections/bytes.ts';
import { describeError } from '../../core/log.ts';
import type { Log } from '../../core/log.ts';
import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import { SseReader } from '../../mcp/sse.ts';
import { connectTo } from '../../net/connections.ts';
import type { ConnectionOptions } from '../options.ts';
import { addCookie, cookieFrom } from './cookies.ts';
import { decoderFor } from './decompress.ts';
import type { Exchange, OutboundMessage, SendContext, Sink, Transport } from './transport.ts';

const EVENT_STREAM = /^text\/event-stream\s*([;,]|$)/i;
const PASSED_DOWN = ['mcp-protocol-version', 'retry-after', 'allow'];
/** A pool has no cap, which would starve streams, and no idle timeouts: the gate keeps the deadlines. */
const POOL = { headersTimeout: 0, bodyTimeout: 0 };

const ABORTED = new Error('the gate ended the request');
const TOO_LARGE = invalidAnswer('is too large');
const UNDECODABLE = invalidAnswer('cannot be decompressed');
const UNREACHABLE = new Refusal(
  'upstream_unreachable',
  'the server could not be reached, or broke off its answer.',
);
const UNAUTHORIZED = new Refusal(
  'upstream_unauthorized',
  "the server did not accept the gateway's credentials.",
);

/** Streamable HTTP. */
export class HttpTransport implements Transport {
  readonly connections: Dispatcher;
  readonly origin: string;
  readonly path: string;
  /** A pool walks past each busy connection to find a free one, so streams that stay open have their own. */
  readonly #streams: Dispatcher;
  readonly #onError: (error: Error) => void;

  constructor(upstream: string, { url, tls }: ConnectionOptions, log: Log) {
    const { origin, pathname, search } = new URL(url);
    this.origin = origin;
    this.path = pathname + search;
    this.connections = connectTo(url, POOL, tls);
    this.#streams = connectTo(url, POOL, tls);
    this.#onError = (error) =>
      log.warn({ upstream, error: describeError(error) }, 'an upstream request failed');
  }

  send({ verb, body, listens }: OutboundMessage, context: SendContext, sink: Sink): Exchange {
    const headers = ['accept-encoding', 'identity', ...context.headers];
    if (body) headers.push('content-type', 'application/json');
    if (context.session !== undefined) headers.push('mcp-session-id', context.session);
    if (context.lastEventId !== undefined) headers.push('last-event-id', context.lastEventId);
    if (context.cookie !== undefined) addCookie(headers, context.cookie);
    const request = { origin: this.origin, path: this.path, method: verb, headers, body, idempotent: false };
    const exchange = new HttpExchange(sink, context.maxSize, this.#onError);
    (listens ? this.#streams : this.connections).dispatch(request, exchange);
    return exchange;
  }

  async close(): Promise<void> {
    await Promise.all([this.connections.close(), this.#streams.close()]);
  }
}

/** Turns one HTTP response into messages. */
class HttpExchange implements Exchange, Dispatcher.DispatchHandler {
  /** Absent once the exchange is over. */
  #sink: Sink | undefined;
  readonly #maxSize: number;
  readonly #onError: (error: Error) => void;
  #controller: Dispatcher.DispatchController | undefined;
  #events: SseReader | undefined;
  #decoder: ReturnType<typeof decoderFor>;
  #chunks: Buffer[] = [];
  #size = 0;

  constructor(sink: Sink, maxSize: number, onError: (error: Error) => void) {
    this.#sink = sink;
    this.#maxSize = maxSize;
    this.#onError = onError;
  }

  pause(): void {
    (this.#decoder ?? this.#controller)?.pause();
  }

  resume(): void {
    (this.#decoder ?? this.#controller)?.resume();
  }

  abort(): void {
    this.#sink = undefined;
    this.#chunks = [];
    this.#decoder?.destroy();
    this.#controller?.abort(ABORTED);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (!this.#sink) controller.abort(ABORTED);
  }

  onResponseStart(_: unknown, status: number, given: IncomingHttpHeaders): void {
    if (status < 200) return;
    if (status === 401 || status === 407) return this.#fail(UNAUTHORIZED);
    if (status >= 300 && status < 400)
      return this.#fail(
        invalidAnswer(
          'is a redirect, which is not followed',
          `it leads to ${String(given.location)
            .replace(/[?#].*/s, '')
            .slice(0, 200)}`,
        ),
      );
    const coding = `${given['content-encoding'] || 'identity'}`.toLowerCase();
    if (coding !== 'identity' && !this.#decode(coding)) return this.#fail(UNDECODABLE);

    const headers: string[] = [];
    for (const name of PASSED_DOWN) if (typeof given[name] === 'string') headers.push(name, given[name]);
    const streamed = EVENT_STREAM.test(given['content-type'] ?? '');
    if (streamed) this.#events = new SseReader(this.#maxSize);
    const session = given['mcp-session-id'];
    this.#sink?.begin({
      status,
      headers,
      session: typeof session === 'string' ? session : undefined,
      cookie: session && given['set-cookie'] && cookieFrom(given['set-cookie']),
      challenge: status === 403 ? given['www-authenticate']?.toString() : undefined,
      streamed,
    });
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    if (!this.#decoder) this.#read(chunk);
    else if (!this.#decoder.write(chunk)) this.#controller?.pause();
  }

  onResponseEnd(): void {
    this.#controller = undefined;
    // An answer without a body may name a coding too, and a decoder takes no input for an error.
    if (this.#decoder?.bytesWritten || this.#decoder?.writableLength) this.#decoder.end();
    else this.#end();
  }

  onResponseError(_: unknown, error: Error): void {
    this.#controller = undefined;
    if (this.#sink) this.#onError(error);
    this.#fail(UNREACHABLE);
  }

  /** The limit on an answer's size applies to what comes out of the decoder. */
  #decode(coding: string): boolean {
    this.#decoder = decoderFor(coding)
      ?.on('data', (chunk: Buffer) => this.#read(chunk))
      .on('drain', () => this.#controller?.resume())
      .on('end', () => this.#end())
      .on('error', () => this.#fail(UNDECODABLE));
    return this.#decoder !== undefined;
  }

  #read(chunk: Buffer): void {
    if (!this.#events) {
      this.#chunks.push(chunk);
      this.#size += chunk.length;
      return this.#size > this.#maxSize ? this.#fail(TOO_LARGE) : this.#sink?.buffered(this.#size);
    }
    for (const event of this.#events.read(chunk)) this.#sink?.message(event.data, event);
    if (this.#events.overflowed) this.#fail(TOO_LARGE);
    else this.#sink?.buffered(this.#events.size);
  }

  #end(): void {
    if (this.#size > 0) this.#sink?.message(joined(this.#chunks.splice(0)));
    this.#sink?.end();
  }

  #fail(refusal: Refusal): void {
    const sink = this.#sink;
    this.abort();
    sink?.fail(refusal);
  }
}
