import type { Log } from '../../core/log.ts';

const LOGGED = 10;

/** Counts one side's lines that went nowhere. Their text is not logged, since it may hold anything. */
export class SkippedLines {
  #count = 0;
  readonly #side: string;
  readonly #log: Log;

  constructor(side: 'client' | 'server', log: Log) {
    this.#side = side;
    this.#log = log;
  }

  add(why: string): void {
    if (++this.#count <= LOGGED) this.#log.warn({}, `skipped a line from the ${this.#side}: ${why}`);
  }

  [Symbol.dispose](): void {
    if (this.#count > LOGGED)
      this.#log.warn({}, `skipped ${this.#count} lines from the ${this.#side} in all`);
  }
}
