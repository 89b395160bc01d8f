import { runAtOnce, runInSlices } from './slices.ts';
import type { Steps } from './slices.ts';

/** Work on fewer bytes than this is over within a slice anyway. */
const SMALL = 256 * 1024;

/** Runs work in the order in which it is added: small work at once, and large work in slices. */
export class Sequence {
  /** Resolves once all that was added has run. Absent while nothing waits. */
  backlog: Promise<void> | undefined;
  readonly #onFault: (error: unknown) => void;

  constructor(onFault: (error: unknown) => void) {
    this.#onFault = onFault;
  }

  add(bytes: number, steps: Steps<void>): void {
    if (this.backlog || bytes > SMALL) {
      const done = Promise.resolve(this.backlog).then(() => runInSlices(steps));
      const backlog = done.catch(this.#onFault).then(() => {
        if (this.backlog === backlog) this.backlog = undefined;
      });
      this.backlog = backlog;
      return;
    }
    try {
      runAtOnce(steps);
    } catch (error) {
      this.#onFault(error);
    }
  }

  /** Calls `action` once all that was added before has run. */
  after(action: () => void): void {
    if (this.backlog) this.add(0, once(action));
    else action();
  }
}

function* once(action: () => void): Steps<void> {
  yield action();
}
