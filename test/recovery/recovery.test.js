import { readFileSync, renameSync, rmSync, truncateSync } from 'node:fs';
import os from 'node:os';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HOUR, MINUTE } from '../../src/core/clock.ts';
import { Journal, journalPath } from '../../src/store/recovery/journal.ts';
import { RollbackDetector } from '../../src/store/recovery/rollback-detector.ts';
import { SqliteEngine, sqlitePath } from '../../src/store/sqlite.ts';
import { steadyClock } from '../../src/store/steady-clock.ts';
import { scratchFolder } from '../support/servers.js';
import { expectNothingLapsed, expectOperatorTold, startRestartable, steppableClock } from './world.js';
import { check, startWithCopy } from './sqlite.js';

test.each([
  ['deleted', (path) => rmSync(path)],
  ['emptied', (path) => truncateSync(path)],
  ['replaced by an older copy', (path) => renameSync(`${path}.copy`, path)],
])('when state.db was %s, nothing lapses and the operator is told', async (_, lose) => {
  const { gateway: before, path } = await startWithCopy();
  const gateway = await before.restart(async () => {
    lose(path);
    expect(await check(before)).toMatchObject({ rolledBack: true });
  });
  await expectNothingLapsed(gateway);
  await expectOperatorTold(gateway, 'state_lost');
  await expectOperatorTold(gateway, 'controls_lost');
  expect(await check(gateway)).toMatchObject({ rolledBack: false, lastLoss: { at: expect.any(Number) } });
});

test('the journal drops outdated and expired lines, and keeps the rest', async () => {
  const [dataDir, time] = [scratchFolder(), { now: 0 }];
  const open = () => new Journal(dataDir, () => time.now, 10_000);
  const journal = open();
  journal.set('a/kept', 'first');
  journal.set('a/deleted', 1);
  for (; time.now < 30; time.now++) {
    for (let index = 0; index < 500; index++) journal.set(`b/${time.now}/${index}`, index, time.now + 1);
    await journal.sync();
  }
  journal.set('a/deleted', undefined);
  await journal.sync();
  expect(open().values('')).toEqual(['first']);
  expect(readFileSync(journalPath(dataDir), 'utf8').split('\n').length).toBeLessThan(3000);
});

test('the steady clock runs on through a step, and follows one that lasts', () => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'], now: 0 });
  onTestFinished(() => vi.useRealTimers());
  const clock = steadyClock({ warn() {} });
  const after = (ms) => (vi.advanceTimersByTime(ms), clock());
  vi.setSystemTime(26 * HOUR);
  expect([clock(), after(10 * MINUTE)]).toEqual([0, 10 * MINUTE]);
  vi.setSystemTime(HOUR);
  expect([clock(), after(14 * MINUTE), after(MINUTE)]).toEqual([
    10 * MINUTE,
    24 * MINUTE,
    HOUR + 15 * MINUTE,
  ]);
});

test('the steady clock catches up at once after the machine has slept', () => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'], now: 0 });
  const uptime = vi.spyOn(os, 'uptime').mockReturnValue(60);
  onTestFinished(() => (vi.useRealTimers(), uptime.mockRestore()));
  const clock = steadyClock({ warn: () => expect.unreachable() });
  vi.setSystemTime(9 * HOUR);
  uptime.mockReturnValue(60 + (9 * HOUR) / 1000);
  expect(clock()).toBe(9 * HOUR);
});

test('a mark that is set during a step ahead lasts its time by the new clock too', async () => {
  const stepBy = steppableClock();
  const gateway = await startRestartable();
  stepBy(5 * MINUTE);
  const calledAt = Date.now();
  await gateway.alice.call('export_cases');
  const [{ expiresAt }] = await gateway.admin.vera.items('/marks');
  expect(expiresAt).toBeGreaterThanOrEqual(calledAt + 8 * HOUR);
});

test('a store that comes back without its data is noticed, though its first answer is lost', async () => {
  using before = new SqliteEngine(sqlitePath(scratchFolder()), 0);
  using emptied = new SqliteEngine(sqlitePath(scratchFolder()), 0);
  const engine = { run: vi.fn((...batch) => before.run(...batch)) };
  const [journal, reportLoss] = [new Journal(scratchFolder(), Date.now, 10_000), vi.fn()];
  const detector = new RollbackDetector(engine, journal, reportLoss);
  const put = (key) => [{ op: 'put', key, value: 'true' }];
  const write = (key) => detector.run([{ op: 'transact', steps: put(key) }], Date.now());
  await write('mark');
  journal.setRedo('mark', put('mark'));

  engine.run
    .mockImplementation((...batch) => emptied.run(...batch))
    .mockRejectedValueOnce(new Error('down'))
    .mockImplementationOnce((...batch) => (emptied.run(...batch), Promise.reject(new Error('no answer'))));
  await expect(write('budget')).rejects.toThrow('down');
  await expect(write('budget')).rejects.toThrow('no answer');
  expect(await detector.run([{ op: 'get', key: 'mark' }], Date.now())).toEqual(['true']);
  expect(reportLoss).toHaveBeenCalledOnce();
  await journal.sync();
});
