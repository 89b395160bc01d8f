import { expect, onTestFinished, vi } from 'vitest';
import { aliceThrough, outcomeOf, startBounded } from '../bounds/world.js';
import { runCli, writeConfig } from '../support/cli.js';

export const SECRET = 'one secret for all the replicas of a test';

/** A gateway that answers held calls at once. `restart` closes it, runs `meanwhile`, and opens its dataDir again. */
export async function startRestartable(changes = {}, options = {}) {
  const gateway = await startBounded({ secret: SECRET, approvals: { wait: '0s' }, ...changes }, options);
  const { issuer, upstream, mail, dataDir } = gateway;
  return Object.assign(gateway, {
    async restart(meanwhile, more) {
      await gateway.close();
      await meanwhile?.();
      return startRestartable({ ...changes, ...more }, { ...options, issuer, upstream, mail, dataDir });
    },
    cli: (...args) => runCli([...args, '--config', writeConfig(gateway.config)]),
  });
}

/** Call it before the gateway starts. It gives a function that sets how far the system clock is off. */
export function steppableClock() {
  const { now } = Date;
  let offset = 0;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + offset);
  onTestFinished(() => spy.mockRestore());
  return (ms) => (offset = ms);
}

export const outcome = async (caller, ...call) => outcomeOf(await caller.call(...call));
export const leak = async (gateway) =>
  outcome(await aliceThrough(gateway, 'agent', '/mail/mcp'), 'post_public');
export const controlsOf = async (gateway) =>
  (await gateway.admin.vera.items('/controls')).map(({ name }) => name).sort();

/** What the store holds when its copy is taken: a control that is then lifted, and an approval that is then used. */
export async function beforeTheCopy({ admin, alice }) {
  await admin.otto.control('lifted', { denyTools: 'list_*' });
  await admin.otto.control('replaced', { denyTools: 'list_secrets' });
  await alice.call('delete_case');
  await admin.lena.approve(await admin.lena.held());
}

export async function afterTheCopy(gateway) {
  const { admin, alice } = gateway;
  await admin.otto.lift('lifted');
  await admin.otto.control('replaced', { denyTools: 'update_case' });
  await admin.otto.control('pause', { match: { sub: 'bob' }, paused: true });
  await gateway.root.inSession();
  await admin.otto.stop((await admin.vera.items('/runs')).find(({ principal }) => principal.sub === 'root'));
  expect([await outcome(alice, 'delete_case'), await outcome(alice, 'export_cases')]).toEqual(['ran', 'ran']);
}

/** From the first moment, each call either meets what `afterTheCopy` did or is refused for the store. */
export async function expectNothingLapsed(gateway) {
  const forwarded = () => gateway.upstream.calls.length + gateway.mail.calls.length;
  const before = forwarded();
  const attempts = () =>
    Promise.all([
      outcome(gateway.bob, 'list_cases'),
      outcome(gateway.root, 'list_cases'),
      outcome(gateway.alice, 'update_case'),
      outcome(gateway.alice, 'delete_case'),
      leak(gateway),
    ]);
  await expect
    .poll(attempts)
    .toEqual(['paused', 'stopped', 'tool_denied', 'approval_pending', 'flow_denied']);
  expect(forwarded()).toBe(before);
  expect(await controlsOf(gateway)).toEqual(['pause', 'replaced', expect.stringMatching(/^stop-/)]);
  expect(await outcome(gateway.alice, 'list_cases')).toBe('ran');

  expect((await gateway.admin.otto.control('new', { paused: true })).status).toBe(200);
  expect(await outcome(gateway.alice, 'list_cases')).toBe('paused');
}

export async function expectOperatorTold(gateway, reason) {
  expect(gateway.logs).toContainEqual(
    expect.objectContaining({ level: 'error', msg: 'the store has lost data', reason }),
  );
  expect(await gateway.metrics()).toMatch(/^gatehouse_store_losses_total [1-9]/m);
  await expect.poll(() => gateway.records('store').map((record) => record.reason)).toContain(reason);
}
