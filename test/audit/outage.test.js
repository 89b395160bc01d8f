import { afterEach, expect, test, vi } from 'vitest';
import { auditOptions } from '../../src/audit/options.ts';
import { PolicyArchive } from '../../src/audit/policy-archive.ts';
import { newChain } from '../../src/audit/sink.ts';
import { AuditTrail } from '../../src/audit/trail.ts';
import { MAX_BACKLOG, STALL_MS } from '../../src/audit/write-queue.ts';
import { Keyring } from '../../src/core/keyring.ts';
import { scratchFolder } from '../support/servers.js';

const attempt = (callId) => ({ event: 'attempt', callId, upstream: 'cases', kind: 'tool' });
const fail = () => Promise.reject(new Error('ENOSPC'));
afterEach(() => vi.useRealTimers());

/** A trail on a disk whose next writes wait for `disk.before()`. */
function start() {
  const disk = { before: () => {}, records: [], offered: 0, dropped: 0 };
  const sink = {
    start: { link: newChain(), open: [] },
    async write(text) {
      const lines = text.split('\n').slice(0, -1);
      disk.offered = Math.max(disk.offered, lines.length);
      disk.writes++;
      await disk.before();
      for (const line of lines) disk.records.push(JSON.parse(line));
    },
    async close() {},
  };
  const trail = new AuditTrail(sink, new PolicyArchive(scratchFolder()), {
    keyring: new Keyring(['a secret for the tests of the audit trail']),
    clock: Date.now,
    log: { error() {}, info() {} },
    meter: { auditFailure() {}, auditDropped: () => disk.dropped++ },
  });
  return { disk, trail };
}

test('on a full disk the backlog is bounded, a refusal writes nothing, and no outcome is lost', async () => {
  const { disk, trail } = start();
  await trail.require(attempt('started'));
  disk.before = fail;
  await expect(trail.require(attempt('first'))).rejects.toThrow('ENOSPC');
  disk.writes = 0;
  for (let run = 0; run < MAX_BACKLOG + 9; run++) await trail.append({ event: 'run.opened' });
  for (let call = 0; call < 100; call++)
    await expect(trail.require(attempt('later'))).rejects.toThrow('ENOSPC');
  void trail.conclude(attempt('started'), { event: 'success' });
  expect(disk).toMatchObject({ writes: 0, dropped: 10 });

  disk.before = () => {};
  await trail.close();
  expect(disk.offered).toBe(1000);
  expect(disk.records.every(({ seq }, index) => seq === index + 1)).toBe(true);
  expect(disk.records.filter(({ event }) => event !== 'run.opened')).toMatchObject([
    { event: 'attempt', callId: 'started' },
    { event: 'outage', reason: 'write_failed', detail: 'ENOSPC' },
    { event: 'success', callId: 'started' },
    { event: 'outage', reason: 'records_dropped', count: 10 },
  ]);
});

test('a trail whose only failed record was required becomes healthy by itself', async () => {
  const { disk, trail } = start();
  disk.before = fail;
  await expect(trail.require({ event: 'admin' })).rejects.toThrow('ENOSPC');
  disk.before = () => {};
  await expect.poll(() => trail.healthy).toBe(true);
  await trail.close();
});

test('what was refused during a stall is recorded as not done if its write ends after all', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const { disk, trail } = start();
  const [began, ends] = [Promise.withResolvers(), Promise.withResolvers()];
  disk.before = () => (began.resolve(), ends.promise);
  const writing = [
    trail.require(attempt('a')),
    trail.append({ event: 'drift' }),
    trail.require({ event: 'admin' }),
  ];
  await began.promise;
  const waiting = Promise.allSettled([
    ...writing,
    trail.require(attempt('b')),
    trail.append({ event: 'denied' }),
  ]);
  vi.advanceTimersByTime(STALL_MS);
  expect((await waiting).map(({ status }) => status[0]).join('')).toBe('rfrrf');
  expect(trail.healthy).toBe(false);

  ends.resolve();
  await expect.poll(() => trail.healthy).toBe(true);
  await trail.close();
  expect(disk.records.map(({ event, callId, reason }) => [event, callId, reason].join(' ').trim())).toEqual([
    'attempt a',
    'drift',
    'admin',
    'denied',
    'outage  write_failed',
    'failure a audit_unavailable',
    'admin  audit_unavailable',
  ]);
});

test("a second approver's late record does not stand in for the outcome of a call that is interrupted", async () => {
  const [dataDir, options] = [scratchFolder(), auditOptions.parse({})];
  const keyring = new Keyring(['a secret for the tests of the audit trail']);
  const written = [];
  const services = { keyring, clock: Date.now, onAudit: (record) => written.push(record) };
  const trail = await AuditTrail.open(dataDir, options, services);
  await trail.require(attempt('held'));
  await trail.append({
    event: 'admin',
    action: 'approval.approve',
    callId: 'held',
    reason: 'already_decided',
  });
  await trail.close();
  await (await AuditTrail.open(dataDir, options, services)).close();
  expect(written.slice(2)).toMatchObject([{ event: 'failure', callId: 'held', reason: 'interrupted' }]);
});
