import { setTimeout as sleep } from 'node:timers/promises';

/** Work that yields wherever it may be interrupted, and returns its result. */
export type Steps<Result> = Generator<void, Result, void>;

const SLICE_MS = 5;

export function runAtOnce<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Runs background work in short slices. A request takes several turns of the event loop, so each pause is a timer. */
export async function runInSlices<Result>(steps: Steps<Result>): Promise<Result> {
  for (let pauseAt = performance.now() + SLICE_MS; ;) {
    const step = steps.next();
    if (step.done) return step.value;
    if (performance.now() < pauseAt) continue;
    // After a step that overran, the pause is longer, so that no request meets two such steps.
    await sleep(1 + performance.now() - pauseAt);
    pauseAt = performance.now() + SLICE_MS;
  }
}
