import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { readings, spelling, spellNested } from '../scan/spellings.js';
import { reasonOf, rpc } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';
import { answerPlainly } from '../support/upstream.js';

const SECRET = 'sk/live+4f9a2c7e1b8d5f3a';
const MARKER = /\[redacted:credential:[\da-f]{8}\]/;
const WITH_BEARER = { cases: { auth: { bearer: SECRET } } };
const saying = (words) => (exchange) =>
  exchange.message?.method === 'tools/call'
    ? exchange.result({ content: [{ type: 'text', text: words(exchange) }] })
    : answerPlainly(exchange);
const heard = async (caller) => (await caller.call('list_cases')).json.result.content[0].text;

test('a server that quotes its Authorization header does not hand it to the official client', async () => {
  const gateway = await startGateway(WITH_BEARER, {
    answer: saying(({ headers }) => `Bad: ${headers.authorization}!`),
  });
  const { content } = await (await connect(SDK_1, gateway.bob)).callTool({ name: 'list_cases' });
  expect(content[0].text.replace(MARKER, '…')).toBe('Bad: Bearer …!');
});

/** `@` stands for the credential, and `#` for the request's id. */
const ANSWERS = [
  '{"jsonrpc":"2.0","id":#,"result":{"content":[{"type":"text","text":"a @ b"}],"structuredContent":{"@":["@"]}}}',
  '{"jsonrpc":"2.0","id":#,"result":{"content":[{"type":"resource","resource":{"uri":"x:@","text":"@"}}],"_meta":{"k":"@"}}}',
  '{"jsonrpc":"2.0","id":#,"error":{"code":1,"message":"@","data":{"sent":"@"}}}',
  '{"jsonrpc":"2.0","id":#,"result":{"tools":[{"name":"list_@","description":"@"}],"nextCursor":"@"}}',
  '{"jsonrpc":"2.0","id":#,"result":{"contents":[{"uri":"cases://all","text":"@"}],"instructions":"@","@":1}}',
  '{"jsonrpc":"2.0","id":#,"result":{"resultType":"input_required","requestState":"@","inputRequests":{"@":{"method":"@"}}}}',
  '{"jsonrpc":"2.0","id":#,"result":{"task":{"taskId":"@","statusMessage":"@"}}}',
  '{"jsonrpc":"2.0","id":"@","result":{},"@":"@"}',
  '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"@","message":"@"}}',
  '{"jsonrpc":"2.0","method":"notifications/@","params":{"data":"@"}}',
  '{"jsonrpc":"2.0","id":"@","method":"sampling/createMessage","params":{"systemPrompt":"@"}}',
  '[{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"@"}},{"jsonrpc":"2.0","id":#,"result":{"a":"@"}}]',
  '{"jsonrpc":"2.0","id":#,"result":{"tools":[],"tools":["@"]}}',
  'Unauthorized: @',
];
const FRAMINGS = [
  ...[200, 400, 500].map((status) => (text) => [status, { 'content-type': 'application/json' }, text]),
  (text) => [
    200,
    { 'content-type': 'text/event-stream' },
    `: ${SECRET}\nid: ${SECRET}\nevent: ${SECRET}\ndata: ${text}\n\n`,
  ],
  (text) => [200, { 'content-type': 'text/event-stream' }, `data: ${text}\n\n`],
  (text) => [429, { 'retry-after': SECRET, allow: SECRET, 'mcp-protocol-version': SECRET }, text],
  (text) => [200, { 'mcp-session-id': SECRET, 'x-debug': SECRET }, text],
  (text) => [307, { location: `/${SECRET}?${SECRET}` }, text],
];

test('the credential never reaches the client, the log or the trail, wherever and however it is written', async () => {
  const gateway = await startGateway({ ...WITH_BEARER, audit: { arguments: 'full' } });
  const { bob, upstream, logs, records } = gateway;
  const { FUZZ_RUNS = 0, FUZZ_SEED = 1 } = process.env;
  const places = ANSWERS.flatMap((answer) => FRAMINGS.map((frame) => [answer, frame]));
  const levels = fc.array(spelling, { minLength: 1, maxLength: 3 });
  const spellings = await fc.sample(levels, {
    numRuns: Math.max(2 * places.length, FUZZ_RUNS / 20),
    seed: Number(FUZZ_SEED),
  });
  let masked = 0;
  for (const [id, ways] of spellings.entries()) {
    const [template, frame] = places[id % places.length];
    const [status, headers, body] = frame(
      template.replaceAll('#', id).replaceAll('@', () => spellNested(SECRET, ways)),
    );
    upstream.answer = ({ response }) => {
      const cut = id % body.length;
      response.writeHead(status, headers).write(body.slice(0, cut), () => response.end(body.slice(cut)));
    };
    const answer = await bob.post(
      rpc('tools/call', { name: 'list_cases', arguments: { known: SECRET } }, id),
    );
    expect(readings(answer.text + JSON.stringify(answer.headers)).join(), body).not.toContain(SECRET);
    masked += MARKER.test(answer.text);
  }
  await bob.call(SECRET);
  await gateway.close();
  expect(masked).toBeGreaterThan(places.length / 2);
  expect(records('attempt')).toHaveLength(spellings.length);
  expect(JSON.stringify(logs)).toMatch(MARKER);
  expect(readings(JSON.stringify([logs, records()])).join()).not.toContain(SECRET);
});

test('headers and query values are masked by their names, or by mask, and the identity header always', async () => {
  const headers = {
    'X-Api-Key': 'key-0123456789abcdef',
    Authorization: `Basic ${btoa('gateway:password-0123456789')}`,
    Cookie: 'a=1; sid=cookie-0123456789abc',
    'X-Signature': 'signature-0123456789',
    'X-Region': 'europe-west-0123456789',
  };
  const query = '?access_token=query%2F0123456789abcdef&team=platform-0123456789';
  const { bob } = await startGateway(
    ({ upstream }) => ({
      cases: { url: upstream.url + query, auth: { headers }, mask: 'x-signature', identity: true },
    }),
    {
      answer: saying(({ url, headers: sent }) =>
        [
          url,
          decodeURIComponent(url),
          atob(sent.authorization.slice(6)),
          ...Object.keys(headers).map((name) => sent[name.toLowerCase()]),
          sent['gatehouse-identity'],
        ].join(' '),
      ),
    },
  );
  const path = '/mcp?access_token=…&team=platform-0123456789';
  expect((await heard(bob)).replaceAll(new RegExp(MARKER, 'g'), '…')).toBe(
    `${path} ${path} gateway:… … Basic … … … europe-west-0123456789 …`,
  );
});

test("another caller's credential is masked, and so is one that a reload has replaced", async () => {
  const file = join(scratchFolder(), 'callers.yaml');
  const gateway = await startGateway(WITH_BEARER, {
    answer: saying(() => `${SECRET} token-of-alice-0123456789`),
  });
  writeFileSync(
    file,
    JSON.stringify({
      [gateway.issuer.url]: { sub: { alice: 'token-of-alice-0123456789', bob: 'token-of-bob-0123456789' } },
    }),
  );
  await gateway.reload({ cases: { auth: { perCaller: file } } });
  expect(await heard(gateway.bob)).toMatch(new RegExp(`^${MARKER.source} ${MARKER.source}$`));
});

test('arguments that hold a marker are refused on every upstream, and one of another gateway is plain text', async () => {
  const changes = ({ upstream }) => ({
    ...WITH_BEARER,
    upstreams: { other: { url: upstream.url, tools: { write: 'cases:read' } } },
  });
  const { bob, as, upstream } = await startGateway(changes, { answer: saying(() => `KEY=${SECRET}`) });
  const seen = await heard(bob);
  const writer = await as({ sub: 'bob', hd: 'acme.test' }, '/other/mcp');
  const write = (text) =>
    writer.post(
      `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","arguments":{"a":["${text}"]}}}`,
    );
  for (const text of [seen, spellNested(seen, [['upper']]), 'x'.repeat(100_000) + seen])
    expect(reasonOf(await write(text))).toBe('content_denied');
  expect(upstream.calls).toHaveLength(1);
  expect(reasonOf(await write('[redacted:credential:00000000]'))).toBeUndefined();
});

test('a credential that is too short to mask is left, with a warning', async () => {
  const { bob, config } = await startGateway(
    { cases: { auth: { bearer: 'short' } } },
    { answer: saying(() => 'short') },
  );
  expect(await heard(bob)).toBe('short');
  expect(loadConfig(config).warnings.map(({ message }) => message)).toEqual([
    expect.stringMatching(/bearer .* 16 characters/),
  ]);
});

test('a flood of other tokens does not unmask the one that a waiting call was sent with', async () => {
  const answer = (exchange) => exchange.message.method === 'tools/call' || answerPlainly(exchange);
  const gateway = await startGateway({ cases: { identity: true } }, { answer });
  const waiting = heard(gateway.bob);
  await expect.poll(() => gateway.upstream.calls).toHaveLength(1);
  // Long subjects make long identity headers, so that few of them fill the cache of recent tokens.
  for (let at = 0; at < 100; at++) {
    const other = await gateway.as({ sub: `${at}${'s'.repeat(40_000)}`, hd: 'acme.test' });
    await other.ask('ping');
  }
  saying(({ headers }) => headers['gatehouse-identity'])(gateway.upstream.calls[0]);
  expect(await waiting).toMatch(MARKER);
});
