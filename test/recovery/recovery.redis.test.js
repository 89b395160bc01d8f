import { randomUUID } from 'node:crypto';
import { copyFileSync, existsSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { DAY } from '../../src/core/clock.ts';
import { checkStore } from '../../src/store/check.ts';
import { openStore } from '../../src/store/open.ts';
import { storeOptions } from '../../src/store/options.ts';
import { journalPath } from '../../src/store/recovery/journal.ts';
import { SqliteEngine, sqlitePath } from '../../src/store/sqlite.ts';
import { resume, stoppedClock, times } from '../bounds/world.js';
import { PEOPLE } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { atEnd, freePort } from '../support/servers.js';
import { recoverySuite } from './suites.js';
import {
  afterTheCopy,
  beforeTheCopy,
  controlsOf,
  expectNothingLapsed,
  expectOperatorTold,
  leak,
  outcome,
  startRestartable,
} from './world.js';

let redis;
beforeAll(async () => (redis = await startRedis({ appendonly: 'no' })));
afterAll(() => redis.close());

const emptyStore = ({ url } = redis) => ({ redis: url, prefix: `${randomUUID()}:`, timeout: '10s' });
const start = (changes, options) => startRestartable({ store: emptyStore(), ...changes }, options);
const check = ({ config, dataDir }) => checkStore(storeOptions.parse(config.store), dataDir);
const deleteKey =
  (name) =>
  ({ config }) =>
    redis.command('DEL', config.store.prefix + name);
const fromSnapshot = () => redis.kill().then(redis.start);

async function ownRedis(settings) {
  const own = await startRedis(settings);
  atEnd(own.close);
  return own;
}

recoverySuite(start);

async function startWithSnapshot() {
  const gateway = await start();
  await beforeTheCopy(gateway);
  await redis.command('SAVE');
  await afterTheCopy(gateway);
  return gateway;
}

describe.each([
  ['restarts from an older snapshot', fromSnapshot, 'state_lost'],
  ['is flushed', () => redis.command('FLUSHALL'), 'state_lost'],
  ['loses its records', deleteKey('records'), 'state_lost'],
  ['loses its index', deleteKey('order'), 'index_lost'],
  ['loses its index of expiries', deleteKey('expiry'), 'index_lost'],
])('when Redis %s, nothing lapses and the operator is told', (_, lose, reason) => {
  test('under a running gateway', async () => {
    const gateway = await startWithSnapshot();
    await lose(gateway);
    await expectNothingLapsed(gateway);
    await expectOperatorTold(gateway, reason);
    expect(await check(gateway)).toMatchObject({ rolledBack: false, lastLoss: { at: expect.any(Number) } });
  });

  test('while the gateway is stopped', async () => {
    const before = await startWithSnapshot();
    const gateway = await before.restart(async () => {
      await lose(before);
      const { problem, rolledBack } = await check(before);
      expect(rolledBack ?? problem).toSatisfy((seen) => seen === true || /index does not match/.test(seen));
    });
    await expectNothingLapsed(gateway);
    await expectOperatorTold(gateway, reason);
  });
});

test('a replica restores the controls of one that is gone, beside those that a newcomer has set since', async () => {
  const author = await start();
  const { store } = author.config;
  const [witness, shared] = [
    await startRestartable({ store }, { issuer: author.issuer }),
    { issuer: author.issuer },
  ];
  await redis.command('SAVE');
  await author.admin.otto.control('old', { match: { sub: 'bob' }, paused: true });
  await expect.poll(() => outcome(witness.bob, 'list_cases')).toBe('paused');
  await author.close();
  let newcomer;
  await witness.restart(async () => {
    await fromSnapshot();
    newcomer = await startRestartable({ store }, shared);
    await newcomer.admin.otto.control('new', { denyTools: 'update_*' });
  });
  expect(await controlsOf(newcomer)).toEqual(['new', 'old']);
  expect(await outcome(newcomer.bob, 'list_cases')).toBe('paused');
});

test('replicas that change controls and spend at the same time report no loss', async () => {
  const one = await start();
  const pair = [one, await one.replica()];
  await times(40, async (index) => {
    const { admin, alice } = pair[index % 2];
    await alice.call('export_cases');
    await admin.otto.control(`c${index % 3}`, { denyTools: `tool_${index}` });
    if (index % 4 === 0) await admin.otto.lift(`c${index % 3}`);
  });
  expect(await controlsOf(pair[0])).toEqual(await controlsOf(pair[1]));
  expect(pair.flatMap(({ logs }) => logs).filter(({ level }) => level === 'error')).toEqual([]);
});

test('a full Redis is not ready, still takes a stop, and recovers once its runs have expired', async () => {
  const own = await ownRedis({ appendonly: 'no' });
  const time = stoppedClock();
  const gateway = await start({ store: emptyStore(own) }, time);
  const readiness = async () => (await (await fetch(`${gateway.opsUrl}/readyz`)).json()).checks.storeSpace;
  const used = async () => Number(/used_memory:(\d+)/.exec(await own.command('INFO', 'memory'))[1]);
  for (let round = 0; round < 20; round++) await times(30, () => gateway.bob.inSession());
  const [run] = await gateway.admin.vera.items('/runs');
  await own.command('CONFIG', 'SET', 'maxmemory', String((await used()) - 400_000));

  await expect.poll(readiness).toBe(false);
  expect((await check(gateway)).problem).toContain('maxmemory');
  expect(await outcome(gateway.alice, 'export_cases')).toBe('store_unavailable');
  expect((await gateway.admin.otto.stop(run)).status).toBe(200);
  expect(await outcome(gateway.bob, 'list_cases')).toBe('stopped');
  expect(gateway.upstream.calls).toEqual([]);

  time.now += 8 * DAY;
  await expect.poll(readiness).toBe(true);
  const alice = await gateway.as({ ...PEOPLE.alice, exp: time.now / 1000 + 600 });
  await expect.poll(() => outcome(alice, 'export_cases')).toBe('ran');
  expect(gateway.records('store')).toEqual([]);
});

test('a Redis that the history of the console has filled makes room by itself', async () => {
  const own = await ownRedis({ appendonly: 'no' });
  const { config, dataDir, alice } = await start({ store: emptyStore(own) });
  const store = await openStore(storeOptions.parse(config.store), { dataDir, clock: Date.now });
  atEnd(() => store.close());
  const value = JSON.stringify('x'.repeat(2 ** 15));
  await store.transact(
    Array.from({ length: 150 }, (_, at) => ({ op: 'put', key: `decisions/refused/${at}`, value })),
  );
  await own.command('CONFIG', 'SET', 'maxmemory', '5mb');
  await expect.poll(() => store.count('decisions/refused/')).toBeLessThan(150);
  await expect.poll(() => outcome(alice, 'export_cases')).toBe('ran');
});

describe('store.redis, added on the same dataDir', () => {
  const guards = [{ budgets: [{ calls: 3, per: 'session', tools: 'list_secrets' }] }];

  test('gets the controls, marks, approvals and budgets, once', async () => {
    const before = await startRestartable({ guards });
    await beforeTheCopy(before);
    await afterTheCopy(before);
    const session = await before.alice.inSession();
    await session.call('list_secrets');
    const [path, store] = [sqlitePath(before.dataDir), emptyStore()];
    const first = await before.restart(undefined, { store });
    expect([existsSync(path), first.records('store')]).toMatchObject([false, [{ reason: 'carried_over' }]]);

    // As if the start had been killed after the copy and before the rename.
    const gateway = await first.restart(() => copyFileSync(`${path}.old`, path));
    const spend = () => outcome(resume(gateway.alice, session), 'list_secrets');
    expect([await spend(), await spend(), await spend()]).toEqual(['ran', 'ran', 'budget_exhausted']);
    await expectNothingLapsed(gateway);
    expect(gateway.logs.filter(({ level }) => level === 'error')).toEqual([]);
  });

  test('does not start without the state while Redis is down', async () => {
    const own = await ownRedis();
    const before = await startRestartable();
    await before.alice.call('export_cases');
    const store = emptyStore(own);
    await expect(before.restart(own.kill, { store })).rejects.toThrow('could not be carried over');
    expect(await leak(await before.restart(own.start, { store }))).toBe('flow_denied');
  });

  test('gets the state of 0.1.0 though a new replica has reached the empty Redis first', async () => {
    const [before, newcomer] = [await startRestartable(), await start()];
    await before.admin.otto.control('pause', { paused: true });
    await newcomer.alice.call('export_cases');
    const { store } = newcomer.config;
    const gateway = await before.restart(() => rmSync(journalPath(before.dataDir)), { store });
    expect([await controlsOf(gateway), await controlsOf(newcomer)]).toEqual([['pause'], ['pause']]);
  });

  test('gets the state of 0.1.0 at the second start, when the first was cut short', async () => {
    const before = await startRestartable();
    await before.admin.otto.control('pause', { paused: true });
    const store = emptyStore();
    const cutShort = vi.spyOn(SqliteEngine.prototype, 'export').mockImplementationOnce(function* () {
      yield [{ key: 'budget/first', value: '1' }];
      throw new Error('cut short');
    });
    atEnd(() => cutShort.mockRestore());
    await expect(before.restart(() => rmSync(journalPath(before.dataDir)), { store })).rejects.toThrow(
      'cut short',
    );
    expect(await controlsOf(await before.restart(undefined, { store }))).toEqual(['pause']);
  });

  test('leaves out a database that 0.1.0 left behind when it moved to a Redis that is in use', async () => {
    const [before, store] = [await startRestartable(), emptyStore()];
    const used = await openStore(storeOptions.parse(store), { clock: Date.now });
    await used
      .transact([{ op: 'put', key: 'controls-version', value: '"of 0.1.0"' }])
      .finally(() => used.close());
    await before.admin.otto.control('long-lifted', { paused: true });
    const gateway = await before.restart(() => rmSync(journalPath(before.dataDir)), { store });
    expect(await controlsOf(gateway)).toEqual([]);
    expect(gateway.logs).toContainEqual(
      expect.objectContaining({ level: 'warn', kept: `${sqlitePath(before.dataDir)}.old` }),
    );
  });
});

test('Redis Cluster behind one address works with the prefix that its message gives', async () => {
  const cluster = await ownRedis({ 'cluster-enabled': 'yes', 'cluster-port': String(await freePort()) });
  await cluster.command('CLUSTER', 'ADDSLOTSRANGE', '0', '16383');
  await expect.poll(() => cluster.command('CLUSTER', 'INFO')).toContain('cluster_state:ok');
  const plain = await start({ store: { redis: cluster.url } });
  const advice = expect.stringContaining('set store.prefix to "{gatehouse}:"');
  expect(plain.logs).toContainEqual(expect.objectContaining({ error: advice }));
  expect(await check(plain)).toMatchObject({ problem: advice });

  const gateway = await start({ store: { redis: cluster.url, prefix: '{gatehouse}:' } });
  await gateway.alice.call('export_cases');
  expect(await leak(gateway)).toBe('flow_denied');
});
