import { expect, test } from 'vitest';
import { PEOPLE, startGateway } from '../support/gateway.js';

test('attempts and denials name the roles, the token and what the client calls itself', async () => {
  const gateway = await startGateway();
  const bob = await gateway.as({ ...PEOPLE.bob, jti: 'token-7' });
  const { headers } = await bob.ask('initialize', {
    protocolVersion: '2025-11-25',
    clientInfo: { name: 'Editor' },
  });
  const session = bob.with({ 'mcp-session-id': headers['mcp-session-id'] });
  const stateless = (name, clientName) =>
    bob.askStateless('tools/call', {
      name,
      _meta: { 'io.modelcontextprotocol/clientInfo': { name: clientName } },
    });
  await session.call('list_cases');
  await session.call('delete_case');
  await stateless('list_cases', 'x'.repeat(1000));
  await stateless('delete_case', { not: 'text' });
  expect(
    gateway
      .records('attempt', 'denied')
      .map(({ roles, tokenId, clientName }) => [roles, tokenId, clientName]),
  ).toEqual(['Editor', 'Editor', 'x'.repeat(64), undefined].map((name) => [['reader'], 'token-7', name]));
});

/** Uses up bob's one denial of the minute, makes the denials, and gives their counts. */
async function countsAfter(deny) {
  const gateway = await startGateway({ limits: { denialsPerMinute: 1 } });
  await gateway.bob.call('delete_case');
  await deny(gateway);
  await gateway.close();
  expect(gateway.upstream.calls).toEqual([]);
  return gateway.records('denied').filter(({ count }) => count);
}
const total = (records) => records.reduce((sum, { count }) => sum + count, 0);

test('denials are counted per client and run', async () => {
  const counts = await countsAfter(async ({ bob, as }) => {
    for (let round = 0; round < 10; round++) await bob.call('delete_case');
    await (await bob.inSession()).call('delete_case');
    await (await as({ ...PEOPLE.bob, client_id: 'second' })).call('delete_case');
  });
  const perRun = Map.groupBy(counts, ({ run }) => run).values();
  expect(perRun.map((records) => [records[0].client, total(records)]).toArray()).toEqual([
    ['agent', 10],
    ['agent', 1],
    ['second', 1],
  ]);
});

test('a caller cannot multiply its counts by opening runs', async () => {
  const counts = await countsAfter(async ({ bob }) => {
    const sessions = await Promise.all(Array.from({ length: 80 }, () => bob.inSession()));
    await Promise.all(sessions.map((session) => session.call('delete_case')));
  });
  expect(total(counts)).toBe(80);
  // The denials may straddle two intervals.
  expect(counts.length).toBeLessThanOrEqual(2 * 33);
});
