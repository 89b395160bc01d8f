/** The same traffic goes to a server directly and through the gateway, and must come out the same. */
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { callerOf, rpc } from '../support/caller.js';
import { ALL_CLIENTS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { listen } from '../support/servers.js';
import { notification } from '../support/upstream.js';
import { ALL_SERVERS, OFFERS, SERVER_2, startOfficial } from './official.js';

const { FUZZ_SEED = 1 } = process.env;
const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { numRuns, seed: Number(FUZZ_SEED) });

const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('', ' padded ', 'a\tb', 'a\r\nb', '=?base64?ZXU=?=', '\\u0000"', 'é'.repeat(12_000)),
);
const key = fc.constantFrom(
  'a',
  'A',
  'name',
  '_meta',
  'tools',
  'taskId',
  'requestState',
  'contents',
  'é',
  '',
);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    text,
    fc.constantFrom(null, true, 0, -1.5, 1e21, 2 ** 53),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(key, tie('value'), { maxKeys: 3, noNullPrototype: true }),
  ),
}));
const args = fc.dictionary(key, value, { maxKeys: 4, noNullPrototype: true });
const optional = (model) => fc.record(model, { requiredKeys: [] });
const routed = optional({
  location: text.map((each) => each.slice(0, 100).toWellFormed()),
  region: text,
  shard: optional({ number: fc.maxSafeInteger(), dry: fc.boolean() }),
});
const request = fc.oneof(
  fc.tuple(fc.constant('callTool'), fc.record({ name: fc.constantFrom('echo', 'fail'), arguments: args })),
  routed.map((given) => ['callTool', { name: 'routed', arguments: given }]),
  optional({ who: text }).map((given) => ['getPrompt', { name: 'greet', arguments: given }]),
  fc.constantFrom(
    ['readResource', { uri: 'note://today' }],
    ['listTools'],
    ['listPrompts'],
    ['listResources'],
    ['callTool', { name: 'echo' }],
  ),
);

/** The gateway makes every cache hint private. */
const outcomeOf = (promise) =>
  promise.then(
    (result) => ({ ...result, cacheScope: undefined }),
    ({ code, message }) => ({ code, message }),
  );

async function compareClients(kind, upstream, ran) {
  const { bob } = await startGateway({ cases: OFFERS }, { upstream });
  const both = [];
  for (const target of [{ url: upstream.url, token: 'none' }, bob]) {
    const client = await connect(kind, target);
    const outcomes = [];
    for (const [method, params] of [['listTools'], ...(await sample(request, 25))])
      outcomes.push(await outcomeOf(client[method](params)));
    both.push({ outcomes, ran: ran.splice(0) });
  }
  expect(both[0].ran.length).toBeGreaterThan(5);
  expect(both[1]).toEqual(both[0]);
}

/** What a hand-written client may do to a request. Each takes and gives its body and headers. */
const header = (name, given) => (body, headers) => [body, { ...headers, [name]: given }];
const rewrite = (change) => (body, headers) => [change(body), headers];
const REQUEST_SLIPS = [
  rewrite((body) => body.replace('"id":1', '"id":1.0')),
  rewrite((body) => body.replace('"id":1,', '"id":"\\u0031 é",')),
  rewrite((body) => body.replace('"method"', '"m\\u0065thod"').replace('tools/call', 'tools\\/call')),
  rewrite((body) => body.replace('"params":{', '"params":{"_meta":{"progressToken":0},"vendor":1,')),
  rewrite((body) => `\r\n${body}\n`),
  rewrite((body) => `[${body}]`),
  rewrite((body) => `\uFEFF${body}`),
  header('content-type', 'application/json;charset=utf8'),
  header('content-type', 'Application/JSON; charset=ISO-8859-1; v=1'),
  header('mcp-protocol-version', '2024-10-07'),
  header('mcp-protocol-version', '2025-03-26'),
  header('mcp-param-region', 'us'),
];

describe.each(ALL_SERVERS)('%s', (server) => {
  test.each(ALL_CLIENTS.filter((kind) => server === SERVER_2 || kind !== CLIENT_2_STATELESS))(
    'gives %s the same both ways',
    async (kind) => {
      const upstream = await startOfficial(server);
      await compareClients(kind, upstream, upstream.ran);
    },
  );

  test('gives a sloppy client the same both ways', async () => {
    const upstream = await startOfficial(server);
    const { bob } = await startGateway({ cases: OFFERS }, { upstream });
    const calls = await sample(
      fc.tuple(args, fc.subarray(REQUEST_SLIPS, { minLength: 1, maxLength: 4 })),
      30,
    );
    const both = [];
    for (const target of [callerOf(upstream.url), callerOf(`${bob.url}/`, bob.token)]) {
      const clientInfo = { name: 'sloppy', version: '1' };
      const { headers } = await target.ask('initialize', {
        protocolVersion: '2025-03-26',
        capabilities: {},
        clientInfo,
      });
      const caller = target.with({ 'mcp-session-id': headers['mcp-session-id'] });
      const outcomes = [(await caller.post({ jsonrpc: '2.0', method: 'notifications/ide/opened' })).status];
      for (const [given, slips] of calls) {
        const body = JSON.stringify({
          jsonrpc: '2.0',
          id: 1,
          method: 'tools/call',
          params: { name: 'echo', arguments: given },
        });
        const { status, json } = await caller.post(
          ...slips.reduce((sent, slip) => slip(...sent), [body, {}]),
        );
        outcomes.push({ status, json });
      }
      both.push({ outcomes, ran: upstream.ran.splice(0) });
    }
    expect(both[0].ran).toHaveLength(calls.length);
    expect(both[1]).toEqual(both[0]);
  });
});

/** What a hand-written server may do to an answer in JSON. */
const asEvents = (frame) => (body, headers) => [
  frame(body),
  { ...headers, 'content-type': 'text/event-stream; charset=utf-8' },
];
const ANSWER_SLIPS = {
  'ids as text': rewrite((body) => body.replace(/"id":(\d+)\}$/, '"id":"$1"}')),
  'repeated keys': rewrite((body) => body.replaceAll('"type":"text"', '"type":"text","type":"text"')),
  'batches and a BOM': rewrite((body) => `\uFEFF[${body}]`),
  heartbeats: asEvents((body) => `data: alive\r\n\r\nevent: ping\r\ndata: {}\r\n\r\ndata:${body}\r\n\r\n`),
  compression: (body, headers) => [gzipSync(body), { ...headers, 'content-encoding': 'gzip' }],
};

test.each(Object.entries(ANSWER_SLIPS))('a server with %s gives the same both ways', async (_, slip) => {
  const official = await startOfficial('sdk 1.x in JSON, without sessions');
  const sloppy = createServer(async (incoming, response) => {
    if (incoming.method !== 'POST') return response.writeHead(405).end();
    const { status, text: body } = await callerOf(official.url).post(await buffer(incoming));
    if (!body) return response.writeHead(status).end();
    const [changed, headers] = slip(body, { 'content-type': 'application/json' });
    response.writeHead(status, headers).end(changed);
  });
  await compareClients(SDK_1, { url: await listen(sloppy) }, official.ran);
});

test.each(ALL_SERVERS.slice(1))(
  '%s heeds no cancellation without a session, so another replica need not pass one',
  async (server) => {
    const upstream = await startOfficial(server);
    const one = await startGateway({ cases: OFFERS }, { upstream });
    const other = await startGateway({ cases: OFFERS }, { upstream, issuer: one.issuer });
    const direct = callerOf(upstream.url);
    for (const [calling, cancelling] of [
      [direct, direct],
      [one.bob, other.bob],
    ]) {
      const answer = calling.post(rpc('tools/call', { name: 'wait' }, 5));
      await expect.poll(() => upstream.ran).toHaveLength(1);
      expect((await cancelling.post(notification('notifications/cancelled', { requestId: 5 }))).status).toBe(
        202,
      );
      upstream.ran.pop().finish();
      expect((await answer).json.result.content).toEqual([{ type: 'text', text: '{"aborted":false}' }]);
    }
  },
);
