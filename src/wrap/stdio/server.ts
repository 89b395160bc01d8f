import { valueAt } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';
import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import type { RequestId } from '../../mcp/message.ts';
import { META } from '../../mcp/vocabulary.ts';
import { describeExit } from '../../upstream/transports/stdio/child.ts';
import type { ChildTree } from '../../upstream/transports/stdio/child.ts';
import { asLine, LineReader } from '../../upstream/transports/stdio/lines.ts';
import type {
  Exchange,
  OutboundMessage,
  SendContext,
  Sink,
  Transport,
} from '../../upstream/transports/transport.ts';
import { envelopeAtEnds, envelopeOf } from './envelope.ts';
import type { Envelope } from './envelope.ts';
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
  readonly sink: Sink;
  readonly method: string;
  readonly listens: boolean;
  readonly progressToken: Json | undefined;
}

/** The wrapped command. It has one client, so ids and tokens go through as they are. */
export class WrappedServer implements Transport {
  readonly #child: ChildTree;
  readonly #skipped: SkippedLines;
  readonly #open = new Map<RequestId, OpenRequest>();
  readonly #byProgressToken = new Map<Json | undefined, OpenRequest>();
  /** Takes what belongs to no request, as a session's GET stream does. */
  #stream: Sink | undefined;
  #backlog: Buffer[] = [];
  #backlogSize = 0;
  /** The server's result for `initialize`. */
  #greeting: string | undefined;
  #gone: Refusal | undefined;

  constructor(child: ChildTree, skipped: SkippedLines) {
    this.#child = child;
    this.#skipped = skipped;
    const reader = new LineReader({
      maxSize: () => MAX_LINE,
      line: (line) => this.#take(line),
      tooLong: (head, tail) => this.#drop(envelopeAtEnds(head, tail), 'is too large'),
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
    const { id, method, params } = envelopeOf(body);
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
    const request = { sink, method, listens, progressToken: valueAt(params, ['_meta', 'progressToken']) };
    this.#open.set(id, request);
    if (request.progressToken !== undefined) this.#byProgressToken.set(request.progressToken, request);
    sink.begin(STREAM);
    if (method === 'initialize' && this.#greeting) {
      const again = withId(this.#greeting, id);
      queueMicrotask(() => this.#take(again));
    } else this.#child.stdin.write(asLine(body));
    return exchange(() => {
      this.#open.delete(id);
      this.#byProgressToken.delete(request.progressToken);
    });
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
    const envelope = envelopeOf(line);
    const { id, method, whole } = envelope;
    if (!whole) return this.#drop(envelope, 'could not be understood');
    if (method !== undefined) return this.#passOn(line, envelope);
    const request = id === undefined ? undefined : this.#open.get(id);
    if (!request) return this.#skipped.add('it answers no open request');
    if (request.method === 'initialize' && 'result' in (JSON.parse(line.toString()) as object))
      this.#greeting = line.toString();
    request.sink.message(line);
    request.sink.end();
  }

  /** A notification or a request goes with the request that it names, so that it is filtered as part of that. */
  #passOn(line: Buffer, { method, params }: Envelope): void {
    const cancels = method === 'notifications/cancelled';
    const subscription = cancels ? params.requestId : valueAt(params, ['_meta', META.subscriptionId]);
    const listening = this.#open.get(subscription as RequestId);
    if (listening?.listens) {
      listening.sink.message(line);
      if (cancels) listening.sink.end();
      return;
    }
    const progressing =
      method === 'notifications/progress' && this.#byProgressToken.get(params.progressToken);
    // Without a handshake there is no stream, and a log message does not say which request it is about.
    const sink = (progressing && progressing.sink) || this.#stream || this.#latestStateless();
    if (sink) sink.message(line);
    else if ((this.#backlogSize += line.length) <= MAX_BACKLOG) this.#backlog.push(line);
    else this.#skipped.add('no request is open that it could belong to');
  }

  #latestStateless(): Sink | undefined {
    return this.#greeting ? undefined : [...this.#open.values()].findLast(({ listens }) => !listens)?.sink;
  }

  #drop({ id, method }: Envelope, fault: string): void {
    const request = id !== undefined && method === undefined ? this.#open.get(id) : undefined;
    if (request) request.sink.fail(invalidAnswer(fault));
    else this.#skipped.add(`it ${fault}`);
  }
}

export function withId(message: string, id: RequestId | null): Buffer {
  const edits = new JsonEdits();
  edits.set(['id'], id);
  return Buffer.from(edits.applyTo(message));
}
