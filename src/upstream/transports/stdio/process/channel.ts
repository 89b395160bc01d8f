import { Sequence } from '../../../../core/async/sequence.ts';
import type { Steps } from '../../../../core/async/slices.ts';
import { perTurn } from '../../../../core/async/turn.ts';
import { joined } from '../../../../core/collections/bytes.ts';
import { describeError } from '../../../../core/log.ts';
import { addressAtEnds, Envelope } from '../../envelope.ts';
import { describeExit } from './child.ts';
import type { ChildTree } from './child.ts';
import { asLine, LineReader } from './lines.ts';
import type { CommandServices } from '../services.ts';
import { StderrLog } from './stderr.ts';

/** A process that has left this much of its input unread gets no further request. */
const MAX_UNREAD = 64 * 2 ** 20;

export interface ChannelHandlers {
  maxSize(): number;
  message(message: Envelope): Steps<void>;
  /** The answer to this request came, but cannot be passed on. */
  lost(id: string, why: string): void;
}

/** The JSON-RPC messages to and from one process. Any other line is skipped and counted. */
export class StdioChannel {
  static readonly #flushSoon = perTurn((channel: StdioChannel) => channel.#flush());
  /** The process is on its way out, and takes no more messages. */
  closing = false;
  /** Resolves after the last message, with how the process ended and what it last said, for the operator. */
  readonly closed: Promise<string>;
  readonly #child: ChildTree;
  readonly #services: CommandServices;
  readonly #handlers: ChannelHandlers;
  readonly #queued: Buffer[] = [];
  #hasSkipped = false;

  constructor(child: ChildTree, services: CommandServices, handlers: ChannelHandlers) {
    this.#child = child;
    this.#services = services;
    this.#handlers = handlers;
    const { upstream, log } = services;
    const inbox = new Sequence((error) => {
      log.error({ upstream, error: describeError(error) }, "a command's message could not be handled");
    });
    const lines = new LineReader({
      maxSize: () => handlers.maxSize(),
      line: (bytes) => inbox.add(bytes.length, this.#take(bytes)),
      tooLong: (head, tail) => inbox.after(() => this.#skip(head, tail, 'is too large')),
    });
    const { stdout } = child;
    stdout.on('data', (chunk: Buffer) => {
      lines.read(chunk);
      if (!inbox.backlog) return;
      stdout.pause();
      void inbox.backlog.then(() => stdout.resume());
    });
    stdout.on('end', () => this.close());
    const stderr = new StderrLog(services, child.pid);
    child.stderr.on('data', (chunk: Buffer) => stderr.read(chunk));
    this.closed = child.exited.then(async (exit) => {
      this.closing = true;
      lines.flush();
      stderr.end();
      await inbox.backlog;
      const said = stderr.lastLines;
      return describeExit(exit) + (said.length > 0 ? `. Its last lines on stderr:\n${said.join('\n')}` : '');
    });
  }

  get congested(): boolean {
    return this.#child.stdin.writableLength > MAX_UNREAD;
  }

  /** What is written within one turn of the event loop wakes the process once. */
  write(message: Buffer): void {
    if (this.#queued.push(asLine(message)) === 1) StdioChannel.#flushSoon(this);
  }

  close(): void {
    this.#flush();
    this.closing = true;
    void this.#child.end();
  }

  #flush(): void {
    const lines = this.#queued.splice(0);
    if (lines.length > 0 && !this.closing) this.#child.stdin.write(joined(lines));
  }

  *#take(line: Buffer): Steps<void> {
    const message = line.includes('{') ? yield* Envelope.read(line) : undefined;
    if (message) yield* this.#handlers.message(message);
    else this.#skip(line, line, 'could not be understood');
  }

  #skip(head: Buffer, tail: Buffer, why: string): void {
    const { upstream, log, meter } = this.#services;
    meter?.lineSkipped(upstream);
    // The line is not logged, since it may be a caller's result.
    if (!this.#hasSkipped)
      log.warn({ upstream, child: this.#child.pid }, `a line on a command's stdout ${why}, and is skipped`);
    this.#hasSkipped = true;
    const { id, method } = addressAtEnds(head, tail);
    if (typeof id === 'string' && method === undefined) this.#handlers.lost(id, why);
  }
}
