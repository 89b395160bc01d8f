import type { IncomingHttpHeaders } from 'node:http';
import type { Readable, Writable } from 'node:stream';
import { valueAt } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';
import type { IncomingRequest } from '../../gate/request/context.ts';
import { encodeHeaderValue } from '../../mcp/eras.ts';
import { methodOf } from '../../mcp/methods.ts';
import { META } from '../../mcp/vocabulary.ts';
import { asLine, LineReader } from '../../upstream/transports/stdio/lines.ts';
import { envelopeAtEnds, envelopeOf } from './envelope.ts';
import type { Envelope } from './envelope.ts';
import { StdioReply } from './reply.ts';
import { MAX_LINE, withId } from './server.ts';
import type { SkippedLines } from './skipped-lines.ts';

const NO_BODY = Buffer.alloc(0);

/** The client on stdin and stdout. Each of its lines enters the gate as a request of its own. */
export class StdioClient {
  readonly #output: Writable;
  readonly #serve: (request: IncomingRequest) => void;
  readonly #skipped: SkippedLines;
  #hasHandshake = false;
  #listening = false;

  constructor(output: Writable, serve: (request: IncomingRequest) => void, skipped: SkippedLines) {
    this.#output = output;
    this.#serve = serve;
    this.#skipped = skipped;
  }

  /** Resolves when the client has closed its end. */
  read(input: Readable): Promise<void> {
    const reader = new LineReader({
      maxSize: () => MAX_LINE,
      line: (line) => this.#take(envelopeOf(line), line, line.length),
      tooLong: (head, tail) => this.#take(envelopeAtEnds(head, tail), NO_BODY, Infinity),
    });
    input.on('data', (chunk: Buffer) => reader.read(chunk));
    return new Promise((resolve) => input.on('error', resolve).on('end', () => resolve(reader.flush())));
  }

  #take(envelope: Envelope, line: Buffer, size: number): void {
    this.#hasHandshake ||= envelope.method === 'initialize';
    if (this.#hasHandshake && !this.#listening) this.#listen();
    this.#serve({
      verb: 'POST',
      headers: routingHeaders(envelope),
      reply: new StdioReply({ relay: this.#write, refuse: (error) => this.#refuse(envelope, error) }),
      readBody: (check) => check(size) ?? line,
    });
  }

  /** Opens the stream for what the server says unasked. If the gate refuses it, the next line asks again. */
  #listen(): void {
    this.#listening = true;
    const reply = new StdioReply({ relay: this.#write, refuse: () => {} });
    reply.onClose(() => {
      this.#listening = false;
      if (reply.streaming) this.#listen();
    });
    this.#serve({ verb: 'GET', headers: {}, reply, readBody: () => NO_BODY });
  }

  /** JSON-RPC section 4.1 answers no notification, and an error for an answer would name one of the client's own ids. */
  #refuse({ id, method, whole }: Envelope, error: Buffer): void {
    const text = error.toString();
    const { message, data } = (valueAt(JSON.parse(text) as Json, ['error']) ?? {}) as Record<string, Json>;
    // MCP "Cancellation": a cancelled request gets no further message.
    if (valueAt(data, ['reason']) === 'cancelled') return;
    // The gate leaves out the id of a message that it has not read, and here only the id says which one failed.
    if (id !== undefined && method !== undefined) this.#write(withId(text, id));
    else if (whole && valueAt(data, ['reason']) !== 'invalid_request')
      this.#skipped.add(`${message as string}`);
    else this.#write(withId(text, null));
  }

  readonly #write = (message: Buffer) => void this.#output.write(asLine(message));
}

/** On stdio the body alone says what Streamable HTTP repeats in headers (stdio, "Request Metadata"). */
function routingHeaders({ method, params }: Envelope): IncomingHttpHeaders {
  const version = valueAt(params, ['_meta', META.protocolVersion]);
  if (typeof version !== 'string') return {};
  const routedBy = methodOf(method)?.routedBy;
  const name = routedBy && params[routedBy];
  return {
    'mcp-protocol-version': version,
    'mcp-method': method,
    'mcp-name': typeof name === 'string' ? encodeHeaderValue(name) : undefined,
  };
}
