import { request } from 'undici';
import { describe, expect, test } from 'vitest';
import { callerOf, reasonOf, rpc, STATELESS, VERSION_KEY } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';

const call = (params, id = '1') => `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":${params}}`;
const LIST = '{"name":"list_cases"}';

describe('a message that two parsers could read differently', () => {
  const bodies = {
    'a batch': `[${call(LIST)},${call('{"name":"delete_case"}', '2')}]`,
    'a batch in a batch': `[[${call(LIST)}]]`,
    'an empty batch': '[]',
    'a repeated key': call('{"name":"list_cases","name":"delete_case"}'),
    'a repeated key, escaped': call('{"name":"delete_case","n\\u0061me":"list_cases"}'),
    'a repeated key deep in the arguments': call('{"name":"list_cases","arguments":{"a":[{"b":1,"b":2}]}}'),
    'a repeated __proto__': call('{"name":"list_cases","arguments":{"__proto__":1,"__proto__":2}}'),
    'arguments under __proto__': call('{"name":"list_cases","__proto__":{"arguments":{"force":true}}}'),
    'an escaped __proto__ among the arguments': call(
      '{"name":"list_cases","arguments":{"a":[{"__pr\\u006fto__":{}}]}}',
    ),
    'arguments to a resource': JSON.stringify(
      rpc('resources/read', { uri: 'cases://all', arguments: { a: 1 } }),
    ),
    'too many subscriptions': JSON.stringify(
      rpc('subscriptions/listen', { notifications: { resourceSubscriptions: Array(1001).fill('case://1') } }),
    ),
    'a repeated method': '{"jsonrpc":"2.0","id":1,"method":"tools/call","method":"ping"}',
    'name in another case': call('{"name":"list_cases","Name":"delete_case"}'),
    'arguments in another case, alone': call('{"name":"list_cases","ARGUMENTS":{"all":true}}'),
    'arguments with a long s': call('{"name":"list_cases","argumentſ":{}}'),
    'taskId with a Kelvin sign': call('{"name":"list_cases","tas\u212AId":"x"}'),
    'requestState as Python spells it': call('{"name":"list_cases","request_state":"x"}'),
    '_meta without its underscore': call('{"name":"list_cases","meta":{}}'),
    'params in another case': '{"jsonrpc":"2.0","id":1,"method":"ping","Params":{}}',
    'method in another case': '{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}',
    'a prompt reference in another case': JSON.stringify(
      rpc('completion/complete', { ref: { type: 'ref/prompt', name: 'summarise', NAME: 'triage_case' } }),
    ),
    'method together with result': '{"jsonrpc":"2.0","id":1,"method":"ping","result":{}}',
    'result together with error': '{"jsonrpc":"2.0","id":1,"error":{},"result":{}}',
    'a call with no id': `{"jsonrpc":"2.0","method":"tools/call","params":${LIST}}`,
    'a notification with an id': '{"jsonrpc":"2.0","id":1,"method":"notifications/initialized"}',
    ...Object.fromEntries(
      ['1.0000000000000000001', '1e99', '1.5', 'null', 'true', '[1]', '9007199254740993'].map((id) => [
        `the id ${id}`,
        call(LIST, id),
      ]),
    ),
    'params as a list': call('["delete_case"]'),
    'a name that is not text': call('{"name":["list_cases"]}'),
    'arguments that are not an object': call('{"name":"list_cases","arguments":"{}"}'),
    'another JSON-RPC version': '{"jsonrpc":"1.0","id":1,"method":"ping"}',
    'a second message after the first': call(LIST) + call('{"name":"delete_case"}'),
    'two byte order marks': `\uFEFF\uFEFF${call(LIST)}`,
    'invalid UTF-8': Buffer.concat([
      Buffer.from('{"jsonrpc":"2.0","id":"'),
      Buffer.from([0xc0, 0xae]),
      Buffer.from('","method":"ping"}'),
    ]),
    'nothing at all': Buffer.alloc(0),
    'nesting beyond the limit': call(
      `{"name":"list_cases","arguments":{"a":${'['.repeat(100_000)}${']'.repeat(100_000)}}}`,
    ),
  };

  test('gets 400, and the upstream gets nothing', async () => {
    const { root, upstream } = await startGateway();
    for (const [what, body] of Object.entries(bodies)) {
      const { status, json } = await root.post(body);
      expect(status, what).toBe(400);
      expect([-32700, -32600, -32602], what).toContain(json.error.code);
    }
    expect(upstream.received).toEqual([]);
  });
});

test('an allowed call goes up byte for byte', async () => {
  const { bob, upstream } = await startGateway();
  const body = call(
    '{ "_meta":{"request_id":1,"Type":2}, "name" : "list_cases",\r\n "arguments":{"n":12345678901234567890.10,"a":1,"A":2,"é":"\\u00e9"} }',
  );
  expect((await bob.post(body, { 'content-type': 'Application/JSON; charset=UTF-8' })).status).toBe(200);
  expect(upstream.last.body).toBe(body);
});

test('only uncompressed JSON in UTF-8 is taken', async () => {
  const { bob, upstream } = await startGateway();
  for (const headers of [
    { 'content-type': 'text/plain' },
    { 'content-type': undefined },
    { 'content-type': 'application/json; charset=utf-7' },
    { 'content-type': 'text/plain; application/json' },
    { 'content-encoding': 'gzip' },
  ]) {
    expect((await bob.post(call(LIST), headers)).status).toBe(415);
  }
  expect((await bob.send('PUT', call(LIST))).status).toBe(405);
  expect(upstream.received).toEqual([]);
});

describe('routing headers', () => {
  const inBase64 = (text) => `=?base64?${Buffer.from(text).toString('base64')}?=`;

  test('must say what the body says', async () => {
    const { root, upstream } = await startGateway();
    const params = { name: 'delete_case' };
    const answers = [
      await root.askStateless('tools/call', params, { 'mcp-name': 'list_cases' }),
      await root.askStateless('tools/call', params, { 'mcp-name': inBase64('list_cases') }),
      await root.askStateless('tools/call', params, { 'mcp-name': undefined }),
      await root.askStateless('tools/call', params, { 'mcp-method': 'tools/list' }),
      await root.askStateless('tools/call', params, { 'mcp-method': undefined }),
      await root.askStateless('tools/call', params, { 'mcp-protocol-version': '2025-11-25' }),
      await root.ask('tools/call', { ...params, _meta: { [VERSION_KEY]: STATELESS } }),
      await root.ask('tools/call', params, { 'mcp-name': 'list_cases' }),
    ];
    expect(answers.map(({ status, json }) => [status, json.error.code])).toEqual(
      answers.map(() => [400, -32020]),
    );
    expect(upstream.received).toEqual([]);
  });

  test('go up with the message, Mcp-Param-* included', async () => {
    const { bob, upstream } = await startGateway();
    const headers = { 'mcp-name': inBase64('list_größe'), 'mcp-param-region': 'eu' };
    expect(
      (await bob.askStateless('tools/call', { name: 'list_größe', arguments: { region: 'eu' } }, headers))
        .status,
    ).toBe(200);
    expect(upstream.last.headers).toMatchObject({
      ...headers,
      'mcp-method': 'tools/call',
      'mcp-protocol-version': STATELESS,
    });
  });

  test('cannot name a revision that the gate does not know', async () => {
    const { bob, upstream } = await startGateway();
    const { status, json } = await bob.ask(
      'ping',
      { _meta: { [VERSION_KEY]: '2099-01-01' } },
      { 'mcp-protocol-version': '2099-01-01' },
    );
    expect([status, json.error.code, json.error.data.supported]).toEqual([400, -32022, [STATELESS]]);
    expect(upstream.received).toEqual([]);
  });
});

test('a method that is not in the table is not found, in the way of each era', async () => {
  const { root, upstream } = await startGateway();
  for (const method of [
    'x/y',
    'skills/install',
    'events/subscribe',
    'tasks/list',
    'Tools/Call',
    'constructor',
  ]) {
    const [old, current] = [await root.ask(method), await root.askStateless(method)];
    expect([old.status, old.json.error.code, current.status, current.json.error.code]).toEqual([
      200, -32601, 404, -32601,
    ]);
  }
  expect(await root.post({ jsonrpc: '2.0', method: 'notifications/x' })).toMatchObject({
    status: 202,
    text: '',
  });
  expect(upstream.received).toEqual([]);
});

test('the messages that need no permission are passed', async () => {
  const { bob, upstream } = await startGateway();
  for (const method of ['ping', 'logging/setLevel', 'resources/unsubscribe'])
    expect((await bob.ask(method, {})).status).toBe(200);
  for (const name of ['initialized', 'progress', 'roots/list_changed']) {
    expect((await bob.post({ jsonrpc: '2.0', method: `notifications/${name}` })).status).toBe(202);
  }
  expect(upstream.received).toHaveLength(6);
});

test('no other spelling of the path, and no token in the query, gets through', async () => {
  const { url, root, upstream } = await startGateway();
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${root.token}` };
  for (const path of ['/mcp/x', '//mcp', '/mcp//', '/MCP', '/%6dcp', '/mcp;x', '/metrics', '/healthz']) {
    const { statusCode } = await request(url + path, { method: 'POST', headers, body: call(LIST) });
    expect(statusCode, path).toBe(404);
  }
  expect(reasonOf(await callerOf(`${url}/mcp?access_token=${root.token}`).call('list_cases'))).toBe(
    'missing_token',
  );
  expect(upstream.received).toEqual([]);

  await callerOf(`${url}/mcp?admin=1`, root.token).call('list_cases');
  expect(upstream.last.url).toBe('/mcp');
});

test('headers cross by allowlist in both directions', async () => {
  const auth = { bearer: 'service-token', headers: { 'X-Api-Key': 'key' } };
  const { bob, upstream } = await startGateway({ cases: { auth } });
  upstream.answer = (exchange) =>
    exchange.result(
      {},
      {
        'set-cookie': 'a=b',
        etag: '"1"',
        'cache-control': 'public',
        'x-internal': '1',
        'www-authenticate': 'Basic',
      },
    );
  const { headers } = await bob.call(
    'list_cases',
    {},
    { cookie: 'c=d', 'gatehouse-identity': 'forged', 'x-forwarded-for': '10.0.0.1', 'x-api-key': 'mine' },
  );

  expect(Object.keys(upstream.last.headers).sort()).toEqual([
    'accept',
    'accept-encoding',
    'authorization',
    'connection',
    'content-length',
    'content-type',
    'host',
    'x-api-key',
  ]);
  expect(upstream.last.headers).toMatchObject({ authorization: 'Bearer service-token', 'x-api-key': 'key' });
  expect(Object.keys(headers).filter((name) => /cookie|etag|internal|authenticate/.test(name))).toEqual([]);
  expect(headers['cache-control']).toBe('no-store');
});
