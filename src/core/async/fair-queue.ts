import type { Steps } from './slices.ts';

/** How long one caller's work may keep the thread before the event loop turns. A call takes about a dozen turns. */
const SLICE_MS = 1;
/** For what a request does after a job, outside the queue. It keeps a thousand short jobs from ending in one turn. */
const SEQUEL_MS = 0.03;
const LONG_STEP_MS = 8;
const MAX_REST_MS = 20;

export interface Job {
  readonly steps: Steps<unknown>;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** One caller's use of the thread. */
export class WorkAccount {
  /** Milliseconds since its last turn in the queue. */
  spent = 0;
  /** Most work is short, so a job that has not begun goes ahead of those that have. */
  readonly fresh = new Set<Job>();
  readonly begun = new Set<Job>();
}

/**
 * Shares the one thread among callers. Work runs at once while its caller has spent less than a slice. The rest
 * waits, and each turn of the event loop gives one slice to one caller, however many jobs that caller has.
 */
export class FairQueue {
  readonly #waiting = new Set<WorkAccount>();
  #planned = false;
  #restUntil = 0;

  /** Gives a promise only for work that must wait, and then tells `onQueued` of its job. */
  run<Result>(
    account: WorkAccount,
    steps: Steps<Result>,
    onQueued: (job: Job) => void,
  ): Result | Promise<Result> {
    const mayBegin = account.spent < SLICE_MS;
    const step = mayBegin ? this.#advance(account, steps) : undefined;
    if (step?.done) return step.value;
    return new Promise((resolve, reject) => {
      const job = { steps, resolve: resolve as Job['resolve'], reject };
      (mayBegin ? account.begun : account.fresh).add(job);
      this.#waiting.add(account);
      onQueued(job);
      this.#plan();
    });
  }

  /** For work that is done outside the queue, by its estimated cost. Gives a promise if the caller must now wait. */
  charge(account: WorkAccount, milliseconds: number): Promise<void> | undefined {
    return this.run<undefined>(account, spend(account, milliseconds), () => {});
  }

  /** Drops a job, which then resolves to `result`. */
  cancel(account: WorkAccount, job: Job, result: unknown): void {
    if (account.fresh.delete(job) || account.begun.delete(job)) job.resolve(result);
  }

  #plan(): void {
    if (this.#planned || this.#waiting.size === 0) return;
    this.#planned = true;
    const rest = this.#restUntil - performance.now();
    if (rest > 0) setTimeout(() => this.#turn(), rest);
    else setImmediate(() => this.#turn());
  }

  #turn(): void {
    this.#planned = false;
    const [account] = this.#waiting;
    if (!account || performance.now() < this.#restUntil) return this.#plan();
    const restUntil = this.#restUntil;
    this.#waiting.delete(account);
    for (const jobs of [account.begun, account.fresh]) {
      if (this.#restUntil === restUntil) account.spent = 0;
      for (const job of jobs) {
        if (account.spent >= SLICE_MS) break;
        try {
          const step = this.#advance(account, job.steps);
          if (step.done || jobs === account.fresh) jobs.delete(job);
          if (step.done) {
            account.spent += SEQUEL_MS;
            job.resolve(step.value);
          } else account.begun.add(job);
        } catch (error) {
          jobs.delete(job);
          job.reject(error);
        }
      }
    }
    if (account.fresh.size + account.begun.size > 0) this.#waiting.add(account);
    this.#plan();
  }

  /** Takes steps until the work is done or the account's slice is spent. */
  #advance<Result>(account: WorkAccount, steps: Steps<Result>): IteratorResult<void, Result> {
    for (let before = performance.now(); ;) {
      const step = steps.next();
      const now = performance.now();
      account.spent += now - before;
      // A step that cannot be split may overrun its slice. The queue then rests, so that others catch up.
      if (now - before > LONG_STEP_MS) this.#restUntil = now + Math.min(now - before, MAX_REST_MS);
      if (step.done || account.spent >= SLICE_MS) return step;
      before = now;
    }
  }
}

// oxlint-disable-next-line require-yield -- It is a job of one step.
function* spend(account: WorkAccount, milliseconds: number): Steps<undefined> {
  account.spent += milliseconds;
}
