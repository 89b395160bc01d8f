import { runAtOnce } from '../../core/async/slices.ts';
import type { Json } from '../../core/json.ts';
import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import type { RequestId } from '../../mcp/message.ts';
import { META, PROGRESS_TOKEN } from '../../mcp/vocabulary.ts';
import { addressAtEnds, Envelope } from '../../upstream/transports/envelope.ts';
import type { Address } from '../../upstream/transports/envelope.ts';
import { describeExit } from '../../upstream/transports/stdio/process/child.ts';
import type { ChildTree } from '../../upstream/transports/stdio/process/child.ts';
import { asLine, LineReader } from '../../upstream/transports/stdio/process/lines.ts';
import type {
  Exchange,
  OutboundMessage,
  SendContext,
  Sink,
  Transport,
} from '../../upstream/transports/transport.ts';
import type { SkippedLines } from './skipped-lines.ts';

/** For one message in either direction, in bytes. */
export const MAX_LINE = 32 * 2 ** 20;
/** How much of what the server says unasked may wait for the client's first request, in bytes. */
const MAX_BACKLOG = 2 ** 20;

const STREAM = { status: 200, headers: [], session: undefined, streamed: true };
const ACCEPTED = { status: 202, headers: [], session: undefined, streamed: false };
const ID_IN_USE = new Refusal('invalid_request', 'a request with this id is still under way.');
const nothing = () => {};
/** All requests share the two pipes, so those are paced as a whole. */
const exchange = (abort = nothing): Exchange => ({ pause: nothing, resume: nothing, abort });

interface OpenRequest {
  readonly id: RequestId;
  readonly sink: Sink;
  readonly method: string;
  readonly listens: boolean;
  readonly progressToken: Json | undefined;
}

/** The wrapped command. It has one client, so ids and tokens go through as they are. */
export class WrappedServer implements Transport {
  readonly #child: ChildTree;
  readonly #skipped: SkippedLines;
  readonly #open = new Map<Json | undefined, OpenRequest>();
  readonly #byProgressToken = new Map<Json | undefined, OpenRequest>();
  /** Takes what belongs to no request, as a session's GET stream does. */
  #stream: Sink | undefined;
  #backlog: Buffer[] = [];
  #backlogSize = 0;
  /** The server's result for `initialize`. */
  #greeting: Envelope | undefined;
  #gone: Refusal | undefined;

  constructor(child: ChildTree, skipped: SkippedLines) {
    this.#child = child;
    this.#skipped = skipped;
    const reader = new LineReader({
      maxSize: () => MAX_LINE,
      line: (line) => this.#take(line),
      tooLong: (head, tail) => this.#drop(addressAtEnds(head, tail), 'is too large'),
    });
    child.stdout.on('data', (chunk: Buffer) => reader.read(chunk)).on('end', () => reader.flush());
    void child.exited.then((exit) => {
      this.#gone = new Refusal(
        'upstream_unreachable',
        `the server ${describeExit(exit)}; the call may still have run.`,
      );
      for (const { sink } of this.#open.values()) sink.fail(this.#gone);
    });
  }

  send({ body, listens }: OutboundMessage, _context: SendContext, sink: Sink): Exchange {
    if (!body) return this.#listen(sink);
    const message = runAtOnce(Envelope.read(body));
    const { id, method } = message ?? {};
    if (id === undefined || method === undefined) {
      this.#child.stdin.write(asLine(body));
      sink.begin(ACCEPTED);
      sink.end();
      return exchange();
    }
    const refusal = this.#gone ?? (this.#open.has(id) && ID_IN_USE);
    if (refusal) {
      sink.fail(refusal);
      return exchange();
    }
    const request = { id, sink, method, listens, progressToken: message?.get(...PROGRESS_TOKEN) };
    this.#open.set(id, request);
    if (request.progressToken !== undefined) this.#byProgressToken.set(request.progressToken, request);
    sink.begin(STREAM);
    if (method === 'initialize' && this.#greeting) {
      const again = runAtOnce(this.#greeting.edit([[['id'], id]]));
      queueMicrotask(() => this.#take(again));
    } else this.#child.stdin.write(asLine(body));
    return exchange(() => this.#forget(request));
  }

  async close(): Promise<void> {
    await this.#child.end();
  }

  #listen(sink: Sink): Exchange {
    this.#stream = sink;
    sink.begin(STREAM);
    queueMicrotask(() => {
      this.#backlogSize = 0;
      for (const line of this.#backlog.splice(0)) this.#take(line);
    });
    return exchange(() => (this.#stream = undefined));
  }

  #take(line: Buffer): void {
    const message = runAtOnce(Envelope.read(line));
    if (!message) return this.#drop(addressAtEnds(line, line), 'could not be understood');
    if (message.method !== undefined) return this.#passOn(message);
    const request = this.#open.get(message.id);
    if (!request) return this.#skipped.add('it answers no open request');
    if (request.method === 'initialize' && message.has('result')) this.#greeting = message;
    this.#conclude(request, line);
  }

  /** A notification or a request goes with the request that it names, so that it is filtered as part of that. */
  #passOn(message: Envelope): void {
    const { bytes, method } = message;
    const cancelled =
      method === 'notifications/cancelled' && this.#open.get(message.get('params', 'requestId'));
    if (cancelled && cancelled.listens) return this.#conclude(cancelled, bytes);
    const request =
      method === 'notifications/progress'
        ? this.#byProgressToken.get(message.get('params', 'progressToken'))
        : this.#open.get(message.get('params', '_meta', META.subscriptionId));
    const sink = request?.sink ?? this.#stream ?? this.#latestStateless();
    if (sink) sink.message(bytes);
    else if ((this.#backlogSize += bytes.length) <= MAX_BACKLOG) this.#backlog.push(bytes);
    else this.#skipped.add('no request is open that it could belong to');
  }

  /** Without a handshake there is no stream, and a log message does not say which request it is about. */
  #latestStateless(): Sink | undefined {
    return this.#greeting ? undefined : [...this.#open.values()].findLast(({ listens }) => !listens)?.sink;
  }

  #drop({ id, method }: Address, fault: string): void {
    const request = method === undefined && this.#open.get(id);
    if (request) request.sink.fail(invalidAnswer(fault));
    else this.#skipped.add(`it ${fault}`);
  }

  #conclude(request: OpenRequest, last: Buffer): void {
    this.#forget(request);
    request.sink.message(last);
    request.sink.end();
  }

  /** The client may have used the id or the token again by the time that the gate is done with a request. */
  #forget(request: OpenRequest): void {
    const { id, progressToken } = request;
    if (this.#open.get(id) === request) this.#open.delete(id);
    if (this.#byProgressToken.get(progressToken) === request) this.#byProgressToken.delete(progressToken);
  }
}
