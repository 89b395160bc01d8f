import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { ALL_CLIENTS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { startBounded, stoppedClock } from './world.js';

const DELETE = { name: 'delete_case', arguments: { id: 7 } };
const DONE = { content: [{ type: 'text', text: 'done' }] };
const endingOf = (reason) =>
  reason === 'approval_pending' ? '\\. An approver can decide it at https://\\S+' : '\\.';
const refusal = (reason) => ({
  isError: true,
  content: [
    { type: 'text', text: expect.stringMatching(new RegExp(`^${reason}: \\w+ .+${endingOf(reason)}$`)) },
  ],
  _meta: { 'gatehouse/reason': reason },
});

describe.each(ALL_CLIENTS)('%s', (kind) => {
  test('reads each refusal as a result, and goes on', async () => {
    const { alice, admin, upstream } = await startBounded({
      approvals: { wait: '0s' },
      guards: [{ denyTools: 'list_secrets', budgets: [{ calls: 1, per: 'session', tools: 'export_*' }] }],
      tools: { update_case: { permission: 'cases:write', allowArgs: 'id', refuseAfter: 'private' } },
    });
    const client = await connect(kind, alice);
    const refused = async (call, reason) =>
      expect(await client.callTool(call)).toMatchObject(refusal(reason));

    await refused({ name: 'list_secrets' }, 'tool_denied');
    await refused({ name: 'update_case', arguments: { owner: 'me' } }, 'argument_denied');
    expect(await client.callTool({ name: 'export_cases' })).toMatchObject(DONE);
    await refused({ name: 'export_cases' }, 'budget_exhausted');
    await refused({ name: 'update_case' }, 'flow_denied');
    await refused(DELETE, 'approval_pending');
    await admin.lena.deny(await admin.lena.held());
    await refused(DELETE, 'approval_denied');
    await admin.otto.control('pause', { paused: true });
    await refused({ name: 'list_cases' }, 'paused');
    await admin.otto.lift('pause');
    expect(await client.callTool({ name: 'list_cases' })).toMatchObject(DONE);

    const runs = await admin.otto.items('/runs');
    expect(runs).toHaveLength(1);
    await admin.otto.stop(runs[0]);
    await refused({ name: 'list_cases' }, 'stopped');
    expect(upstream.calls.map(({ message }) => message.params.name)).toEqual(['export_cases', 'list_cases']);
  });

  test('waits for an approval while its other calls go on, and reads an expiry', async () => {
    const time = stoppedClock();
    const { alice, admin, upstream } = await startBounded({ approvals: { timeout: '1m' } }, time);
    const client = await connect(kind, alice);
    const approved = client.callTool(DELETE);
    const approval = await admin.lena.held();
    expect(await client.callTool({ name: 'list_cases' })).toMatchObject(DONE);
    await admin.lena.approve(approval);
    expect(await approved).toMatchObject(DONE);

    const unanswered = client.callTool(DELETE);
    await admin.lena.held();
    time.now += MINUTE;
    expect(await unanswered).toMatchObject(refusal('approval_expired'));
    expect(upstream.calls).toHaveLength(2);
  });

  test('gives up on a held call, which an approval then does not run', async () => {
    const gateway = await startBounded();
    const { alice, admin, upstream } = gateway;
    const client = await connect(kind, alice);
    const patience = new AbortController();
    const options = { signal: patience.signal };
    const call =
      kind === SDK_1 ? client.callTool(DELETE, undefined, options) : client.callTool(DELETE, options);
    const approval = await admin.lena.held();
    patience.abort();
    await expect(call).rejects.toThrow(/abort/i);
    await expect.poll(() => gateway.records('denied')).toMatchObject([{ reason: 'cancelled' }]);
    await admin.lena.approve(approval);
    expect(upstream.calls).toEqual([]);
    expect(await client.callTool(DELETE)).toMatchObject(DONE);
    expect(upstream.calls).toHaveLength(1);
  });

  test('hears when a control changes its tools', async () => {
    const gateway = await startBounded();
    const changed = kind === SDK_1 ? ToolListChangedNotificationSchema : 'notifications/tools/list_changed';
    let changes = 0;
    const client = await connect(kind, gateway.bob, {
      prepare: (each) => each.setNotificationHandler(changed, () => changes++),
    });
    if (kind === CLIENT_2_STATELESS) await client.listen({ toolsListChanged: true });
    await expect.poll(gateway.metrics).toMatch(/open_streams\{upstream="cases"\} 1/);
    await gateway.admin.otto.control('narrow', { allowTools: 'list_cases' });
    await expect.poll(() => changes).toBe(1);
    expect((await client.listTools()).tools).toMatchObject([{ name: 'list_cases' }]);
  });
});
