import { expect, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';
import { freePort } from '../support/servers.js';
import { notification } from '../support/upstream.js';
import { ANY, namesIn, startEndpoint, startMember, startPair, startPinned, textOf, tool } from './world.js';

function movableClock() {
  let ahead = 0;
  return Object.assign(() => Date.now() + ahead, { skip: (ms) => (ahead += ms) });
}

test('two people see their own tools, and no member is contacted for one who can use nothing on it', async () => {
  const [a, b] = [
    await startMember('a', { tools: [tool('x')], instructions: 'Use x.' }),
    await startMember('b', { tools: [tool('y')], instructions: 'y'.repeat(5000) }),
  ];
  const { alice, bob } = await startEndpoint({
    a: { url: a.url, tools: ANY },
    b: { url: b.url, tools: { y: 'cases:write' } },
  });
  const greet = async (caller) =>
    (await caller.ask('initialize', { protocolVersion: '2025-11-25', capabilities: {} })).json.result;
  expect((await greet(bob)).instructions).toMatch(/: a \(a_\*\)\.\n\n## a\nUse x\.$/);
  expect(namesIn(await (await bob.inSession()).ask('tools/list'))).toEqual(['a_x']);
  expect(b.received).toEqual([]);

  const { instructions, capabilities } = await greet(alice);
  expect(instructions).toMatch(/Use x\.\n\n## b\ny+…$/);
  expect(instructions).toHaveLength(2048);
  expect(capabilities).toEqual({ tools: { listChanged: true }, logging: {} });
  expect(namesIn(await (await alice.inSession()).ask('tools/list'))).toEqual(['a_x', 'b_y']);
});

test('a client that ignores nextCursor sees every tool, each as its server wrote it', async () => {
  const written =
    '"inputSchema":{"type":"object","maximum":9007199254740993},"annotations":{"readOnlyHint":false},"x-odd":[1.0]}';
  const a = await startMember(
    'a',
    {},
    {
      'tools/list': ({ message: { id, params }, json }) => {
        const page = Number(params.cursor ?? 0);
        json(
          `{"jsonrpc":"2.0","id":"${id}","result":{"tools":[{"name":"t${page}",${written}]${page < 2 ? `,"nextCursor":"${page + 1}"` : ''}}}`,
        );
      },
    },
  );
  const { bob } = await startEndpoint({ a: { url: a.url, tools: ANY } });
  const answer = await (await bob.inSession()).ask('tools/list');
  expect(answer.text).toContain(
    `"result":{"tools":[${[0, 1, 2].map((page) => `{"name":"a_t${page}",${written}`).join()}]}`,
  );
});

test.each([
  ['is down', undefined],
  ['pages for ever', ({ result }) => result({ tools: [tool('again')], nextCursor: 'more' })],
  ['answers with rubbish', ({ json }) => json('{"jsonrpc":')],
  [
    'lists malformed tools',
    ({ result }) => result({ tools: [{ name: 'no_schema' }, tool('odd', { description: 7 })] }),
  ],
])('the others work while one member %s', async (_, list) => {
  const [good, bad] = [
    await startMember('good', { tools: [tool('x')] }),
    await startMember('bad', {}, { 'tools/list': list }),
  ];
  const url = list ? bad.url : `http://127.0.0.1:${await freePort()}/mcp`;
  const gateway = await startEndpoint({ bad: { url, tools: ANY }, good: { url: good.url, tools: ANY } });
  const bob = await gateway.bob.inSession();
  expect(namesIn(await bob.ask('tools/list'))).toEqual(['good_x']);
  expect(textOf(await bob.call('good_x'))).toBe('good x');
});

test('a member that goes down is listed from its last good tools, and fails its own calls readably', async () => {
  const clock = movableClock();
  const gateway = await startPair({}, { clock });
  const bob = await gateway.bob.inSession();
  gateway.a.answer = ({ response }) => response.writeHead(503).end();
  clock.skip(31_000);
  expect(namesIn(await bob.ask('tools/list'))).toEqual(['a_read', 'b_read']);
  const { status, json } = await bob.call('a_read');
  expect([status, json.result.isError]).toEqual([200, true]);
  expect(textOf(json.result)).toMatch(/^upstream_/);
  expect(textOf(await bob.call('b_read'))).toBe('b read');
  expect(await gateway.metrics()).toContain('gatehouse_stale_lists_total{endpoint="all",upstream="a"} 1');
  expect(await gateway.metrics()).toMatch(/gatehouse_upstream_errors_total\{upstream="a"/);
});

test('a member that was never up is listed from the lock, as far as the caller may see it', async () => {
  const url = `http://127.0.0.1:${await freePort()}/mcp`;
  const tools = { read: 'cases:read', write: 'cases:write' };
  const { bob } = await startPinned({ a: { url, tools } }, { a: { tools: [tool('read'), tool('write')] } });
  expect((await (await bob.inSession()).ask('tools/list')).json.result.tools).toEqual([tool('a_read')]);
});

test('a warm list contacts no member, and one that the session uses is listed in that session', async () => {
  const { bob, a, b } = await startPair();
  await bob.inSession();
  await expect.poll(() => a.sessions.size + b.sessions.size).toBe(0);
  const before = b.received.length;
  const session = await bob.inSession();
  await session.call('a_read');
  a.offers.tools = [];
  expect(namesIn(await session.ask('tools/list'))).toEqual(['b_read']);
  expect(namesIn(await (await bob.inSession()).ask('tools/list'))).toEqual(['a_read', 'b_read']);
  expect([a.sessions.size, b.received.length]).toEqual([1, before]);
});

test('a list is never shared between callers whom the member tells apart', async () => {
  const subOf = ({ headers }) =>
    JSON.parse(Buffer.from(headers['gatehouse-identity'].split('.')[1], 'base64url')).sub.split('#')[1];
  const a = await startMember(
    'a',
    {},
    { 'tools/list': (exchange) => exchange.result({ tools: [tool(subOf(exchange))] }) },
  );
  const gateway = await startEndpoint({ a: { url: a.url, tools: ANY, identity: true } });
  for (const sub of ['bob', 'ben']) {
    const session = await (await gateway.as({ ...PEOPLE.bob, sub })).inSession();
    expect(namesIn(await session.ask('tools/list'))).toEqual([`a_${sub}`]);
  }
});

test("resources are paged under a cursor that is the caller's own", async () => {
  const { alice, bob, a, b } = await startPair();
  const resource = (uri) => ({ uri, name: uri });
  a.on['resources/list'] = ({ message, result }) =>
    result(
      message.params.cursor
        ? { resources: [resource('a://2')] }
        : { resources: [resource('a://1'), resource('b://9')], nextCursor: 'inner' },
    );
  b.offers.resources = [resource('b://1')];
  const session = await bob.inSession();
  const first = await session.ask('resources/list');
  const { nextCursor: cursor } = first.json.result;
  expect(namesIn(first, 'resources')).toEqual(['a://1', 'b://1']);
  expect((await session.ask('resources/list', { cursor })).json.result).toEqual({
    resources: [resource('a://2')],
  });
  for (const [caller, given] of [
    [alice, cursor],
    [session, 'inner'],
  ])
    expect(reasonOf(await caller.ask('resources/list', { cursor: given }))).toBe('invalid_params');
});

test("a member's list_changed and a reload both reach the client, and the next list is new", async () => {
  const gateway = await startPair();
  const { a, upstreams } = gateway;
  const bob = await gateway.bob.inSession();
  const stream = await bob.open('GET');
  await bob.call('a_read');
  await expect.poll(() => a.got('GET').length).toBe(1);
  const changed = notification('notifications/tools/list_changed');
  a.got('GET')[0].event(changed);
  await expect.poll(() => stream.messages).toEqual([changed]);

  const endpoints = { all: { path: '/mcp', upstreams: ['a', 'b'] } };
  await gateway.reload({
    cases: { path: '/cases/mcp' },
    endpoints,
    upstreams: { ...upstreams, b: { ...upstreams.b, prefix: 'new_' } },
  });
  await expect.poll(() => stream.messages.slice(1)).toContainEqual(changed);
  expect(namesIn(await bob.ask('tools/list'))).toEqual(['a_read', 'new_read']);
});

test('one subscriptions/listen follows each resource on its own member, under one acknowledgement', async () => {
  const { bob, a, b } = await startPair();
  for (const member of [a, b]) {
    member.on['server/discover'] = ({ result }) =>
      result({ supportedVersions: ['2026-07-28'], capabilities: {} });
    member.on['subscriptions/listen'] = (exchange) =>
      exchange.stream().event(
        notification('notifications/subscriptions/acknowledged', {
          notifications: exchange.message.params.notifications,
        }),
      );
  }
  const listen = (...resourceSubscriptions) =>
    bob.openStateless('subscriptions/listen', { notifications: { resourceSubscriptions } });
  expect((await listen('a://1', 'c://1')).status).toBe(403);
  expect(a.received).toEqual([]);

  const stream = await listen('a://1', 'b://2');
  const updated = notification('notifications/resources/updated', { uri: 'b://2' });
  b.last.event(updated);
  await expect.poll(() => stream.messages.slice(1)).toEqual([updated]);
  expect(stream.messages[0].params.notifications.resourceSubscriptions.sort()).toEqual(['a://1', 'b://2']);
  expect([a, b].map(({ last }) => last.message.params.notifications)).toEqual([
    { resourceSubscriptions: ['a://1'] },
    { resourceSubscriptions: ['b://2'] },
  ]);
  stream.hangUp();
  await expect.poll(() => a.last.closed && b.last.closed).toBe(true);
});
