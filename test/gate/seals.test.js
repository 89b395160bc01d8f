import { describe, expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { answerPlainly, notification, resultOf } from '../support/upstream.js';

const RELATED = 'io.modelcontextprotocol/related-task';

describe('a session id', () => {
  test('works for its owner, with any token, and for nobody else', async () => {
    const gateway = await startGateway();
    const { session } = await gateway.alice.inSession();
    const inSession = { 'mcp-session-id': session };
    await (await gateway.as(PEOPLE.alice)).call('list_cases', {}, inSession);
    const raw = gateway.upstream.last.headers['mcp-session-id'];
    expect(raw).toMatch(/^upstream-session-/);

    const before = gateway.upstream.received.length;
    for (const answer of [
      await gateway.bob.call('list_cases', {}, inSession),
      await gateway.bob.send('GET', undefined, inSession),
      await gateway.bob.send('DELETE', undefined, inSession),
      await gateway.alice.call('list_cases', {}, { 'mcp-session-id': raw }),
      await gateway.alice.call('list_cases', {}, { 'mcp-session-id': `${session}=` }),
    ]) {
      expect([answer.status, reasonOf(answer)]).toEqual([404, 'unknown_session']);
    }
    expect(gateway.upstream.received).toHaveLength(before);
  });

  test('survives a restart and a rotation of the secret', async () => {
    const [old, fresh] = ['a', 'b'].map((letter) => letter.repeat(32));
    const first = await startGateway({ secret: old });
    const inSession = { 'mcp-session-id': (await first.alice.inSession()).session };
    await first.close();
    const second = await startGateway({ secret: [fresh, old] }, first);
    expect((await second.alice.call('list_cases', {}, inSession)).status).toBe(200);
    await second.close();
    expect(
      (await (await startGateway({ secret: fresh }, first)).alice.call('list_cases', {}, inSession)).status,
    ).toBe(404);
  });

  test('ends with DELETE, and with its lifetime', async () => {
    let ahead = 0;
    const gateway = await startGateway(
      { runs: { sessionLifetime: '1m' } },
      { clock: () => Date.now() + ahead },
    );
    const [deleted, aged] = [await gateway.alice.inSession(), await gateway.alice.inSession()];
    expect((await deleted.send('DELETE')).status).toBe(200);
    expect((await aged.ask('ping')).status).toBe(200);
    expect((await deleted.call('list_cases')).status).toBe(404);
    ahead = 61_000;
    expect((await aged.call('list_cases')).status).toBe(404);
    expect(gateway.upstream.calls).toEqual([]);
  });
});

test("an event id resumes only its owner's stream", async () => {
  const { alice, bob, upstream } = await startGateway();
  const stream = await alice.open('GET');
  upstream.last.event(notification('notifications/message', {}), 'raw-1');
  await expect.poll(() => stream.events).toHaveLength(1);
  for (const [caller, id] of [
    [bob, stream.events[0].id],
    [alice, 'raw-1'],
  ]) {
    expect((await caller.send('GET', undefined, { 'last-event-id': id })).status).toBe(404);
  }
  expect(upstream.received).toHaveLength(1);
});

describe.each([
  ['2025', (taskId) => ({ task: { taskId } }), (caller, ...request) => caller.ask(...request)],
  [
    '2026',
    (taskId) => ({ resultType: 'task', taskId }),
    (caller, ...request) => caller.askStateless(...request),
  ],
])('a task of %s', (era, created, ask) => {
  async function startTask() {
    const gateway = await startGateway();
    gateway.upstream.answer = (exchange) => {
      if (!exchange.message) return answerPlainly(exchange);
      const meta = { _meta: { [RELATED]: { taskId: 'raw-task' } } };
      exchange.result(
        exchange.message.method === 'tools/call' ? created('raw-task') : { taskId: 'raw-task', ...meta },
      );
    };
    const { result } = (await ask(gateway.alice, 'tools/call', { name: 'update_case' })).json;
    return { ...gateway, taskId: (result.task ?? result).taskId };
  }

  test('keeps one id for its owner, and the real one upstream', async () => {
    const { alice, upstream, taskId } = await startTask();
    for (const method of ['get', 'result', 'update', 'cancel']) {
      expect((await ask(alice, `tasks/${method}`, { taskId })).json.result).toEqual({
        taskId,
        _meta: { [RELATED]: { taskId } },
      });
      expect(upstream.last.message.params.taskId).toBe('raw-task');
      expect(upstream.last.headers['mcp-name']).toBe(era === '2026' ? 'raw-task' : undefined);
    }
    const stream = await alice.open('GET');
    for (const id of ['of-someone-else', 'raw-task'])
      upstream.last.event(notification('notifications/tasks/status', { taskId: id }));
    await expect.poll(() => stream.messages.map(({ params }) => params.taskId)).toEqual([taskId]);
  });

  test('does not exist for anyone else, and needs the permission of its tool', async () => {
    const { alice, root, upstream, taskId, reload } = await startTask();
    for (const answer of [
      await ask(root, 'tasks/get', { taskId }),
      await ask(alice, 'tasks/get', { taskId: 'raw-task' }),
      await ask(root, 'tools/list', { _meta: { [RELATED]: { taskId: 'raw-task' } } }),
      await ask(root, 'subscriptions/listen', { notifications: { taskIds: [taskId] } }),
    ]) {
      expect(answer.json.error.code).toBe(-32602);
    }
    await reload({ rules: [{ match: { domain: 'acme.test' }, role: 'reader' }] });
    expect((await ask(alice, 'tasks/get', { taskId })).status).toBe(403);
    expect(upstream.received).toHaveLength(1);

    const stream = await alice.open('GET');
    upstream.last
      .event(notification('notifications/tasks', { taskId: 'raw-task', result: {} }))
      .response.end();
    expect((await stream.finished).messages).toEqual([]);
  });
});

describe('requestState', () => {
  const params = { name: 'update_case', arguments: { id: 1, note: 'x' } };
  async function startAsking(requestState, changes) {
    const gateway = await startGateway(changes);
    gateway.upstream.answer = (exchange) =>
      exchange.result(
        exchange.message.params.inputResponses
          ? { content: [] }
          : { resultType: 'input_required', requestState },
      );
    const sealed = (await gateway.alice.askStateless('tools/call', params)).json.result.requestState;
    const retry = (caller, changed) =>
      caller.askStateless('tools/call', { ...params, inputResponses: {}, requestState: sealed, ...changed });
    return { ...gateway, retry };
  }

  test.each(['raw-state', undefined])('goes back up as it came down (%s)', async (state) => {
    const { alice, upstream, retry } = await startAsking(state);
    expect((await retry(alice, { arguments: { note: 'x', id: 1 } })).json.result).toEqual({ content: [] });
    expect(upstream.last.message.params.requestState).toBe(state);
  });

  test('is bound to its principal, capability and arguments', async () => {
    const { alice, root, upstream, retry } = await startAsking('raw-state');
    for (const answer of [
      await retry(root),
      await retry(alice, { name: 'delete_case' }),
      await retry(alice, { arguments: { id: 2, note: 'x' } }),
      await retry(alice, { requestState: 'raw-state' }),
    ]) {
      expect(reasonOf(answer)).toBe('unknown_state');
    }
    expect(upstream.received).toHaveLength(1);
  });

  test("inherits its call's charge once", async () => {
    const { alice, upstream, retry } = await startAsking('raw-state', {
      guards: [{ budgets: [{ calls: 1, per: 'session' }] }],
    });
    expect(reasonOf(await retry(alice))).toBeUndefined();
    expect(reasonOf(await retry(alice))).toBe('budget_exhausted');
    expect(upstream.received).toHaveLength(2);
  });
});

describe('without a session', () => {
  test("only the caller who was asked can answer a server's request", async () => {
    const { alice, bob, upstream } = await startGateway();
    const stream = await alice.open('GET');
    upstream.last
      .event(rpc('sampling/createMessage', {}, 0))
      .event(notification('notifications/cancelled', { requestId: 0 }));
    await expect.poll(() => stream.messages).toHaveLength(2);
    const [{ id }, cancellation] = stream.messages;
    expect(cancellation.params.requestId).toBe(id);

    for (const [caller, forged] of [
      [bob, id],
      [bob, 0],
      [alice, 0],
    ])
      expect((await caller.post(resultOf(forged, {}))).status).toBe(400);
    expect(upstream.received).toHaveLength(1);
    expect((await alice.post(resultOf(id, { model: 'm' }))).status).toBe(202);
    expect(upstream.last.message).toEqual(resultOf(0, { model: 'm' }));
    await alice.post(resultOf(id, { roots: [{ uri: 'file:///' }] }));
    expect(upstream.last.message).toEqual({
      jsonrpc: '2.0',
      id: 0,
      error: { code: -32601, message: expect.any(String) },
    });

    const later = await bob.open('GET');
    upstream.last.event(rpc('elicitation/create', {}, 0));
    await expect.poll(() => later.messages).toHaveLength(1);
    expect((await alice.post(resultOf(id, { action: 'accept' }))).status).toBe(400);
  });

  test("a cancellation reaches only the caller's own request", async () => {
    const { alice, bob, upstream } = await startGateway(
      {},
      { answer: (exchange) => (exchange.message.id ? exchange.stream() : answerPlainly(exchange)) },
    );
    const begin = (caller) => caller.open('POST', rpc('tools/call', { name: 'list_cases' }, 5));
    const cancel = (caller) => caller.post(notification('notifications/cancelled', { requestId: 5 }));

    await begin(alice);
    expect((await cancel(bob)).status).toBe(202);
    await begin(bob);
    await cancel(bob);
    await expect.poll(() => upstream.received.map(({ closed }) => closed)).toEqual([false, true]);
    await cancel(alice);
    expect(upstream.last.message.method).toBe('notifications/cancelled');
  });
});

test('a cancellation within a session is passed', async () => {
  const { alice, upstream } = await startGateway();
  await (await alice.inSession()).post(notification('notifications/cancelled', { requestId: 5 }));
  expect(upstream.last.message.params).toEqual({ requestId: 5 });
});
