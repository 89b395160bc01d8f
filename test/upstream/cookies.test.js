import { expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { ALL_CLIENTS, CLIENT_2_STATELESS, connect } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly, startUpstream } from '../support/upstream.js';
import { writtenBy } from './fixtures.js';

/** Replicas that each know one session, behind a balancer that finds them by cookie. */
function balancer(cookiesFor = (replica) => `route=replica-${replica}; Path=/; HttpOnly; Max-Age=600`) {
  let replicas = 0;
  return (exchange) => {
    const { message, headers, response } = exchange;
    if (message?.method === 'initialize') {
      response.setHeader('set-cookie', cookiesFor(++replicas));
      const offer = {
        protocolVersion: '2025-11-25',
        capabilities: { tools: {} },
        serverInfo: { name: 'a', version: '1' },
      };
      return exchange.result(offer, { 'mcp-session-id': `${replicas}` });
    }
    const found = headers.cookie?.split('; ').includes(`route=replica-${headers['mcp-session-id']}`);
    return found ? answerPlainly(exchange) : response.writeHead(404).end();
  };
}

test.each(ALL_CLIENTS.filter((kind) => kind !== CLIENT_2_STATELESS))(
  '%s keeps its session behind a balancer that sticks by cookie',
  async (kind) => {
    const { alice } = await startGateway({}, { answer: balancer() });
    for (const client of [await connect(kind, alice), await connect(kind, alice)])
      expect((await client.callTool({ name: 'list_cases' })).content[0].text).toBe('done');
  },
);

test('a cookie goes back for its own session alone, from any replica, and never to the client', async () => {
  const [upstream, shared] = [await startUpstream(balancer()), { secret: 's'.repeat(32) }];
  const first = await startGateway(shared, { upstream });
  const second = await startGateway(shared, { upstream, issuer: first.issuer });
  const opened = await first.alice.ask('initialize', { protocolVersion: '2025-11-25', capabilities: {} });
  const inSession = { 'mcp-session-id': opened.headers['mcp-session-id'] };
  const other = await first.alice.inSession();

  const answer = await second.alice.call('list_cases', {}, { ...inSession, cookie: 'route=mine' });
  await other.call('list_cases');
  await first.alice.call('list_cases');
  expect((await first.bob.call('list_cases', {}, inSession)).status).toBe(404);
  expect(upstream.calls.map(({ headers }) => headers.cookie)).toEqual([
    'route=replica-1',
    'route=replica-2',
    undefined,
  ]);
  expect(
    upstream.received
      .filter(({ message }) => message?.method === 'initialize')
      .map(({ headers }) => headers.cookie),
  ).toEqual([undefined, undefined]);
  expect(JSON.stringify([opened, answer]) + writtenBy(first) + writtenBy(second)).not.toContain('replica-1');
});

test('deleted and oversized cookies stay behind, and a configured one wins', async () => {
  const cookies = () => [
    'route=stale',
    `large=${'x'.repeat(3000)}`,
    'gone=1; Max-Age=0',
    'past=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT',
    'nameless',
    'key=theirs',
    'route=replica-1',
    'token="a%3D=="',
  ];
  const cases = { auth: { headers: { Cookie: 'key=ours' } } };
  const { alice, upstream } = await startGateway({ cases }, { answer: balancer(cookies) });
  await (await alice.inSession()).call('list_cases');
  expect(upstream.last.headers.cookie).toBe('key=ours; route=replica-1; token="a%3D=="');
});

test("an operator's stop reaches the replica that has the session", async () => {
  const gateway = await startWithAdmin({}, { answer: balancer() });
  await (await gateway.alice.inSession()).call('list_cases');
  const [run] = await gateway.admin.otto.waitFor('/runs');
  expect(JSON.stringify(run)).not.toMatch(/cookie|replica-1/);
  await gateway.admin.otto.stop(run);
  await expect.poll(() => gateway.upstream.last.verb).toBe('DELETE');
  expect(gateway.upstream.last.headers.cookie).toBe('route=replica-1');
});
