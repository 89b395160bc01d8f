import { expect, onTestFinished, test, vi } from 'vitest';
import { EraAdapter } from '../../src/upstream/eras/adapter.ts';
import { ask, posting } from '../../src/upstream/transports/ask.ts';
import { HttpTransport } from '../../src/upstream/transports/http.ts';
import { rpc, STATELESS, VERSION_KEY } from '../support/caller.js';
import { atEnd } from '../support/servers.js';
import { answerPlainly, startUpstream } from '../support/upstream.js';

/** The adapter around a server that is reached over HTTP. */
async function adapted(answer) {
  const upstream = await startUpstream(answer);
  const adapter = new EraAdapter(new HttpTransport('a', upstream, console), () => 0);
  let closed;
  const close = () => (closed ??= adapter.close());
  atEnd(close);
  const send = (message, context) =>
    ask(adapter, posting(Buffer.from(JSON.stringify(message))), {
      sender: { principal: { issuer: 'i', sub: 'alice' } },
      headers: [],
      maxSize: 1e6,
      ...context,
    });
  return { upstream, send, close };
}

test("a modern client's session with a legacy server is opened again once the server has forgotten it", async () => {
  let forgets = false;
  const { upstream, send } = await adapted((exchange) => {
    if (exchange.message?.method === 'server/discover') return exchange.response.writeHead(400).end();
    if (!forgets) return answerPlainly(exchange);
    forgets = false;
    return exchange.response.writeHead(404).end();
  });
  const call = rpc('tools/call', { name: 'a', _meta: { [VERSION_KEY]: STATELESS } }, 'mine');
  for (const lost of [false, true]) {
    forgets = lost;
    const { body } = await send(call, { headers: ['mcp-protocol-version', STATELESS, 'mcp-name', 'a'] });
    expect(JSON.parse(body)).toMatchObject({ id: 'mine', result: { resultType: 'complete' } });
  }
  const [first, refused, repeated] = upstream.calls.map(({ headers }) => headers['mcp-session-id']);
  expect([refused === first, repeated === first, upstream.calls.length]).toEqual([true, false, 3]);
  expect(upstream.last.headers['mcp-protocol-version']).toBe('2025-11-25');
});

test("a legacy client's call reaches a modern server with its routing headers", async () => {
  const inputSchema = {
    type: 'object',
    properties: { region: { type: 'string', 'x-mcp-header': 'Region' } },
  };
  const { upstream, send } = await adapted(({ headers, response, result }) =>
    headers['mcp-method']
      ? result({ supportedVersions: [STATELESS], capabilities: {}, tools: [{ name: 'a', inputSchema }] })
      : response.writeHead(400).end(),
  );
  const { session } = (await send(rpc('initialize', { protocolVersion: '2025-06-18' }))).head;
  await send(rpc('tools/list'), { session });
  await send(rpc('tools/call', { name: 'a', arguments: { region: 'eu' } }), { session });
  expect(upstream.last.headers).toMatchObject({
    'mcp-method': 'tools/call',
    'mcp-name': 'a',
    'mcp-param-region': 'eu',
  });
  expect(upstream.last.message.params._meta[VERSION_KEY]).toBe(STATELESS);
});

const MODERN = { headers: ['mcp-protocol-version', STATELESS] };
const modernCall = (name, capabilities = {}) =>
  rpc('tools/call', {
    name,
    _meta: { [VERSION_KEY]: STATELESS, 'io.modelcontextprotocol/clientCapabilities': capabilities },
  });
const variant = (at) => ({ extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: [`${at}`] } } });

/** A legacy server that lists the sessions which were ended, and holds calls of `slow` until `release`. */
async function adaptedLegacy() {
  const ended = [];
  const { promise, resolve: release } = Promise.withResolvers();
  const parts = await adapted(async (exchange) => {
    const { message, headers, response } = exchange;
    if (!message) return (ended.push(headers['mcp-session-id']), response.end());
    if (message.method === 'server/discover') return response.writeHead(400).end();
    if (message.params?.name === 'slow') await promise;
    return answerPlainly(exchange);
  });
  const sessions = () => parts.upstream.calls.map(({ headers }) => headers['mcp-session-id']);
  return { ...parts, ended, release, sessions };
}

test('a call is not sent again after a 404 from a server that has no sessions', async () => {
  const { upstream, send } = await adapted(({ message, response, result }) =>
    message.method === 'initialize'
      ? result({ protocolVersion: '2025-11-25', capabilities: {} })
      : response.writeHead(404).end(),
  );
  expect((await send(modernCall('a'), MODERN)).head.status).toBe(502);
  expect(upstream.calls).toHaveLength(1);
});

test('a client that keeps changing its capabilities loses its own oldest sessions, once their calls are over', async () => {
  const { send, ended, release, sessions } = await adaptedLegacy();
  await send(modernCall('a'), { ...MODERN, sender: { principal: { issuer: 'i', sub: 'bob' } } });
  const slow = send(modernCall('slow'), MODERN);
  await expect.poll(sessions).toHaveLength(2);
  for (let at = 0; at < 5; at++) await send(modernCall('a', variant(at)), MODERN);
  await expect.poll(() => ended).toEqual([sessions()[2]]);
  release();
  expect(JSON.parse((await slow).body)).toHaveProperty('result');
  await expect.poll(() => ended).toEqual([sessions()[2], sessions()[1]]);
});

test('sessions are ended at the server when they have been idle, and when the gateway closes', async () => {
  const { send, ended, sessions, close } = await adaptedLegacy();
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  await send(modernCall('a'), MODERN);
  const [afterAnHour] = timers.mock.calls.find(([, delay]) => delay === 60 * 60_000);
  afterAnHour();
  await expect.poll(() => ended).toEqual(sessions());
  await send(modernCall('a'), MODERN);
  await close();
  expect([ended, new Set(ended).size]).toEqual([sessions(), 2]);
});
