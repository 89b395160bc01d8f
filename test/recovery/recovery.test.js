import {
  closeSync,
  copyFileSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  writeSync,
} from 'node:fs';
import os from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HOUR, MINUTE } from '../../src/core/clock.ts';
import { checkStore } from '../../src/store/check.ts';
import { storeOptions } from '../../src/store/options.ts';
import { Journal, journalPath } from '../../src/store/recovery/journal.ts';
import { sqlitePath } from '../../src/store/sqlite.ts';
import { steadyClock } from '../../src/store/steady-clock.ts';
import { scratchFolder } from '../support/servers.js';
import { recoverySuite } from './suites.js';
import {
  afterTheCopy,
  beforeTheCopy,
  expectNothingLapsed,
  expectOperatorTold,
  outcome,
  startRestartable,
} from './world.js';

recoverySuite(startRestartable);

const check = ({ dataDir }) => checkStore(storeOptions.parse({}), dataDir);

async function startWithCopy() {
  const first = await startRestartable();
  const path = sqlitePath(first.dataDir);
  await beforeTheCopy(first);
  const gateway = await first.restart(() => copyFileSync(path, `${path}.copy`));
  await afterTheCopy(gateway);
  return { gateway, path };
}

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

test('doctor fails on a store that has gone back, and warns once it is restored', async () => {
  const { gateway: before, path } = await startWithCopy();
  const gateway = await before.restart(async () => {
    rmSync(path);
    expect((await before.cli('doctor')).stdout).toMatch(/FAIL +state/);
  });
  expect((await gateway.cli('doctor')).stdout).toMatch(/WARN +state/);
});

test('when state.db is deleted under a running gateway, it takes no more changes until a restart', async () => {
  const { gateway, path } = await startWithCopy();
  rmSync(path);
  await expect.poll(() => outcome(gateway.alice, 'export_cases')).toBe('store_unavailable');
  expect(await outcome(gateway.bob, 'list_cases')).toBe('paused');
  expect((await gateway.admin.otto.control('late', { paused: true })).status).toBe(503);
  expect(gateway.logs).toContainEqual(
    expect.objectContaining({ error: expect.stringContaining(`${path} was deleted`) }),
  );
  await expectNothingLapsed(await gateway.restart());
});

test.each([
  ['a damaged page', 4096],
  ['a damaged header', 0],
])('state.db with %s stops the start with its path and a remedy that works', async (_, offset) => {
  const { gateway, path } = await startWithCopy();
  const damage = () => {
    const file = openSync(path, 'r+');
    writeSync(file, Buffer.alloc(4096, 'x'), 0, 4096, offset);
    closeSync(file);
  };
  const remedy = new RegExp(`${RegExp.escape(path)} is damaged .* or delete it`);
  await expect(gateway.restart(damage)).rejects.toThrow(remedy);
  expect((await check(gateway)).problem).toMatch(remedy);
  await expectNothingLapsed(await gateway.restart(() => rmSync(path)));
});

test('a generated secret that is lost stops the start while a trail exists', async () => {
  const gateway = await startRestartable({ secret: undefined });
  await gateway.alice.call('list_cases');
  const inDataDir = (name) => join(gateway.dataDir, name);
  await expect(gateway.restart(() => rmSync(inDataDir('secret')))).rejects.toThrow(
    `${inDataDir('secret')} is missing`,
  );
  const fresh = await gateway.restart(() => {
    for (const name of ['audit', 'audit-head.json']) rmSync(inDataDir(name), { recursive: true });
  });
  expect(await outcome(fresh.alice, 'list_cases')).toBe('ran');
  expect(await fresh.cli('audit', 'verify')).toMatchObject({ code: 0 });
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
  const gateway = await startRestartable();
  const { now } = Date;
  const stepped = vi.spyOn(Date, 'now').mockImplementation(() => now() + 5 * MINUTE);
  onTestFinished(() => stepped.mockRestore());
  const calledAt = Date.now();
  await gateway.alice.call('export_cases');
  const [{ expiresAt }] = await gateway.admin.vera.items('/marks');
  expect(Date.parse(expiresAt)).toBeGreaterThanOrEqual(calledAt + 8 * HOUR);
});
