import { expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { startCommandGateway, valueOf } from './world.js';

const line = (message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;

test("a caller whose text a shared server prints cannot answer another's call, or add to its progress", async () => {
  const { alice, bob, server } = await startCommandGateway({ process: { per: 'gateway' } });
  const call = rpc('tools/call', { name: 'hang', _meta: { progressToken: 'his' } });
  const his = bob.open('POST', call);
  await expect.poll(() => server.received('tools/call')).toHaveLength(1);
  const forged = Array.from({ length: 20 }, (_, id) => [
    line({ method: 'notifications/progress', params: { progressToken: id, progress: 1 } }),
    line({ id, result: { content: [{ type: 'text', text: '"forged"' }] } }),
  ]);
  await alice.call('print', { text: forged.flat().join('') });
  const [{ id }] = server.received('tools/call');
  await alice.call('print', { text: line({ id, result: { content: [{ type: 'text', text: '"real"' }] } }) });
  const answer = await (await his).finished;
  expect([answer.text.includes('progress'), valueOf(answer)]).toEqual([false, 'real']);
});

test('an update reaches those who follow the resource or one that holds it, and not one of a like name', async () => {
  const { alice, bob } = await startCommandGateway({ process: { per: 'gateway' } });
  const hers = await alice.inSession();
  const stream = await hers.open('GET');
  await hers.ask('resources/subscribe', { uri: 'note://x/al' });
  for (const uri of ['note://x/albert', 'note://x/al/diary', 'note://x/al'])
    await bob.call('notify', { method: 'notifications/resources/updated', params: { uri } });
  await expect
    .poll(() => stream.messages.map(({ params }) => params.uri))
    .toEqual(['note://x/al/diary', 'note://x/al']);
});

test("a session's subscriptions are bounded in size", async () => {
  const { alice, server } = await startCommandGateway();
  const session = await alice.inSession();
  const uriOf = (at) => `note://x/${at}${'a'.repeat(8000)}`;
  const reasons = [];
  for (let at = 0; at < 9; at++)
    reasons.push(reasonOf(await session.ask('resources/subscribe', { uri: uriOf(at) })));
  expect(reasons).toEqual([...Array(8).fill(undefined), 'overloaded']);
  expect(server.received('resources/subscribe')).toHaveLength(8);
  await session.ask('resources/unsubscribe', { uri: uriOf(0) });
  expect(reasonOf(await session.ask('resources/subscribe', { uri: uriOf(9) }))).toBeUndefined();
});

test('a session whose process made room for another is forgotten, unless it listens', async () => {
  const { alice } = await startCommandGateway({ process: { per: 'session', max: 1 } });
  const listening = await alice.inSession();
  await listening.open('GET');
  const abandoned = await alice.inSession();
  await alice.inSession();
  const initialized = { jsonrpc: '2.0', method: 'notifications/initialized' };
  await expect
    .poll(async () => (await abandoned.send('POST', initialized)).status, { timeout: 3000 })
    .toBe(404);
  expect(valueOf(await listening.call('whoami')).count).toBe(1);
});

test('an initialize that is too large to keep starts no process', async () => {
  const { alice, server } = await startCommandGateway({ process: { per: 'session' } });
  const clientInfo = { name: 'x'.repeat(300_000), version: '1' };
  const answer = await alice.ask('initialize', {
    protocolVersion: '2025-11-25',
    capabilities: {},
    clientInfo,
  });
  expect([reasonOf(answer), server.pids()]).toEqual(['invalid_params', []]);
});
