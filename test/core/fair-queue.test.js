import { expect, onTestFinished, test, vi } from 'vitest';
import { FairQueue, WorkAccount } from '../../src/core/async/fair-queue.ts';

test('callers take turns on the thread, however many jobs one of them has', async () => {
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const [queue, heavy, light, turns] = [new FairQueue(), new WorkAccount(), new WorkAccount(), []];
  function* work(caller, milliseconds) {
    for (let step = 0; step < milliseconds; step++) {
      turns.push(caller);
      now++;
      yield;
    }
  }
  const run = (account, ...job) => queue.run(account, work(...job), () => {});
  const jobs = Array.from({ length: 10 }, () => run(heavy, 'heavy', 20));
  await run(light, 'light', 3);
  // A turn gives one slice to a caller's jobs that have begun, and one to those that have not.
  expect(turns.join(' ')).toMatch(/^((heavy ){1,2}light ){3}(heavy ?){0,2}$/);
  await Promise.all(jobs);
  expect(turns).toHaveLength(203);
});
