import type { IncomingHttpHeaders } from 'node:http';
import type { Readable, Writable } from 'node:stream';
import { runAtOnce } from '../../core/async/slices.ts';
import type { IncomingRequest } from '../../gate/request/context.ts';
import { encodeHeaderValue } from '../../mcp/eras.ts';
import { methodOf } from '../../mcp/methods.ts';
import { META } from '../../mcp/vocabulary.ts';
import { addressAtEnds, Envelope } from '../../upstream/transports/envelope.ts';
import type { Address } from '../../upstream/transports/envelope.ts';
import { asLine, LineReader } from '../../upstream/transports/stdio/process/lines.ts';
import { StdioReply } from './reply.ts';
import { MAX_LINE } from './server.ts';
import type { SkippedLines } from './skipped-lines.ts';

const NO_BODY = Buffer.alloc(0);

/** The client on stdin and stdout. Each of its lines enters the gate as a request of its own. */
export class StdioClient {
  readonly #input: Readable;
  readonly #output: Writable;
  readonly #serve: (request: IncomingRequest) => void;
  readonly #skipped: SkippedLines;
  #hasHandshake = false;
  #listening = false;
  #closed = false;

  constructor(
    input: Readable,
    output: Writable,
    serve: (request: IncomingRequest) => void,
    skipped: SkippedLines,
  ) {
    this.#input = input;
    this.#output = output;
    this.#serve = serve;
    this.#skipped = skipped;
  }

  /** Resolves when the client has closed its end. */
  read(): Promise<void> {
    const input = this.#input;
    const reader = new LineReader({
      maxSize: () => MAX_LINE,
      line: (line) =>
        this.#take(runAtOnce(Envelope.read(line)) ?? addressAtEnds(line, line), line, line.length),
      tooLong: (head, tail) => this.#take(addressAtEnds(head, tail), NO_BODY, Infinity),
    });
    input.on('data', (chunk: Buffer) => reader.read(chunk));
    return new Promise((resolve) => input.on('error', resolve).on('end', () => resolve(reader.flush())));
  }

  /** Reads no further line, and opens no further stream. */
  close(): void {
    this.#closed = true;
    this.#input.destroy();
  }

  #take(message: Envelope | Address, line: Buffer, size: number): void {
    this.#hasHandshake ||= message.method === 'initialize';
    if (this.#hasHandshake && !this.#listening) this.#listen();
    this.#serve({
      verb: 'POST',
      headers: message instanceof Envelope ? routingHeaders(message) : {},
      reply: new StdioReply({ relay: this.#write, refuse: (error) => this.#refuse(message, error) }),
      readBody: (check) => check(size) ?? line,
    });
  }

  /** Opens the stream for what the server says unasked. If the gate refuses it, the next line asks again. */
  #listen(): void {
    this.#listening = true;
    const reply = new StdioReply({ relay: this.#write, refuse: () => {} });
    reply.onClose(() => {
      this.#listening = false;
      if (reply.streaming && !this.#closed) this.#listen();
    });
    this.#serve({ verb: 'GET', headers: {}, reply, readBody: () => NO_BODY });
  }

  #refuse(refused: Envelope | Address, bytes: Buffer): void {
    const answer = runAtOnce(Envelope.read(bytes));
    const reason = answer?.get('error', 'data', 'reason');
    // MCP "Cancellation": a cancelled request gets no further message.
    if (!answer || reason === 'cancelled') return;
    const id = refused.method === undefined ? undefined : refused.id;
    // A notification is never answered, and an error for an answer would name one of the client's own ids.
    if (id === undefined && refused instanceof Envelope && reason !== 'invalid_request')
      return this.#skipped.add(answer.get('error', 'message') as string);
    // The gate leaves out the id of a message that it has not read, and here only the id says which one failed.
    this.#write(runAtOnce(answer.edit([[['id'], id ?? null]])));
  }

  readonly #write = (message: Buffer) => void this.#output.write(asLine(message));
}

/** On stdio the body alone says what Streamable HTTP repeats in headers (stdio, "Request Metadata"). */
function routingHeaders(message: Envelope): IncomingHttpHeaders {
  const version = message.get('params', '_meta', META.protocolVersion);
  if (typeof version !== 'string') return {};
  const routedBy = methodOf(message.method)?.routedBy;
  const name = routedBy && message.get('params', routedBy);
  return {
    'mcp-protocol-version': version,
    'mcp-method': message.method,
    'mcp-name': typeof name === 'string' ? encodeHeaderValue(name) : undefined,
  };
}
