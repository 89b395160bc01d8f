import { expect, test } from 'vitest';
import { ADMIN, adminClient, CONSOLE_CLIENT, STAFF, withAdmin } from '../support/admin.js';
import { reasonOf, rpc } from '../support/caller.js';
import { PEOPLE, PUBLIC_URL } from '../support/gateway.js';
import { notification, resultOf } from '../support/upstream.js';
import { behindOneUrl, startPair, textOf } from './world.js';

/** The gateway's own sessions for reading lists have ended by then. */
async function settled({ bob, a, b }, capabilities = {}) {
  const { headers } = await bob.ask('initialize', {
    protocolVersion: '2025-11-25',
    capabilities,
    clientInfo: { name: 'mine', version: '2' },
  });
  await expect.poll(() => a.sessions.size + b.sessions.size).toBe(0);
  for (const member of [a, b]) member.received.length = 0;
  return bob.with({ 'mcp-session-id': headers['mcp-session-id'], 'mcp-protocol-version': '2025-11-25' });
}

test("a member's session opens once, at first use, as the client described itself, and ends with the client's", async () => {
  const gateway = await startPair();
  const { a, b } = gateway;
  const bob = await settled(gateway, { sampling: {}, roots: {} });
  await bob.ask('logging/setLevel', { level: 'error' });
  await bob.post(notification('notifications/cancelled', { requestId: 1 }));
  expect(a.received).toEqual([]);

  await Promise.all([bob.call('a_read'), bob.call('a_read')]);
  expect(a.received.map(({ message }) => message.method)).toEqual([
    'initialize',
    'notifications/initialized',
    'logging/setLevel',
    'tools/call',
    'tools/call',
  ]);
  expect(a.received[0].message.params).toEqual({
    protocolVersion: '2025-11-25',
    capabilities: { sampling: {} },
    clientInfo: { name: 'mine', version: '2' },
  });
  expect(a.last.headers['mcp-protocol-version']).toBe('2025-06-18');

  expect((await bob.send('DELETE')).status).toBe(200);
  expect([a.sessions.size, b.received]).toEqual([0, []]);
  expect((await bob.call('a_read')).status).toBe(404);
});

test("a session opens for nobody else, and not on a member's own path", async () => {
  const gateway = await startPair();
  const { session } = await gateway.bob.inSession();
  const headers = { 'mcp-session-id': session };
  expect((await gateway.alice.call('a_read', {}, headers)).status).toBe(404);
  expect((await (await gateway.as(PEOPLE.bob, '/a/mcp')).call('read', {}, headers)).status).toBe(404);
  expect(gateway.a.calls).toEqual([]);
});

test('a call is sent again only after a 404, and only once', async () => {
  const gateway = await startPair();
  const { a } = gateway;
  const bob = await settled(gateway);
  await bob.call('a_read');
  a.sessions.clear();
  expect(textOf(await bob.call('a_read'))).toBe('a read');
  expect(a.calls).toHaveLength(3);

  for (const [status, sent] of [
    [500, 1],
    [404, 2],
  ]) {
    a.received.length = 0;
    a.on['tools/call'] = ({ response }) => response.writeHead(status).end();
    const answer = await bob.call('a_read');
    expect([answer.status, answer.json.result.isError, a.calls.length]).toEqual([200, true, sent]);
  }
  expect(textOf(await bob.call('b_read'))).toBe('b read');
});

test('a member that answers 400 for a lost session works again after one failed call', async () => {
  const gateway = await startPair();
  const bob = await settled(gateway);
  await bob.call('a_read');
  gateway.a.lostStatus = 400;
  gateway.a.sessions.clear();
  expect((await bob.call('a_read')).json.result.isError).toBe(true);
  await expect.poll(async () => textOf(await bob.call('a_read'))).toBe('a read');
});

test('a restarted gateway goes on in the same upstream session', async () => {
  const first = await startPair();
  const { session } = await first.bob.inSession();
  await first.bob.call('a_read', {}, { 'mcp-session-id': session });
  await first.close();
  const second = await startPair({ upstreams: first.upstreams }, first);
  await second.bob.call('a_read', {}, { 'mcp-session-id': session });
  expect(new Set(first.a.calls.map(({ headers }) => headers['mcp-session-id'])).size).toBe(1);
  expect(first.a.calls).toHaveLength(2);
});

test('a client that opens a session per call and never ends one leaves no growing pile', async () => {
  let ahead = 0;
  const { bob, a } = await startPair({}, { clock: () => Date.now() + ahead });
  const callOnce = async () => {
    const session = await bob.inSession();
    await session.call('a_read');
    return session;
  };
  const oldest = await callOnce();
  for (let count = 0; count < 24; count++) await callOnce();
  ahead = 301_000;
  await callOnce();
  await expect.poll(() => a.sessions.size).toBe(17);
  expect(textOf(await oldest.call('a_read'))).toBe('a read');
});

test("an answer to a server's request reaches the member that asked, and no other", async () => {
  const gateway = await startPair();
  const { a, b } = gateway;
  const bob = await settled(gateway, { sampling: {} });
  for (const member of [a, b])
    member.on['tools/call'] = (exchange) => exchange.stream().event(rpc('sampling/createMessage', {}, 1));
  const calls = [
    await bob.open('POST', rpc('tools/call', { name: 'a_read' })),
    await bob.open('POST', rpc('tools/call', { name: 'b_read' })),
  ];
  await expect.poll(() => calls.map(({ messages }) => messages.length)).toEqual([1, 1]);
  const answersOf = (member) => member.got('POST').map(({ message }) => message);
  expect((await bob.post(resultOf(calls[1].messages[0].id, { for: 'b' }))).status).toBe(202);
  expect(reasonOf(await bob.post(resultOf(1, {})))).toBe('unknown_request');
  expect([answersOf(a), answersOf(b)]).toEqual([[], [resultOf(1, { for: 'b' })]]);
});

test('a task id reaches the member that issued it, and no other', async () => {
  const gateway = await startPair();
  const { a, b } = gateway;
  const bob = await settled(gateway);
  for (const member of [a, b]) member.on['tools/call'] = ({ result }) => result({ task: { taskId: 'one' } });
  await bob.call('a_read');
  const { taskId } = (await bob.call('b_read')).json.result.task;
  await bob.ask('tasks/get', { taskId });
  expect(reasonOf(await bob.ask('tasks/get', { taskId: 'one' }))).toBe('unknown_task');
  expect([a.got('tasks/get').length, b.got('tasks/get').map(({ message }) => message.params)]).toEqual([
    0,
    [{ taskId: 'one' }],
  ]);
});

test('a requestState reaches the member that issued it, and no other', async () => {
  const { bob, a, b } = await startPair();
  for (const member of [a, b]) {
    member.on['server/discover'] = ({ result }) =>
      result({ supportedVersions: ['2026-07-28'], capabilities: { tools: {} } });
    member.on['tools/call'] = ({ result }) =>
      result({ resultType: 'input_required', requestState: 'step 1' });
  }
  const { requestState } = (await bob.askStateless('tools/call', { name: 'a_read' })).json.result;
  expect(reasonOf(await bob.askStateless('tools/call', { name: 'b_read', requestState }))).toBe(
    'unknown_state',
  );
  await bob.askStateless('tools/call', { name: 'a_read', requestState });
  expect([a.last.message.params.requestState, a.last.headers['mcp-name'], b.calls]).toEqual([
    'step 1',
    'read',
    [],
  ]);
});

test('a cancellation and a resumption go to the member that has the call', async () => {
  const gateway = await startPair();
  const { a, b } = gateway;
  const bob = await settled(gateway);
  await bob.call('b_read');
  a.on['tools/call'] = (exchange) =>
    exchange.stream().event(notification('notifications/message', { level: 'info', data: 'begun' }), 'e1');
  const call = await bob.open('POST', rpc('tools/call', { name: 'a_read' }, 'slow'));
  await expect.poll(() => call.events).toHaveLength(1);
  await bob.open('GET', undefined, { 'last-event-id': call.events[0].id });
  expect(a.last.headers['last-event-id']).toBe('e1');
  await bob.post(notification('notifications/cancelled', { requestId: 'slow', reason: 'enough' }));
  expect(a.last.message.params).toEqual({ requestId: 'slow', reason: 'enough' });
  expect(b.last.message.method).toBe('tools/call');
});

test("no member can answer another's request, or announce another's resource", async () => {
  const gateway = await startPair();
  const { a } = gateway;
  const bob = await settled(gateway);
  const stream = await bob.open('GET');
  const forged = resultOf('to-b', { content: [] });
  a.on['tools/call'] = (exchange) =>
    exchange
      .stream()
      .event(forged)
      .event(resultOf(exchange.message.id, { content: [] }))
      .response.end();
  expect(
    (await bob.post(rpc('tools/call', { name: 'a_read' }, 'to-a'))).messages.map(({ id }) => id),
  ).toEqual(['to-a']);
  await expect.poll(() => a.got('GET').length).toBe(1);
  const updated = (uri) => notification('notifications/resources/updated', { uri });
  a.got('GET')[0].event(forged).event(updated('b://1')).event(updated('a://1'));
  await expect.poll(() => stream.messages).toEqual([updated('a://1')]);
});

test("a session's budget spans the members", async () => {
  const gateway = await startPair({ guards: [{ budgets: [{ calls: 2, per: 'session' }] }] });
  const bob = await gateway.bob.inSession();
  for (const name of ['a_read', 'b_read']) expect(reasonOf(await bob.call(name))).toBeUndefined();
  expect(reasonOf(await bob.call('a_read'))).toBe('budget_exhausted');
  expect(gateway.records('run.opened').map(({ upstream }) => upstream)).toEqual(['all']);
});

test("a stop covers every path to the members and ends their sessions, and the endpoint's token opens no admin API", async () => {
  const gateway = await startPair(ADMIN);
  const tokenFor = (aud) => gateway.issuer.token({ ...STAFF.otto, client_id: CONSOLE_CLIENT, aud });
  expect(
    (
      await adminClient(gateway.url, await tokenFor([`${PUBLIC_URL}/admin`, `${PUBLIC_URL}/mcp`])).get(
        '/runs',
      )
    ).status,
  ).toBe(401);

  const otto = adminClient(gateway.url, await tokenFor(`${PUBLIC_URL}/admin`));
  const bob = await settled(gateway);
  await bob.call('a_read');
  const [run] = await otto.waitFor('/runs');
  expect((await otto.post(`/runs/${run.id}/stop`, {})).status).toBe(200);
  expect(reasonOf(await bob.call('b_read'))).toBe('stopped');
  expect(reasonOf(await (await gateway.as(PEOPLE.bob, '/b/mcp')).call('read'))).toBe('stopped');
  await expect.poll(() => gateway.a.sessions.size).toBe(0);
  expect(gateway.b.calls).toEqual([]);
  expect(reasonOf(await (await gateway.as(PEOPLE.bob, '/cases/mcp')).call('list_cases'))).toBeUndefined();
  const endpoints = { all: { path: '/mcp', upstreams: 'a' } };
  const narrower = behindOneUrl(gateway.upstreams, { ...ADMIN, endpoints });
  await expect(gateway.reload(narrower)).rejects.toThrow('These controls name an upstream');
});

test('a scope that a reload adds to the endpoint holds for a call that waits for approval', async () => {
  const top = { ...ADMIN, guards: [{ requireApproval: 'read' }] };
  const gateway = await withAdmin(await startPair(top));
  const call = (await gateway.bob.inSession()).call('a_read');
  const approval = await gateway.admin.lena.held();
  const endpoints = { all: { path: '/mcp', upstreams: ['a', 'b'], scopes: 'shared' } };
  await gateway.reload(behindOneUrl(gateway.upstreams, { ...top, endpoints }));
  await gateway.admin.lena.approve(approval);
  expect([reasonOf(await call), gateway.a.calls.length]).toEqual(['insufficient_scope', 0]);
});
