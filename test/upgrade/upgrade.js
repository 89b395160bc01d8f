import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createGatehouse } from '../../src/app.ts';
import { outcomeOf, resume } from '../bounds/world.js';
import { tool } from '../pins/catalogue.js';
import { runCli } from '../support/cli.js';
import { PEOPLE } from '../support/gateway.js';
import { atEnd } from '../support/servers.js';
import { createDeployment, unpack } from './deployment.js';

/** `record.js` says what the release had done when it was killed. `redis` is `{ url, restore(commands) }`. */
export function upgradeSuite(store, redis) {
  async function upgrade() {
    const time = { now: 0 };
    const clock = () => time.now;
    const { folder, file, connect } = await createDeployment({ redis: redis?.url, clock });
    unpack(join(import.meta.dirname, '0.1.0', store), folder);
    const recorded = (name) => JSON.parse(readFileSync(join(folder, name), 'utf8'));
    const client = recorded('client.json');
    time.now = client.killedAt + 1000;
    await redis?.restore(recorded('redis.json'));

    const errors = [];
    const log = { debug() {}, info() {}, warn() {}, error: (...line) => errors.push(line) };
    const gatehouse = await createGatehouse(file, { clock, log });
    atEnd(() => gatehouse.close());
    const gateway = await connect(await gatehouse.listen());
    return { gateway, gatehouse, client, file, errors, alice: resume(gateway.alice, client) };
  }

  async function outcomes(caller, ...calls) {
    const seen = [];
    for (const call of calls) seen.push(outcomeOf(await caller.call(...[call].flat())));
    return seen;
  }

  test('sessions, budgets and marks of 0.1.0 go on from where it was killed', async () => {
    const { gateway, client, alice, errors } = await upgrade();
    expect(await outcomes(alice, 'list_cases', 'list_cases')).toEqual(['ran', 'budget_exhausted']);
    expect(await outcomes(alice, 'update_case', 'update_case')).toEqual(['ran', 'budget_exhausted']);
    expect(await outcomes(alice, 'post_public')).toEqual(['flow_denied']);
    const sessions = gateway.upstream.calls.map(({ headers }) => headers['mcp-session-id']);
    expect(sessions).toEqual([client.upstreamSession, client.upstreamSession]);
    expect(await gateway.admin.otto.items('/runs')).toMatchObject([{ state: 'open' }, { state: 'stopped' }]);
    expect(errors).toEqual([]);
  });

  test('controls of 0.1.0 stay in force until they are deleted', async () => {
    const { gateway } = await upgrade();
    const bobThrough = (client_id) => gateway.as({ ...PEOPLE.bob, client_id });
    const attempts = async () => [
      ...(await outcomes(await bobThrough('runaway'), 'list_cases')),
      ...(await outcomes(await bobThrough('batch'), 'list_cases')),
      ...(await outcomes(gateway.bob, 'export_cases')),
    ];
    expect(await attempts()).toEqual(['stopped', 'paused', 'tool_denied']);
    expect(gateway.upstream.calls).toEqual([]);
    for (const { name } of await gateway.admin.otto.items('/controls')) await gateway.admin.otto.lift(name);
    expect(await attempts()).toEqual(['ran', 'ran', 'ran']);
  });

  test('approvals of 0.1.0 keep their state and their arguments', async () => {
    const { gateway, alice } = await upgrade();
    const deleting = (...ids) => outcomes(alice, ...ids.map((id) => ['delete_case', { id }]));
    const pending = await gateway.admin.lena.items('/approvals');
    expect(pending).toHaveLength(1);
    expect(pending[0].arguments).toEqual({ id: 'pending' });
    expect(await deleting('denied', 'used', 'pending')).toEqual([
      'approval_denied',
      'approval_pending',
      'approval_pending',
    ]);
    expect(gateway.upstream.calls).toEqual([]);
    await gateway.admin.lena.approve(pending[0]);
    expect(await deleting('approved', 'pending', 'approved')).toEqual(['ran', 'ran', 'approval_pending']);
  });

  test('the lock of 0.1.0 still pins, and its trail goes on as one chain', async () => {
    const { gateway, gatehouse, alice, file } = await upgrade();
    gateway.upstream.offer.tools = [tool('list_cases'), tool('update_case', { description: 'Changed' })];
    expect((await alice.ask('tools/list')).json.result.tools).toEqual([tool('list_cases')]);
    expect(await outcomes(alice, 'list_cases')).toEqual(['ran']);
    await gatehouse.close();

    expect(gateway.records('failure')).toMatchObject([{ capability: 'wait', reason: 'interrupted' }]);
    expect(gateway.records('success')).toHaveLength(6);
    const verified = JSON.parse((await runCli(['audit', 'verify', '--json', '--config', file])).stdout);
    expect(verified).toMatchObject({ ok: true, chains: [{ seq: gateway.records().length }] });
  });
}
