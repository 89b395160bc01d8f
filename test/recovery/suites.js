import { appendFileSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { HOUR, MINUTE } from '../../src/core/clock.ts';
import { BatchingStore } from '../../src/store/batching-store.ts';
import { openStore } from '../../src/store/open.ts';
import { storeOptions } from '../../src/store/options.ts';
import { Journal, journalPath } from '../../src/store/recovery/journal.ts';
import { aliceThrough, times } from '../bounds/world.js';
import { controlsOf, leak, outcome, steppableClock } from './world.js';

async function countRecords({ config, dataDir }) {
  const store = await openStore(storeOptions.parse(config.store), { dataDir, clock: Date.now });
  return store.count('').finally(() => store.close());
}

/** What holds on either store. `start` is `startRestartable` on an empty one. */
export function recoverySuite(start) {
  describe('a stop, a mark and the use of an approval', () => {
    test('wait for the journal to reach the disk, while other calls do not', async () => {
      const gateway = await start();
      const { alice, bob, admin, upstream, dataDir } = gateway;
      await alice.call('delete_case');
      await admin.lena.approve(await admin.lena.held());
      await gateway.root.inSession();
      const [run] = await admin.vera.items('/runs');

      const disk = Promise.withResolvers();
      const { sync } = Journal.prototype;
      const slow = vi.spyOn(Journal.prototype, 'sync').mockImplementation(function () {
        return disk.promise.then(() => sync.call(this));
      });
      onTestFinished(() => slow.mockRestore());
      let answered = 0;
      const waiting = [admin.otto.stop(run), bob.call('export_cases'), alice.call('delete_case')];
      for (const answer of waiting) void answer.then(() => answered++);
      await expect.poll(() => slow.mock.calls.length).toBeGreaterThanOrEqual(3);
      expect(await outcome(bob, 'list_cases')).toBe('ran');
      expect([answered, upstream.calls.length]).toEqual([0, 1]);

      disk.resolve();
      expect((await Promise.all(waiting)).map(({ status }) => status)).toEqual([200, 200, 200]);
      const journal = readFileSync(journalPath(dataDir), 'utf8');
      for (const trace of ['"stopped":true', 'mark/', '\\"state\\":\\"used\\"'])
        expect(journal).toContain(trace);
    });

    test('are refused while the journal cannot be written, and the approval is kept', async () => {
      const { alice, admin, upstream, dataDir } = await start();
      await admin.otto.control('first', { denyTools: 'list_secrets' });
      await alice.call('delete_case');
      await admin.lena.approve(await admin.lena.held());
      mkdirSync(`${journalPath(dataDir)}.new`);
      rmSync(journalPath(dataDir));
      for (const tool of ['export_cases', 'delete_case'])
        expect(await outcome(alice, tool)).toBe('store_unavailable');
      expect((await admin.otto.lift('first')).status).toBe(503);
      expect(upstream.calls).toEqual([]);
      rmSync(`${journalPath(dataDir)}.new`, { recursive: true });
      expect(await outcome(alice, 'delete_case')).toBe('ran');
    });
  });

  test('a restart, and a journal with a torn last line, are no loss', async () => {
    const first = await start();
    await first.admin.otto.control('pause', { match: { sub: 'bob' }, paused: true });
    await first.alice.call('export_cases');
    const gateway = await first.restart(() =>
      appendFileSync(journalPath(first.dataDir), '["checkpoint",{"seq'),
    );
    expect([await outcome(gateway.bob, 'list_cases'), await leak(gateway)]).toEqual([
      'paused',
      'flow_denied',
    ]);
    expect(gateway.records('store')).toEqual([]);
  });

  test('an agent that loops on initialize has a bounded number of records, and ends only its own sessions', async () => {
    const guards = [{ budgets: [{ calls: 1, per: 'session' }] }];
    const gateway = await start({ runs: { maxPerPrincipal: 10 }, guards });
    const [other, bob] = [await gateway.alice.inSession(), await gateway.bob.inSession()];
    const looping = await aliceThrough(gateway, 'looping');
    const first = await looping.inSession();
    expect(await outcome(first, 'list_cases')).toBe('ran');
    for (let round = 0; round < 10; round++)
      await times(8, async () => (await looping.inSession()).call('list_cases'));

    await expect
      .poll(async () => (await gateway.admin.vera.items('/runs?limit=200')).length)
      .toBeLessThanOrEqual(11);
    // A run has at most seven records: its own, three in indexes, a budget's and two of its calls.
    await expect.poll(() => countRecords(gateway)).toBeLessThan(11 * 7 + 20);
    expect([await outcome(other, 'list_cases'), await outcome(bob, 'list_cases')]).toEqual(['ran', 'ran']);
    const forwarded = gateway.upstream.calls.length;
    expect((await first.call('list_cases')).status).toBe(404);
    expect(gateway.upstream.calls).toHaveLength(forwarded);
    expect(gateway.records('run.closed')[0]).toMatchObject({ reason: 'evicted', client: 'looping' });

    const later = await gateway.restart();
    const resumed = (await aliceThrough(later, 'looping')).with({ 'mcp-session-id': first.session });
    expect((await resumed.call('list_cases')).status).toBe(404);
  });

  test.each([
    ['6 minutes ahead', 6 * MINUTE],
    ['an hour back', -HOUR],
    ['26 hours ahead', 26 * HOUR],
  ])('a clock that briefly steps %s erases no mark, budget, approval or run', async (_, step) => {
    const stepBy = steppableClock();
    const guards = [{ budgets: [{ calls: 1, per: 'session', tools: 'update_*' }] }];
    const gateway = await start({ guards, approvals: { wait: '0s', timeout: '5m' } });
    for (const tool of ['export_cases', 'update_case', 'delete_case']) await gateway.alice.call(tool);

    stepBy(step);
    const pruning = vi.spyOn(BatchingStore.prototype, 'prune');
    onTestFinished(() => pruning.mockRestore());
    await expect.poll(() => pruning.mock.settledResults[0]?.type).toBe('fulfilled');
    expect(gateway.logs).toContainEqual(expect.objectContaining({ level: 'warn', seconds: step / 1000 }));
    stepBy(0);

    expect([await leak(gateway), await outcome(gateway.alice, 'update_case')]).toEqual([
      'flow_denied',
      'budget_exhausted',
    ]);
    expect(await gateway.admin.lena.items('/approvals')).toHaveLength(1);
    expect(gateway.records('run.closed')).toEqual([]);
  });

  describe('gatehouse controls', () => {
    test('lists and deletes beside a running gateway, which audits it', async () => {
      const gateway = await start();
      await gateway.admin.otto.control('everyone', { paused: true });
      const [listed, mistyped] = await Promise.all([
        gateway.cli('controls', 'list'),
        gateway.cli('controls', 'delete', 'evryone'),
      ]);
      expect(listed.stdout).toMatch(
        /^everyone\n {2}\{"paused":true\}\n {2}set by otto@acme.test at .*\n1 control in force/,
      );
      expect(mistyped).toMatchObject({ code: 1, stderr: expect.stringContaining('everyone') });

      expect(await gateway.cli('controls', 'delete', ' everyone ')).toMatchObject({ code: 0 });
      await expect.poll(() => outcome(gateway.alice, 'list_cases')).toBe('ran');
      expect(gateway.records('admin', 'store').slice(1)).toMatchObject([
        { action: 'control.delete', target: 'everyone', issuer: 'gatehouse:cli' },
      ]);
    });

    test('deletes with no gateway running, in the same chain, and the next start does not restore it', async () => {
      const first = await start();
      await first.admin.otto.control('everyone', { paused: true });
      const gateway = await first.restart(async () => {
        expect((await first.cli('controls', 'delete', 'everyone')).stdout).toContain(
          'The audit trail has the record',
        );
        expect(first.records().at(-1)).toMatchObject({ action: 'control.delete', target: 'everyone' });
      });
      expect([await controlsOf(gateway), await outcome(gateway.alice, 'list_cases')]).toEqual([[], 'ran']);
      expect(gateway.records('admin', 'store')).toHaveLength(2);
      expect(JSON.parse((await gateway.cli('audit', 'verify', '--json')).stdout)).toMatchObject({
        ok: true,
        chains: [{}],
      });
    });
  });
}
