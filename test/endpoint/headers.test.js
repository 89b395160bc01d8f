import { expect, test } from 'vitest';
import { STATELESS } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';
import { startUpstream } from '../support/upstream.js';
import { ANY, startEndpoint, textOf, tool } from './world.js';

/** A 2026-07-28 server whose tool `route` needs its argument `place` in the header that `headerFor` names. */
const startRouted = (headerFor) =>
  startUpstream((exchange) => {
    const { headers, message, response, result, json } = exchange;
    if (!headers['mcp-method']) return response.writeHead(400).end();
    if (message.method === 'server/discover')
      return result({ supportedVersions: [STATELESS], capabilities: { tools: {} } });
    const name = headerFor(exchange);
    const inputSchema = { type: 'object', properties: { place: { type: 'string', 'x-mcp-header': name } } };
    if (message.method === 'tools/list')
      return result(
        message.params.cursor ? { tools: [tool('route', { inputSchema })] } : { tools: [], nextCursor: '2' },
      );
    if (headers[`mcp-param-${name}`] === message.params.arguments.place)
      return result({ content: [{ type: 'text', text: 'routed' }] });
    json({ jsonrpc: '2.0', id: message.id, error: { code: -32020, message: 'No header.' } }, {}, 400);
  });

test("a 2025 client's call has its Mcp-Param headers on a replica that has listed nothing", async () => {
  const a = await startRouted(() => 'region');
  const upstreams = { a: { url: a.url, tools: ANY } };
  const first = await startEndpoint(upstreams);
  const { session } = await first.bob.inSession();
  await first.close();
  const bob = (await startEndpoint(upstreams, {}, first)).bob.with({ 'mcp-session-id': session });
  expect(textOf(await bob.call('a_route', { place: 'eu' }))).toBe('routed');
  a.received.length = 0;
  expect(textOf(await bob.call('a_route', { place: 'us', more: 'x'.repeat(300_000) }))).toBe('routed');
  expect(a.received).toHaveLength(1);
});

test("one caller's schema does not decide another's headers", async () => {
  const subOf = ({ headers }) =>
    JSON.parse(Buffer.from(headers['gatehouse-identity'].split('.')[1], 'base64url')).sub.split('#')[1];
  const a = await startRouted(subOf);
  const gateway = await startEndpoint({ a: { url: a.url, tools: ANY, identity: true } });
  const sessions = [];
  for (const sub of ['bob', 'ben'])
    sessions.push(await (await gateway.as({ ...PEOPLE.bob, sub })).inSession());
  for (const session of sessions)
    expect(textOf(await session.call('a_route', { place: 'eu' }))).toBe('routed');
});

test('a changed header fails one call, which is not sent again, and the next has it', async () => {
  let header = 'region';
  const a = await startRouted(() => header);
  const bob = await (await startEndpoint({ a: { url: a.url, tools: ANY } })).bob.inSession();
  await bob.call('a_route', { place: 'eu' });
  header = 'zone';
  expect((await bob.call('a_route', { place: 'eu' })).json.error.code).toBe(-32020);
  expect(textOf(await bob.call('a_route', { place: 'eu' }))).toBe('routed');
  expect(a.calls).toHaveLength(3);
});
