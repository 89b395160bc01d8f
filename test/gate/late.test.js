import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { atEnd } from '../support/servers.js';
import { notification } from '../support/upstream.js';

test.each([
  ['cancelled', ({ bob }) => bob.post(notification('notifications/cancelled', { requestId: 5 }))],
  ['argument_denied', ({ reload }) => reload({ guards: [{ conditions: [{ when: 'args.id == 2' }] }] })],
  ['tool_denied', ({ reload }) => reload({ guards: [{ denyTools: 'list_*' }] })],
])('a call is not forwarded if it is %s while its attempt is being recorded', async (reason, change) => {
  const gateway = await startGateway({}, { onAudit: ({ event }) => event === 'attempt' && change(gateway) });
  expect(reasonOf(await gateway.bob.post(rpc('tools/call', { name: 'list_cases' }, 5)))).toBe(reason);
  expect(gateway.upstream.received).toEqual([]);
  expect(gateway.records('failure', 'denied')).toMatchObject([{ event: 'failure', reason }]);
});

test('a call that needs approval carries no input that its approver would not see', async () => {
  const tools = { delete_case: { permission: 'cases:write', approval: true } };
  const { alice, upstream } = await startGateway({
    admin: { clients: 'console' },
    approvals: { wait: '0s' },
    cases: { tools },
  });
  for (const unseen of [
    { inputResponses: { confirm: { action: 'accept' } } },
    { cascade: true },
    { uri: 'cases://all' },
    { task: { ttl: 1000, cascade: true } },
  ]) {
    expect(reasonOf(await alice.askStateless('tools/call', { name: 'delete_case', ...unseen }))).toBe(
      'argument_denied',
    );
  }
  expect(upstream.received).toEqual([]);
  const asTask = { name: 'delete_case', task: { ttl: 1000, pollInterval: 50 } };
  expect((await alice.ask('tools/call', asTask)).text).toContain('approval_pending');
});

test('pipelined requests end when their connection does', async () => {
  const { url, bob, upstream, metrics } = await startGateway();
  const socket = connect(new URL(url).port, '127.0.0.1');
  atEnd(() => socket.destroy());
  socket.write(`GET /mcp HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer ${bob.token}\r\n\r\n`.repeat(3));
  await expect.poll(() => upstream.received).toHaveLength(3);
  socket.destroy();
  await expect.poll(() => upstream.received.map(({ closed }) => closed)).toEqual([true, true, true]);
  expect(await metrics()).toContain('gatehouse_open_streams{upstream="cases"} 0');
});
