import { CreateTaskResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, test } from 'vitest';
import { callerOf, reasonOf, rpc } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PUBLIC_URL, startGateway } from '../support/gateway.js';
import { notification } from '../support/upstream.js';

const call = (name, id = '1', more = '', args = '{"n":1.50}') =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${name}","arguments":${args}}${more}}`;

describe.each([
  ['a small', '{"n":1.50}'],
  ['a large', `{"n":1.50,"text":"${'x'.repeat(40_000)}"}`],
])('%s call with a slip', (_, args) => {
  const slips = (name) => ({
    'a byte order mark': `\uFEFF${call(name, '1', '', args)}`,
    'a batch of one': ` [ ${call(name, '1', '', args)} ]\r\n`,
    'the id 1.0': call(name, '1.0', '', args),
    'the id 10e-1': call(name, '10e-1', '', args),
    'unknown members': call(name, '1', ',"sessionId":"s","name":{"name":"delete_case"}', args),
    'null members': call(name, '1', ',"result":null,"error":null', args),
    'all of them': `\uFEFF[{"trace":[1],${call(name, '1e0', ',"error":null', args).slice(1)}]`,
  });

  test('goes up as the proper message', async () => {
    const { bob, upstream } = await startGateway();
    for (const [what, body] of Object.entries(slips('list_cases'))) {
      expect(await bob.post(body), what).toMatchObject({ status: 200, json: { id: 1, result: {} } });
      expect(upstream.last.body, what).toBe(call('list_cases', '1', '', args));
    }
  });

  test('is still checked', async () => {
    const { bob, upstream } = await startGateway();
    for (const [what, body] of Object.entries(slips('delete_case')))
      expect(await bob.post(body), what).toMatchObject({ status: 403, json: { id: 1 } });
    expect(upstream.received).toEqual([]);
  });
});

test.each([
  ['{"jsonrpc":"2.0","id":1,"method":"ping","params":null}', 200, '{"jsonrpc":"2.0","id":1,"method":"ping"}'],
  ['{"jsonrpc":"2.0","id":-0,"method":"ping"}', 200, '{"jsonrpc":"2.0","id":0,"method":"ping"}'],
  [
    '{"id":null,"jsonrpc":"2.0","method":"notifications/initialized","params":null}',
    202,
    '{"jsonrpc":"2.0","method":"notifications/initialized"}',
  ],
])('%s is answered with %i', async (body, status, proper) => {
  const { bob, upstream } = await startGateway();
  expect((await bob.post(body)).status).toBe(status);
  expect(upstream.last.body).toBe(proper);
});

test('the labels that HTTP libraries add are taken, and do not go up', async () => {
  const { bob, upstream } = await startGateway();
  for (const headers of [
    { 'content-type': 'application/json;charset=utf8' },
    { 'content-type': 'application/json; charset=ISO-8859-1' },
    { 'content-type': 'application/json; v=1; charset="us-ascii"' },
    { 'content-encoding': 'Identity' },
    { 'mcp-session-id': '' },
  ]) {
    expect((await bob.post(call('list_größe'), headers)).status).toBe(200);
    const {
      'content-type': type,
      'content-encoding': coding,
      'mcp-session-id': session,
    } = upstream.last.headers;
    expect([upstream.last.body, type, coding, session]).toEqual([
      call('list_größe'),
      'application/json',
      undefined,
      undefined,
    ]);
  }
});

test('initialize may carry a later version in its header, which does not go up', async () => {
  const { bob, upstream } = await startGateway();
  const later = { 'mcp-protocol-version': '2099-01-01' };
  expect(reasonOf(await bob.ask('ping', {}, later))).toBe('unsupported_version');
  expect(upstream.received).toEqual([]);
  expect((await bob.ask('initialize', { protocolVersion: '2099-01-01' }, later)).status).toBe(200);
  expect(upstream.last.headers).not.toHaveProperty('mcp-protocol-version');
});

test('an unknown notification is accepted and recorded, but goes nowhere', async () => {
  const { bob, upstream, records } = await startGateway();
  await (await connect(SDK_1, bob)).notification({ method: 'notifications/ide/opened' });
  expect(await bob.post(notification('Tools/Call', { name: 'delete_case' }))).toMatchObject({
    status: 202,
    text: '',
  });
  const methods = upstream.received.flatMap(({ message }) => message?.method ?? []);
  expect(methods).toEqual(['initialize', 'notifications/initialized']);
  expect(records('denied').map(({ method, reason }) => [method, reason])).toEqual([
    ['notifications/ide/opened', 'method_not_found'],
    ['Tools/Call', 'method_not_found'],
  ]);
});

test('a path with a final slash is the same endpoint, with the same metadata', async () => {
  const { url, bob, upstream } = await startGateway();
  const client = await connect(SDK_1, { url: `${url}/mcp/`, token: bob.token });
  expect((await client.callTool({ name: 'list_cases' })).content).toEqual([{ type: 'text', text: 'done' }]);
  expect(upstream.calls.map((each) => each.url)).toEqual(['/mcp']);

  const path = '/.well-known/oauth-protected-resource/mcp';
  const { headers } = await callerOf(`${url}/mcp/`).post(rpc('ping'));
  expect(headers['www-authenticate']).toBe(`Bearer resource_metadata="${PUBLIC_URL}${path}"`);
  expect(await (await fetch(`${url}${path}/`)).json()).toMatchObject({ resource: `${PUBLIC_URL}/mcp` });
});

test.each([
  ['budget_exhausted', { guards: [{ budgets: [{ calls: 1, per: '1d' }] }] }, 'list_cases'],
  ['tool_denied', { guards: [{ denyTools: 'list_more' }] }, 'list_more'],
  [
    'argument_denied',
    { guards: [{ conditions: [{ tools: 'list_more', when: 'args.id == 2' }] }] },
    'list_more',
  ],
  ['policy_denied', { cases: { refusals: 'in-band' } }, 'delete_case'],
])('a 2025 call that asks for a task gets %s as an error', async (reason, changes, name) => {
  const { bob, upstream } = await startGateway(changes);
  await bob.call('list_cases');
  const client = await connect(SDK_1, bob);
  const asked = client.request(
    { method: 'tools/call', params: { name, task: { ttl: 1000 } } },
    CreateTaskResultSchema,
  );
  await expect(asked).rejects.toMatchObject({ code: -31403, data: { reason } });

  for (const answer of [
    await bob.ask('tools/call', { name, task: null }),
    await bob.askStateless('tools/call', { name, task: {} }),
  ])
    expect([answer.json.result.isError, reasonOf(answer)]).toEqual([true, reason]);
  expect(upstream.calls).toHaveLength(1);
});
