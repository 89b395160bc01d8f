/* oxlint-disable unicorn/no-thenable -- `then` is a key of the config, and never a function */
import { setImmediate as turn } from 'node:timers/promises';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly, notification, resultOf } from '../support/upstream.js';
import { CARD, CARD_SAMPLES, SECRET_SAMPLES, TOKEN } from './samples.js';
import { spelling, spellNested } from './spellings.js';

const MARKERS = /\[redacted:[\w-]+:[\da-f]{8}\]/g;
const plain = (text) => text.replaceAll(MARKERS, '§');
const scanning = (...scan) => ({ guards: [{ name: 'dlp', scan }] });
const REDACT = scanning({ find: ['secrets', 'cards'] });
const REFUSE = scanning({ find: 'secrets', then: 'refuse' });
const said = (text) => ({ content: [{ type: 'text', text }] });
const onCall = (answer) => ({
  answer: (exchange) =>
    exchange.message?.method === 'tools/call' ? answer(exchange) : answerPlainly(exchange),
});
const saying = (text) => onCall((exchange) => exchange.result(said(text)));
const textOf = ({ json }) => plain(json.result.content[0].text);

/** `@` stands for a finding, and `#` for the request's id. */
const ANSWERS = [
  '{"jsonrpc":"2.0","id":#,"result":{"content":[{"type":"text","text":"a @ b"}], "structuredContent":{"@":["@",1.0]}}}',
  '{"jsonrpc":"2.0","id":#,"result":{"content":[{"type":"resource","resource":{"uri":"x:@","text":"@"}}],"_meta":{"k":"@"}}}',
  '{"jsonrpc":"2.0","id":#,"result":{"messages":[{"content":{"text":"@"}}],"contents":[{"uri":"cases://all","text":"@"}]}}',
  '{"jsonrpc":"2.0","id":#,"error":{"code":1,"message":"@","data":{"id":"@"}}}',
  '{"jsonrpc":"2.0","id":"another","result":{"a":"@"}}',
  '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"message":"@"}}',
  '{"jsonrpc":"2.0","method":"notifications/message","params":{"data":{"taskId":"@"}}}',
];

test('no finding reaches the client, in any answer, spelling or chunks, and every other byte is unchanged', async () => {
  const { bob, upstream, logs, records, close } = await startGateway(REDACT);
  const { FUZZ_RUNS = 0, FUZZ_SEED = 1 } = process.env;
  const cases = await fc.sample(
    fc.tuple(
      fc.constantFrom(...SECRET_SAMPLES, ...CARD_SAMPLES),
      fc.array(spelling, { minLength: 1, maxLength: 2 }),
      fc.array(fc.nat(), { maxLength: 3 }),
      fc.boolean(),
    ),
    { numRuns: Math.max(105, FUZZ_RUNS / 20), seed: Number(FUZZ_SEED) },
  );
  for (const [id, [finding, levels, cuts, mayBeBody]] of cases.entries()) {
    const template = ANSWERS[id % ANSWERS.length];
    const isBody = mayBeBody && template.includes('#');
    const fill = (text) => template.replace('#', id).replaceAll('@', () => text);
    const written = fill(spellNested(finding, levels));
    const body = isBody ? written : `data: ${written}\n\n`;
    upstream.answer = async ({ response }) => {
      response.writeHead(200, { 'content-type': isBody ? 'application/json' : 'text/event-stream' });
      const ends = [0, ...cuts.map((cut) => cut % body.length), body.length].toSorted((a, b) => a - b);
      for (const [at, end] of ends.slice(1).entries()) await turn(response.write(body.slice(ends[at], end)));
      response.end();
    };
    const answer = await bob.post(rpc('tools/call', { name: 'list_cases' }, id));
    const shown = isBody ? answer.text : answer.events[0].data;
    if (levels.length === 1) expect(plain(shown)).toBe(fill('§'));
    else
      expect(plain(JSON.stringify(JSON.parse(shown)))).toBe(
        JSON.stringify(JSON.parse(fill(String.raw`{\"v\":\"§\"}`))),
      );
  }
  await close();
  expect(JSON.stringify([logs, records()])).not.toContain(TOKEN);
});

test('the same secret is redacted in text, in structuredContent and in JSON inside text, and is counted', async () => {
  const result = {
    ...said(JSON.stringify({ token: TOKEN })),
    structuredContent: { token: TOKEN, card: CARD },
  };
  const gateway = await startGateway(
    REDACT,
    onCall((exchange) => exchange.result(result)),
  );
  const seen = await (await connect(SDK_1, gateway.bob)).callTool({ name: 'list_cases' });
  expect(seen.structuredContent.card).toMatch(/^\[redacted:cards:/);
  expect(JSON.parse(plain(JSON.stringify(seen)))).toEqual({
    ...said('{"token":"§"}'),
    structuredContent: { token: '§', card: '§' },
  });
  expect(await gateway.metrics()).toContain('gatehouse_findings_total{upstream="cases",kind="secrets"} 2');
  await gateway.close();
  expect(gateway.records('success')).toMatchObject([{ found: { secrets: 2, cards: 1 } }]);
});

test('ids, cursors, images and listings are left alone', async () => {
  const image = { type: 'image', data: `${'A'.repeat(300)}123456` };
  const { bob } = await startGateway(
    { detectors: { digits: { pattern: String.raw`\d{6}` } }, ...scanning({ find: 'digits' }) },
    {
      answer: ({ message, result }) =>
        result(
          message.method === 'tools/list'
            ? { tools: [{ name: 'list_123456' }] }
            : { content: [image], nextCursor: '123456', n: '123456' },
        ),
    },
  );
  const { text } = await bob.post(rpc('tools/call', { name: 'list_cases' }, 123_456));
  expect(JSON.parse(plain(text))).toEqual(
    resultOf(123_456, { content: [image], nextCursor: '123456', n: '§' }),
  );
  expect((await bob.ask('tools/list')).json.result.tools).toEqual([{ name: 'list_123456' }]);
});

test("a call's result is scanned when it arrives as the answer to a listing", async () => {
  const { bob } = await startGateway(REDACT, { answer: (exchange) => exchange.result(said(TOKEN)) });
  expect(textOf(await bob.ask('tools/list'))).toBe('§');
});

test('a rule with tools scans only those, and record changes nothing', async () => {
  const rules = scanning({ find: 'secrets', tools: 'UPDATE_*' }, { find: 'cards', then: 'record' });
  const { alice, records, close } = await startGateway(rules, saying(`${TOKEN} ${CARD}`));
  expect(textOf(await alice.call('list_cases'))).toBe(`${TOKEN} ${CARD}`);
  expect(textOf(await alice.call('update_case'))).toBe(`§ ${CARD}`);
  await close();
  expect(records('success').map(({ found }) => found)).toEqual([{ cards: 1 }, { secrets: 1, cards: 1 }]);
});

test.each([
  ['its result', (exchange) => exchange.result(said(TOKEN))],
  ['its log', (exchange) => exchange.stream().event(notification('notifications/message', { data: TOKEN }))],
])('refuse withholds a call with a finding in %s, and says that it ran', async (_, answer) => {
  const { bob, records, close } = await startGateway(REFUSE, onCall(answer));
  const refused = await bob.call('list_cases');
  expect(textOf(refused)).toMatch(/^content_denied: the call ran.*\(secrets\)/);
  expect(refused.text).not.toContain(TOKEN);
  await close();
  expect(records('failure')).toMatchObject([{ reason: 'content_denied', found: { secrets: 1 } }]);
});

test.each([
  [REDACT, /^§$/],
  [REFUSE, /^content_denied/],
])('a resumed stream and a task result are scanned too', async (rules, expected) => {
  const { bob, upstream, records, close } = await startGateway(rules);
  const session = await bob.inSession();
  upstream.answer = (exchange) => exchange.stream().event('', 'first').response.end();
  const broken = await session.post(rpc('tools/call', { name: 'list_cases' }, 'mine'));
  upstream.answer = (exchange) =>
    exchange
      .stream()
      .event(resultOf('mine', said(TOKEN)))
      .response.end();
  const resumed = await session.send('GET', undefined, { 'last-event-id': broken.events[0].id });
  expect([resumed.json.id, textOf(resumed)]).toEqual(['mine', expect.stringMatching(expected)]);

  upstream.answer = ({ message, result }) =>
    result(message.method === 'tools/call' ? { task: { taskId: 't' } } : said(TOKEN));
  const { task } = (await session.ask('tools/call', { name: 'list_cases', task: {} })).json.result;
  const fetched = await session.ask('tasks/result', task);
  expect(fetched.json.error?.message ?? textOf(fetched)).toMatch(expected);
  await close();
  expect(records('scan')).toMatchObject([{ capability: 'list_cases', sub: 'bob', found: { secrets: 1 } }]);
});

test('a finding sets its mark before the result leaves', async () => {
  const tools = { list_cases: 'cases:read', post: { permission: 'cases:read', refuseAfter: 'private' } };
  const { bob, alice, upstream } = await startGateway(
    { ...scanning({ find: 'secrets', marks: 'private' }), cases: { tools } },
    saying(TOKEN),
  );
  await bob.call('list_cases');
  expect(reasonOf(await bob.call('post'))).toBe('flow_denied');
  expect(upstream.calls).toHaveLength(1);
  expect(reasonOf(await alice.call('post'))).toBeUndefined();
});

test('a result with too many findings to redact is refused', async () => {
  const { bob } = await startGateway(REDACT, saying(`${CARD},`.repeat(50_001)));
  expect(textOf(await bob.call('list_cases'))).toMatch(/^content_denied: .*too much/);
});

test('arguments are refused or recorded, never rewritten, and stay out of the trail', async () => {
  const rules = scanning(
    { find: 'secrets', in: 'arguments' },
    { find: 'cards', in: 'arguments', then: 'record' },
  );
  const { alice, upstream, records, close } = await startGateway({ ...rules, audit: { arguments: 'full' } });
  expect(reasonOf(await alice.call('update_case', { id: TOKEN }))).toBe('content_denied');
  expect(reasonOf(await alice.read(`case://${TOKEN}`))).toBe('content_denied');
  expect(upstream.received).toEqual([]);
  await alice.call('update_case', { id: CARD });
  expect(upstream.last.message.params.arguments).toEqual({ id: CARD });
  await close();
  const denial = { by: 'guards.dlp', found: { secrets: 1 } };
  expect(records('denied', 'attempt')).toMatchObject([denial, denial, { found: { cards: 1 } }]);
  expect(JSON.stringify(records())).not.toMatch(new RegExp(`${TOKEN}|${CARD}`));
});

const object = (properties, rest) => ({ type: 'object', properties, ...rest });
test.each([
  [
    'a plain string',
    object({ v: { type: 'string' }, n: { type: 'number', format: 'double' } }),
    { v: CARD },
    true,
  ],
  ['a free key', object({}), { [CARD]: 1 }, true],
  ['a number', object({ v: { type: 'integer' } }), { v: Number(CARD) }, false],
  ['a pattern', object({ v: { anyOf: [{ type: 'null' }, { pattern: '^[0-9]+$' }] } }), { v: CARD }, false],
  [
    'a length',
    object({ v: { items: { $ref: '#/$defs/c' } } }, { $defs: { c: { maxLength: 16 } } }),
    { v: [CARD] },
    false,
  ],
  ['a required key', object({}, { required: [CARD] }), { [CARD]: 1 }, false],
])(
  "a finding in %s passes the client's check of the output schema, or is refused readably",
  async (_, outputSchema, structuredContent, passes) => {
    const { bob } = await startGateway(REDACT, {
      answer(exchange) {
        const method = exchange.message?.method;
        if (method === 'tools/list')
          exchange.result({ tools: [{ name: 'list_cases', inputSchema: object({}), outputSchema }] });
        else if (method === 'tools/call') exchange.result({ content: [], structuredContent });
        else answerPlainly(exchange);
      },
    });
    const client = await connect(SDK_1, bob);
    await client.listTools();
    const seen = JSON.stringify(await client.callTool({ name: 'list_cases' }));
    expect(seen).toMatch(passes ? /redacted:cards/ : /content_denied.*output schema/);
    expect(seen).not.toContain(CARD);
  },
);

test('onResult sees the redacted answer of each call, and withholds it by rejecting', async () => {
  const seen = [];
  const onResult = async ({ capability, principal, result }) => {
    await turn(seen.push([principal.sub, capability, plain(result.content[0].text)]));
    if (capability === 'update_case') throw new Error('no');
  };
  const { alice } = await startGateway(REDACT, { ...saying(TOKEN), onResult });
  await alice.ask('ping');
  expect(textOf(await alice.call('list_cases'))).toBe('§');
  expect(textOf(await alice.call('update_case'))).toMatch(/^content_denied: the call ran/);
  expect(seen).toEqual([
    ['alice', 'list_cases', '§'],
    ['alice', 'update_case', '§'],
  ]);
});

test.each([
  [scanning({ find: 'secret' }), /secret.*secrets/s],
  [scanning({ find: 'secrets', in: 'arguments', then: 'redact' }), /never rewritten/],
  [{ detectors: { id: { pattern: '(' } } }, /RE2/],
  [{ detectors: { cards: { pattern: 'a' } } }, /built in/],
])('a scan that cannot work fails the load', (changes, message) =>
  expect(startGateway(changes)).rejects.toThrow(message),
);
