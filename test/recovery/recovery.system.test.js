import { closeSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { recoverySuite } from './suites.js';
import { expectNothingLapsed, outcome, startRestartable } from './world.js';
import { check, startWithCopy } from './sqlite.js';

recoverySuite(startRestartable);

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
