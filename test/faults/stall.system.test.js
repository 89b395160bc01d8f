import { once } from 'node:events';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { outputOf } from '../deploy/programs.js';
import { reasonOf } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { scratchFolder } from '../support/servers.js';
import { readiness } from './load.js';

async function expectRefusals(gateway) {
  const { alice, upstream, running, metrics } = gateway;
  const forwarded = upstream.calls.length;
  expect(reasonOf(await alice.call('list_cases'))).toBe('audit_unavailable');
  expect(upstream.calls).toHaveLength(forwarded);
  expect(await readiness(gateway)).toBe(503);
  expect(await metrics()).toContain('gatehouse_audit_healthy 0');
  await running.until(/nothing reads stdout.*the audit trail cannot be written/);
}

async function expectEndOnSigterm({ running }) {
  running.child.kill('SIGTERM');
  await once(running.child, 'exit');
  running.child.stdout.resume();
  expect((await running.exited).stderr).toMatch(/\d+ audit records were lost/);
}

/** Fills the pipe with records, until a call is refused. */
async function serveUnread() {
  const gateway = await serveGateway({ audit: { sink: 'stdout', arguments: 'full' } });
  gateway.running.child.stdout.pause();
  const text = 'x'.repeat(200_000);
  await expect
    .poll(async () => (await gateway.alice.call('list_cases', { text })).status, { timeout: 20_000 })
    .toBe(503);
  return gateway;
}

test('a sync that never returns refuses calls, and does not hold up the shutdown', async () => {
  const fifo = join(scratchFolder(), 'fifo');
  const nodeFlags = ['--import', new URL('hanging-sync.js', import.meta.url).href];
  const gateway = await serveGateway({}, { nodeFlags, env: { HANG_ON: fifo } });
  await outputOf('mkfifo', [fifo]);
  await expectRefusals(gateway);
  await expectEndOnSigterm(gateway);
});

test('a stdout that nobody reads refuses calls, and does not hold up the shutdown', async () => {
  const gateway = await serveUnread();
  await expectRefusals(gateway);
  await expectEndOnSigterm(gateway);
});

test('a reader of stdout that comes back gets an outcome for every attempt', async () => {
  const { running, alice } = await serveUnread();
  running.child.stdout.resume();
  await expect.poll(async () => (await alice.call('list_cases')).status).toBe(200);
  const { code, stdout } = await running.stop();
  const records = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const idsOf = (...events) =>
    records.filter(({ event }) => events.includes(event)).map(({ callId }) => callId);
  expect(idsOf('success', 'failure').sort()).toEqual(idsOf('attempt').sort());
  expect([code, idsOf('failure').length]).toEqual([0, 1]);
});
