import { expect, test } from 'vitest';
import { rpc, STATELESS } from '../support/caller.js';
import { notification, resultOf } from '../support/upstream.js';
import { ANY, namesIn, startEndpoint, startMember, startPair, tool } from './world.js';

const progress = (progressToken, message) =>
  notification('notifications/progress', { progressToken, progress: 1, message });
const updated = (uri) => notification('notifications/resources/updated', { uri });
const tokenOf = ({ message }) => message.params._meta.progressToken;
const withToken = (name, progressToken) => rpc('tools/call', { name, _meta: { progressToken } });
const ACKNOWLEDGED = 'notifications/subscriptions/acknowledged';

/** Answers with a stream that holds these messages before the result. */
const after = (messagesFor) => (exchange) => {
  exchange.stream();
  for (const message of messagesFor(exchange)) exchange.event(message);
  exchange.event(resultOf(exchange.message.id, { content: [] })).response.end();
};

function speakStateless(...members) {
  for (const { on } of members)
    on['server/discover'] = ({ result }) => result({ supportedVersions: [STATELESS], capabilities: {} });
}

test('a member reports progress on its own calls, on any stream, and on no other', async () => {
  const gateway = await startPair();
  const { a, b } = gateway;
  const bob = await gateway.bob.inSession();
  const stream = await bob.open('GET');
  b.on['tools/call'] = (exchange) => exchange.stream();
  await bob.open('POST', withToken('b_read', 7));
  const forged = [7, '7', tokenOf(b.calls[0])].map((token) => progress(token, 'forged'));

  a.on['tools/call'] = after((exchange) => [...forged, progress(tokenOf(exchange), 'own')]);
  expect((await bob.post(withToken('a_read', 8))).messages.slice(0, -1)).toEqual([progress(8, 'own')]);
  await expect.poll(() => a.got('GET').length).toBe(1);
  for (const message of [...forged, progress(tokenOf(a.calls[0]), 'later')]) a.got('GET')[0].event(message);
  await expect.poll(() => stream.messages).toEqual([progress(8, 'later')]);
});

test("on a call's stream, a member cannot end the client's subscription or announce another's resource", async () => {
  const [a, b] = [await startMember('a'), await startMember('b')];
  speakStateless(a);
  const { bob } = await startEndpoint({
    a: { url: a.url, tools: ANY, resources: { 'file:///{+path}': 'cases:read' } },
    b: { url: b.url, resources: { 'file:///b/{+path}': 'cases:read' } },
  });
  a.on['tools/call'] = after(() => [
    notification('notifications/cancelled', { requestId: 'listen:0' }),
    updated('file:///b/1'),
    updated('file:///a/1'),
  ]);
  const { messages } = await bob.askStateless('tools/call', { name: 'a_x' });
  expect(messages.slice(0, -1)).toEqual([updated('file:///a/1')]);
});

test("a member cannot put off the client's reconnection to the others", async () => {
  const { bob, a } = await startPair();
  a.on['tools/call'] = (exchange) => {
    exchange.stream().response.write('retry: 500\n\nretry: 999999999\n\n');
    exchange.event(resultOf(exchange.message.id, { content: [] })).response.end();
  };
  const { text } = await (await bob.inSession()).call('a_read');
  expect(text.match(/(?<=^retry: ?)\d+/gm)).toEqual(['500', '10000']);
});

test("a member that floods a subscription before it begins does not break another's stream", async () => {
  const { bob, a, b } = await startPair({ limits: { answerSize: '64KiB' } });
  speakStateless(a, b);
  const acknowledge = (exchange) =>
    exchange.event(notification(ACKNOWLEDGED, { notifications: exchange.message.params.notifications }));
  b.on['subscriptions/listen'] = (exchange) => acknowledge(exchange.stream());
  a.on['subscriptions/listen'] = (exchange) => {
    exchange.stream();
    for (let count = 0; count < 10; count++)
      exchange.event(notification('notifications/message', { data: 'x'.repeat(10_000) }));
  };
  const notifications = { resourceSubscriptions: ['a://1', 'b://1', 'b://2'] };
  const stream = await bob.openStateless('subscriptions/listen', { notifications });
  for (const uri of ['b://1', 'b://2']) {
    b.got('subscriptions/listen')[0].event(updated(uri));
    await expect.poll(() => stream.messages.at(-1)).toEqual(updated(uri));
  }
});

test.each([
  ['wide', Object.fromEntries(Array.from({ length: 5000 }, (_, at) => [`k${at}`, {}]))],
  ['deep', JSON.parse(`${'{"k":'.repeat(300)}0${'}'.repeat(300)}`)],
])("a member's %s capabilities stay out of the greeting, and its tools are listed", async (_, logging) => {
  const a = await startMember('a', { tools: [tool('x')] });
  a.on.initialize = ({ result }) => {
    a.sessions.add('one');
    result(
      { protocolVersion: '2025-06-18', capabilities: { tools: {}, logging } },
      { 'mcp-session-id': 'one' },
    );
  };
  const { bob } = await startEndpoint({ a: { url: a.url, tools: ANY } });
  const { json } = await bob.ask('initialize', { protocolVersion: '2025-11-25', capabilities: {} });
  expect(Object.keys(json.result.capabilities)).toEqual(['tools']);
  expect(namesIn(await (await bob.inSession()).ask('tools/list'))).toEqual(['a_x']);
});

test('a huge greeting, which would be parsed in one step, is refused', async () => {
  const { bob, a } = await startPair();
  a.on['server/discover'] = ({ result }) =>
    result({ supportedVersions: [STATELESS], capabilities: {}, padding: 'x'.repeat(2 ** 20) });
  const { json } = await bob.askStateless('tools/call', { name: 'a_read' });
  expect([json.result._meta?.['gatehouse/reason'], a.calls]).toEqual(['upstream_invalid_answer', []]);
});

test('a session that was opened to read lists is ended even if its greeting is unusable', async () => {
  const { bob, a } = await startPair();
  a.on.initialize = ({ result }) => {
    a.sessions.add('one');
    result(
      { protocolVersion: '2025-06-18', capabilities: {}, Capabilities: {} },
      { 'mcp-session-id': 'one' },
    );
  };
  await bob.inSession();
  await expect.poll(() => [a.got('initialize').length, a.sessions.size]).toEqual([1, 0]);
});
