import { expect, test } from 'vitest';
import { startPinned } from '../pins/catalogue.js';
import { reasonOf } from '../support/caller.js';
import { CLIENT_2_STATELESS, connect } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly } from '../support/upstream.js';
import { OFFERS, SERVER_2, startOfficial } from './official.js';

const start = async (starter = startGateway) =>
  starter({ cases: OFFERS }, { upstream: await startOfficial(SERVER_2) });
const paramsOf = (headers) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith('mcp-param-')));
const methodsOf = ({ requests }) => requests.map((headers) => headers['mcp-method']);
const call = (caller, args, headers, name = 'routed') =>
  caller.askStateless('tools/call', { name, arguments: args }, headers);

test.each([
  ['pinned', startPinned],
  ['not pinned', startGateway],
])('an official client reaches a server that requires the headers, and is %s', async (_name, starter) => {
  const { bob, upstream } = await start(starter);
  upstream.requests.length = 0;
  const client = await connect(CLIENT_2_STATELESS, bob);
  await client.listTools();
  const args = { location: 'Zürich', region: 'not this one', shard: { number: 42, dry: false } };
  for (const _ of [1, 2])
    expect((await client.callTool({ name: 'routed', arguments: args })).structuredContent).toEqual(args);
  expect(paramsOf(upstream.requests.at(-1))).toEqual({
    'mcp-param-region': `=?base64?${Buffer.from('Zürich').toString('base64')}?=`,
    'mcp-param-shard': '42',
    'mcp-param-dry-run': 'false',
  });
  expect(methodsOf(upstream)).toEqual([
    'server/discover',
    'tools/list',
    'tools/list',
    'tools/call',
    'tools/call',
  ]);
});

test('a header that disagrees with the argument that it mirrors refuses the call', async () => {
  const { bob, upstream } = await start();
  for (const [args, headers, name] of [
    [{ location: 'eu' }, { 'Mcp-Param-Region': 'us' }],
    [{ location: 'eu', region: 'us', note: 'us' }, { 'Mcp-Param-Region': 'us' }],
    [{ location: 'eu' }, { 'Mcp-Param-Region': ['eu', 'us'] }],
    [{ location: ['us'] }, { 'Mcp-Param-Region': 'us' }],
    [{ shard: { number: 42 } }, { 'Mcp-Param-Shard': '42.5' }],
    [{ region: 'eu' }, { 'Mcp-Param-Region': 'us' }, 'echo'],
    [{ region: 'eu', Region: 'us' }, { 'Mcp-Param-Region': 'us' }, 'echo'],
  ]) {
    const answer = await call(bob, args, headers, name);
    expect([answer.status, reasonOf(answer)]).toEqual([400, 'header_mismatch']);
  }
  expect(methodsOf(upstream)).not.toContain('tools/call');
});

test('a header that mirrors nothing is dropped', async () => {
  const { bob, upstream } = await start();
  const headers = { 'Mcp-Param-Region': 'us', 'Mcp-Param-Tenant': 'us', 'Mcp-Param-Shard': '42.0' };
  expect(
    (await call(bob, { region: 'us', shard: { number: 42 } }, headers)).json.result.isError,
  ).toBeUndefined();
  expect(paramsOf(upstream.requests.at(-1))).toEqual({ 'mcp-param-shard': '42.0' });

  // No server of 2025 compares them with the body.
  await bob.call('routed', { location: 'eu' }, headers);
  await bob.askStateless('prompts/get', { name: 'greet', arguments: { who: 'us' } }, headers);
  expect(upstream.requests.slice(-2).map(paramsOf)).toEqual([{}, {}]);
});

test('the schema is found on any page, followed when it changes, and never guessed', async () => {
  let mirrored = 'from';
  const answer = (exchange) => {
    const { method, params } = exchange.message;
    if (method !== 'tools/list') return answerPlainly(exchange);
    if (!mirrored) return exchange.response.writeHead(500).end();
    const inputSchema = { properties: { [mirrored]: { 'x-mcp-header': 'Region' } } };
    exchange.result(
      params.cursor ? { tools: [{ name: 'list_cases', inputSchema }] } : { tools: [], nextCursor: '2' },
    );
  };
  const { bob, upstream } = await startGateway({ cases: { auth: { bearer: 'service-token' } } }, { answer });
  const sent = async (region) => {
    await call(bob, { from: 'eu', to: 'us', region }, { 'mcp-param-region': region }, 'list_cases');
    return upstream.last.message.method === 'tools/call' ? paramsOf(upstream.last.headers) : 'refused';
  };
  expect([await sent('eu'), await sent('us')]).toEqual([{ 'mcp-param-region': 'eu' }, 'refused']);
  expect(upstream.last.headers.authorization).toBe('Bearer service-token');
  mirrored = 'to';
  expect([await sent('us'), await sent('eu')]).toEqual([{ 'mcp-param-region': 'us' }, 'refused']);
  mirrored = undefined;
  expect(await sent('asia')).toEqual({});
});

test('a caller who may not use the tool makes the gate ask nothing', async () => {
  const { bob, upstream } = await startGateway();
  expect((await call(bob, { region: 'eu' }, { 'mcp-param-region': 'eu' }, 'delete_case')).status).toBe(403);
  expect(upstream.received).toEqual([]);
});
