/** Runs a task again and again, never twice at once. */
export class Repeater {
  #last: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;
  readonly #interval: number;
  readonly #task: () => Promise<unknown>;
  readonly #onError: (error: unknown) => void;

  constructor(interval: number, task: () => Promise<unknown>, onError: (error: unknown) => void) {
    this.#interval = interval;
    this.#task = task;
    this.#onError = onError;
  }

  /** Runs the task once more, after any run in progress, and counts the interval from then. */
  run(): Promise<void> {
    this.#last = this.#last.then(async () => {
      if (this.#stopped) return;
      clearTimeout(this.#timer);
      const startedAt = performance.now();
      await this.#task().catch(this.#onError);
      const rest = Math.max(this.#interval - (performance.now() - startedAt), this.#interval / 10);
      if (!this.#stopped) this.#timer = setTimeout(() => void this.run(), rest).unref();
    });
    return this.#last;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    return this.#last;
  }
}
