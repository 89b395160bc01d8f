import { describeError } from '../core/log.ts';
import type { Log } from '../core/log.ts';

/** Closes parts in the opposite order to that in which they were added. */
export class Closers {
  readonly #closers: (() => unknown)[] = [];
  #closing: Promise<void> | undefined;
  readonly #log: Log;

  constructor(log: Log) {
    this.#log = log;
  }

  add(close: () => unknown): void {
    this.#closers.push(close);
  }

  /** Closes every part, once, and only then rejects if any of them failed. */
  close(): Promise<void> {
    return (this.#closing ??= this.#closeAll());
  }

  async #closeAll(): Promise<void> {
    const errors: unknown[] = [];
    for (const close of this.#closers.toReversed()) {
      try {
        await close();
      } catch (error) {
        errors.push(error);
        this.#log.error({ error: describeError(error) }, 'a part did not shut down cleanly');
      }
    }
    if (errors.length === 0) return;
    const causes = errors.map((error) => describeError(error)).join('; ');
    throw new AggregateError(errors, `Gatehouse did not shut down cleanly: ${causes}`);
  }
}
