import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { rpc } from '../support/caller.js';
import { ALL_CLIENTS, CLIENT_2_STATELESS, connect } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly, notification, resultOf } from '../support/upstream.js';

const tool = (name) => ({ name, inputSchema: { type: 'object' } });
const TOOLS = { tools: ['list_cases', 'delete_case', 'undeclared'].map(tool) };
const names = ({ result }) => result.tools.map(({ name }) => name);

test('all four lists show a caller only what they may use', async () => {
  const { alice, bob, upstream } = await startGateway();
  const lists = {
    'tools/list': TOOLS,
    'prompts/list': {
      prompts: [{ name: 'summarise' }, { name: 'triage_case' }, { name: 'undeclared' }, 'stray', {}],
    },
    'resources/list': { resources: [{ uri: 'cases://all' }, { uri: 'case://secret' }, { uri: 'other://1' }] },
    'resources/templates/list': {
      resourceTemplates: [{ uriTemplate: 'case://{case_id}' }, { uriTemplate: 'file:///{path}' }],
    },
  };
  upstream.answer = (exchange) => exchange.result(lists[exchange.message.method]);
  const seenBy = (caller) =>
    Promise.all(
      Object.keys(lists).map(async (method) =>
        Object.values((await caller.ask(method)).json.result)[0].map((each) => Object.values(each)[0]),
      ),
    );
  expect(await seenBy(bob)).toEqual([['list_cases'], ['summarise'], ['cases://all'], ['case://{case_id}']]);
  expect(await seenBy(alice)).toEqual([
    ['list_cases', 'delete_case'],
    ['summarise', 'triage_case'],
    ['cases://all', 'case://secret'],
    ['case://{case_id}'],
  ]);
});

test('a tool with a condition or a scope is listed', async () => {
  const tools = { list_cases: { permission: 'cases:read', when: 'args.a == 1', scopes: 'more' } };
  const { bob } = await startGateway({ cases: { tools } }, { answer: (exchange) => exchange.result(TOOLS) });
  expect(names((await bob.ask('tools/list')).json)).toEqual(['list_cases']);
});

test('a list is filtered after a comment and a notification, and on any stream', async () => {
  const { bob, upstream } = await startGateway();
  upstream.answer = ({ stream, message, response }) => {
    const exchange = stream();
    response.write(': hello\n\n');
    exchange
      .event(notification('notifications/message', {}), 'e1')
      .event(resultOf(message?.id ?? 99, TOOLS), 'e2');
    response.end();
  };
  const listed = await bob.ask('tools/list');
  expect(listed.messages).toHaveLength(2);
  expect(names(listed.json)).toEqual(['list_cases']);
  expect(names((await bob.call('list_cases')).json)).toEqual(['list_cases']);

  const replayed = await bob.send('GET', undefined, { 'last-event-id': listed.events[0].id });
  expect(upstream.last.headers['last-event-id']).toBe('e1');
  expect(names(replayed.json)).toEqual(['list_cases']);
});

test('an unusual answer is filtered or refused, never passed whole', async () => {
  const { bob, upstream } = await startGateway();
  const list = JSON.stringify(resultOf(1, TOOLS));
  const json = { 'content-type': 'application/json' };
  const answers = [
    [200, { 'content-type': 'Application/JSON ; charset=utf-8' }, list, 200],
    [200, { 'content-type': 'text/plain' }, list, 200],
    [200, {}, list, 200],
    [201, json, list, 201],
    [500, json, list, 500],
    [200, { 'content-type': 'TEXT/Event-Stream;charset=UTF-8' }, `event: other\ndata: ${list}\n\n`, 200],
    [200, json, list.replace('"tools"', '"t\\u006fols"'), 200],
    [200, json, `data: ${list}\n\n`, 502],
    [200, { ...json, 'content-encoding': 'gzip' }, gzipSync(list), 200],
    [200, { ...json, 'content-encoding': 'gzip, br' }, gzipSync(list), 502],
    [200, json, Buffer.from(list, 'utf16le'), 502],
    [200, json, `[${list}]`, 200],
    [200, json, `[[${list}]]`, 502],
    [200, json, list.replace('{"name":"delete_case"', '{"name":"list_a","Name":"delete_case"'), 200],
    [200, json, list.replace('{"name":"delete_case"', '{"name":"delete_case","name":"list_a"'), 200],
    [200, json, list.replace('"tools"', '"Tools"'), 502],
    [200, json, `${list.slice(0, -1)},"result":{}}`, 502],
    [200, json, JSON.stringify(resultOf(1, { tools: { 0: tool('delete_case') } })), 502],
    [200, json, JSON.stringify(TOOLS), 502],
    [404, json, JSON.stringify(TOOLS), 404],
    [302, { ...json, location: '/elsewhere' }, list, 502],
    [200, { 'content-type': 'text/event-stream' }, `data: [${list}]\n\n`, 200],
  ];
  for (const [index, [status, headers, body, expected]] of answers.entries()) {
    upstream.answer = ({ response }) => response.writeHead(status, headers).end(body);
    const answer = await bob.post(rpc('tools/list', {}, 1));
    expect(answer.status, `answer ${index}`).toBe(expected);
    expect(answer.text, `answer ${index}`).not.toContain('delete_case');
  }
  expect(upstream.received).toHaveLength(answers.length);
});

test.each(ALL_CLIENTS.filter((kind) => kind !== CLIENT_2_STATELESS))(
  '%s gets past a page that is wholly hidden',
  async (kind) => {
    const { bob, upstream } = await startGateway();
    const pages = [['list_a'], ['delete_case'], ['list_c']];
    upstream.answer = (exchange) => {
      if (exchange.message?.method !== 'tools/list') return answerPlainly(exchange);
      const page = Number(exchange.message.params?.cursor ?? 0);
      exchange.result({ tools: pages[page].map(tool), nextCursor: page < 2 ? `${page + 1}` : undefined });
    };
    const client = await connect(kind, bob);
    const seen = [];
    let cursor;
    do {
      const page = await client.listTools({ cursor });
      seen.push(...page.tools.map(({ name }) => name));
      cursor = page.nextCursor;
    } while (cursor);
    expect(seen).toEqual(['list_a', 'list_c']);
  },
);

test('every other byte of a list is kept, and it is never cached in public', async () => {
  const { bob, upstream } = await startGateway();
  const kept =
    '{"name":"list_cases", "inputSchema":{"maximum":9007199254740993,"x":1.0,"é":"\\u00e9"},"future":[]}';
  const answer = (id, tools, scope) =>
    `{"result":{"resultType":"complete","tools":[${tools}],"ttlMs":1e3,"cacheScope":"${scope}","_meta":{"a":1},"new":0},"id":${id},"jsonrpc":"2.0"}`;
  for (const [id, tools] of [`{"name":"delete_case"},${kept},{"name":"x"}`, kept, kept].entries()) {
    upstream.answer = (exchange) =>
      exchange.json(answer(id, tools, 'public'), { etag: '"v1"', 'cache-control': 'max-age=60' });
    const { text, headers } = await bob.post(rpc('tools/list', {}, id));
    expect(text).toBe(answer(id, kept, 'private'));
    expect([headers.etag, headers['cache-control']]).toEqual([undefined, 'no-store']);
  }
});

test('a long list that is sent again follows the caller, the id and the policy', async () => {
  const gateway = await startGateway();
  const padding = Array.from({ length: 300 }, (_, index) => tool(`hidden_${index}`));
  let tools = [...TOOLS.tools, ...padding];
  gateway.upstream.answer = (exchange) => exchange.result({ tools });
  const list = async (caller, id) => {
    const { json } = await caller.post(rpc('tools/list', {}, id));
    expect(json.id).toBe(id);
    return names(json);
  };
  for (const id of [1, 22, 'a"b', 1])
    expect(await list(gateway.alice, id)).toEqual(['list_cases', 'delete_case']);
  expect(await list(gateway.bob, 3)).toEqual(['list_cases']);
  tools = tools.with(0, tool('list_casez'));
  expect(await list(gateway.alice, 4)).toEqual(['list_casez', 'delete_case']);
  await gateway.reload({ guards: [{ denyTools: 'delete_*' }] });
  expect(await list(gateway.alice, 5)).toEqual(['list_casez']);
});

test('a server advertises only what this caller can use and the proxy passes', async () => {
  const { alice, bob, upstream } = await startGateway({
    cases: { prompts: { p: 'cases:write' }, resources: {} },
  });
  const tasks = { list: {}, cancel: {} };
  const extensions = { 'io.modelcontextprotocol/tasks': {}, 'x.test/skills': {} };
  const capabilities = {
    tools: { listChanged: true },
    prompts: {},
    resources: {},
    completions: {},
    logging: {},
    events: {},
    experimental: { x: {} },
    tasks,
    extensions,
  };
  upstream.answer = (exchange) =>
    exchange.result({ capabilities, supportedVersions: ['2099-01-01', '2026-07-28'], instructions: 'Hello' });

  const common = {
    tools: { listChanged: true },
    logging: {},
    experimental: {},
    tasks: { cancel: {} },
    extensions: { 'io.modelcontextprotocol/tasks': {} },
  };
  expect((await bob.ask('initialize', {})).json.result.capabilities).toEqual(common);
  expect((await alice.askStateless('server/discover')).json.result).toEqual({
    capabilities: { ...common, prompts: {}, completions: {} },
    supportedVersions: ['2026-07-28'],
    instructions: 'Hello',
  });
});

test('a skill without a URI is withheld where the server is not pinned, too', async () => {
  const skill = { frontmatter: { name: 'payroll', description: 'Pays people.' } };
  const { bob } = await startGateway({}, { answer: (exchange) => exchange.result({ skill }) });
  const { status, text } = await bob.ask('skills/get', { uri: 'case://1' });
  expect([status, text.includes('payroll')]).toEqual([502, false]);
});
