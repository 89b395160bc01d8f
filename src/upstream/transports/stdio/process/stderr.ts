import { stripVTControlCharacters } from 'node:util';
import { SECOND } from '../../../../core/clock.ts';
import { LineReader } from './lines.ts';
import type { CommandServices } from '../services.ts';

const LINES_PER_WINDOW = 100;
const WINDOW = 10 * SECOND;
const KEPT_BYTES = 16 * 1024;
const SHOWN_CHARACTERS = 1000;
const LAST_LINES = 12;

/**
 * Logs what a process writes to stderr, at a bounded rate, and keeps the end of it for when the process fails.
 * Part of a line is never shown, since masking would not know part of a secret.
 */
export class StderrLog {
  readonly #services: CommandServices;
  readonly #fields: object;
  #lines = this.#newReader();
  #windowEnds = 0;
  #logged = 0;
  #droppedBytes = 0;
  #tail: Buffer = Buffer.alloc(0);

  constructor(services: CommandServices, pid: number) {
    this.#services = services;
    this.#fields = { upstream: services.upstream, child: pid };
  }

  read(chunk: Buffer): void {
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-KEPT_BYTES)]).subarray(-KEPT_BYTES);
    const now = this.#services.monotonic();
    if (now >= this.#windowEnds) [this.#windowEnds, this.#logged] = [now + WINDOW, 0];
    const start = this.#droppedBytes > 0 ? chunk.indexOf('\n') : 0;
    if (this.#logged >= LINES_PER_WINDOW || start === -1) return void (this.#droppedBytes += chunk.length);
    if (this.#droppedBytes > 0) this.end();
    this.#lines.read(chunk.subarray(start));
  }

  end(): void {
    if (this.#droppedBytes === 0) return this.#lines.flush();
    const fields = { ...this.#fields, bytes: this.#droppedBytes };
    this.#services.log.warn(fields, 'a command wrote too much to stderr, so some is not logged');
    this.#droppedBytes = 0;
    this.#lines = this.#newReader();
  }

  get lastLines(): string[] {
    const lines = this.#tail.toString().split(/\r?\n/);
    const whole = lines.slice(this.#tail.length === KEPT_BYTES ? 1 : 0).filter((line) => line.trim());
    // Node ends its report of an error with the stack, which would crowd out the message.
    return whole
      .filter((line) => !/^\s+at /.test(line))
      .slice(-LAST_LINES)
      .map((line) => this.#shown(line));
  }

  #shown(line: string): string {
    return this.#services.mask(stripVTControlCharacters(line)).slice(0, SHOWN_CHARACTERS);
  }

  #newReader(): LineReader {
    return new LineReader({
      maxSize: () => KEPT_BYTES,
      line: (bytes) => this.#log(bytes),
      tooLong: () => this.#log('(a line that is too long to log)'),
    });
  }

  #log(line: Buffer | string): void {
    if (this.#logged++ >= LINES_PER_WINDOW) this.#droppedBytes += line.length;
    else
      this.#services.log.info(
        { ...this.#fields, line: this.#shown(line.toString()) },
        'a command wrote to stderr',
      );
  }
}
