import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf, rpc } from '../support/caller.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { answerPlainly, resultOf } from '../support/upstream.js';

const MIB = 2 ** 20;
const heldBytes = async ({ metrics }) => Number(/^gatehouse_held_bytes (\d+)/m.exec(await metrics())[1]);
const hangs = (exchange) => exchange.message.params.arguments?.hang || answerPlainly(exchange);

/** Sends calls of this size one by one, to a tool that never answers, until one is refused. */
async function fill({ upstream }, caller, size) {
  const waiting = [];
  for (;;) {
    const before = upstream.calls.length;
    let refused;
    const answer = caller.call('list_cases', { hang: true, text: 'x'.repeat(size) });
    void answer.then(
      (given) => (refused = given),
      () => {},
    );
    await expect.poll(() => refused !== undefined || upstream.calls.length > before).toBe(true);
    if (upstream.calls.length === before) return { waiting, refused };
    waiting.push(answer);
  }
}

test('past the cap for the process the heaviest caller is refused, and lighter ones are served', async () => {
  const gateway = await startGateway({ limits: { totalMemory: '8MiB' } }, { answer: hangs });
  const { alice, bob, root } = gateway;
  const { waiting, refused } = await fill(gateway, alice, MIB);
  expect([waiting.length, refused.status, reasonOf(refused), refused.headers['retry-after']]).toEqual([
    5,
    503,
    'overloaded',
    '1',
  ]);
  await fill(gateway, alice, 200_000);

  expect(reasonOf(await bob.call('list_cases'))).toBeUndefined();
  expect(reasonOf(await root.call('list_cases', { text: 'x'.repeat(MIB / 2) }))).toBeUndefined();
  const shed = await Promise.race(waiting);
  expect([shed.status, shed.json.error.message]).toEqual([
    503,
    expect.stringContaining('may still have run'),
  ]);
  expect(await heldBytes(gateway)).toBeLessThan(8 * MIB);

  for (const call of gateway.upstream.calls.filter(({ closed }) => !closed)) answerPlainly(call);
  await expect.poll(() => heldBytes(gateway)).toBe(0);
});

test.each(['whole', 'streamed'])('%s results for a slow reader count once', async (form) => {
  const text = 'x'.repeat(6 * MIB);
  const answer = (call) =>
    form === 'whole' ? call.result({ text }) : call.stream().event(resultOf(1, { text })).response.end();
  const { bob, records } = await startGateway({ limits: { memory: '33MiB' } }, { answer });
  const unread = [];
  for (let sent = 1; sent <= 5; sent++) {
    const headers = { authorization: `Bearer ${bob.token}`, 'content-type': 'application/json' };
    const call = request(bob.url, { method: 'POST', headers }).end(
      JSON.stringify(rpc('tools/call', { name: 'list_cases' }, 1)),
    );
    unread.push((await once(call, 'response'))[0]);
    await expect.poll(() => records('success', 'failure')).toHaveLength(sent);
  }
  expect(records('failure')).toEqual([]);
  for (const response of unread)
    expect(await response.reduce((size, chunk) => size + chunk.length, 0)).toBeGreaterThan(text.length);
});

test('the large arguments of a caller who is paused or not permitted are never parsed', async () => {
  const { alice, bob, admin, upstream, records } = await startWithAdmin();
  // Parsing would find the repeated key, and answer 400.
  const body = (name) =>
    `{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"${name}","arguments":{"a":"${'x'.repeat(MIB)}","a":1}}}`;
  expect((await alice.post(body('delete_case'))).json).toMatchObject({ id: 9, error: { code: -32600 } });
  expect(reasonOf(await bob.post(body('delete_case')))).toBe('policy_denied');
  await admin.otto.control('pause', { paused: true, match: { sub: PEOPLE.alice.sub } });
  expect((await alice.post(body('delete_case'))).json).toMatchObject({
    id: 9,
    result: { _meta: { 'gatehouse/reason': 'paused' } },
  });
  expect(records('denied').at(-1)).toMatchObject({ capability: 'delete_case', reason: 'paused' });
  expect(upstream.received).toEqual([]);
});

test('large arguments are checked, digested and forwarded as small ones are', async () => {
  const tools = { list_cases: { permission: 'cases:read', when: 'args.team == "a"' } };
  const { bob, upstream, records } = await startGateway({ cases: { tools } });
  const keys = Array.from({ length: 20_000 }, (_, at) => `"k${at}":12345678901234567890`);
  const body = (members) =>
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":{${members}},"name":"list_cases"}}`;
  expect(reasonOf(await bob.post(body([...keys, '"team":"b"'])))).toBe('argument_denied');
  expect(reasonOf(await bob.post(body(['"Team":"b"', ...keys, '"team":"a"'])))).toBe('argument_denied');
  expect(reasonOf(await bob.post(body(['"team":"b"', ...keys, '"team":"a"'])))).toBe('invalid_request');
  expect(reasonOf(await bob.post(body([...keys, '"team":"a"', '"x":{"__proto__":1}'])))).toBe(
    'invalid_request',
  );
  expect(upstream.received).toEqual([]);

  const bodies = [
    [...keys, '"team":"a"'],
    ['"team":"a"', ...keys.toReversed()],
    ['"team":"a"', ...keys.slice(1)],
  ].map(body);
  for (const each of bodies) await bob.post(each);
  expect(upstream.received.every((each, at) => each.body === bodies[at])).toBe(true);
  const [first, reversed, other] = records('attempt').map(({ argumentsDigest }) => argumentsDigest);
  expect([reversed === first, other === first]).toEqual([true, false]);
});

const hanging = (args) =>
  JSON.stringify(rpc('tools/call', { name: 'list_cases', arguments: { hang: true, ...args } }));
const TEXT = { text: 'x'.repeat(20_000) };

test.each([
  ['the padding of a batch of one', `[${hanging(TEXT)}${' '.repeat(MIB)}]`, MIB],
  ['a member that a repair removes', hanging(TEXT).replace('{', `{"extra":"${'x'.repeat(MIB)}",`), MIB],
  // V8 takes 64 bytes for each of these objects.
  ['the parsed form of a small message', hanging({ rows: Array(5000).fill({}) }), 5000 * 64],
])('%s counts for as long as its call waits', async (_, body, least) => {
  const gateway = await startGateway({}, { answer: hangs });
  const answer = gateway.bob.post(body);
  await expect.poll(() => gateway.upstream.calls).toHaveLength(1);
  expect(await heldBytes(gateway)).toBeGreaterThan(least);
  answerPlainly(gateway.upstream.last);
  expect((await answer).json.result).toBeDefined();
  await expect.poll(() => heldBytes(gateway)).toBe(0);
});
