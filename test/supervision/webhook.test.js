import { expect, test } from 'vitest';
import { MAX_WAITING, Webhook } from '../../src/supervision/approvals/webhook.ts';
import { startUpstream } from '../support/upstream.js';
import { alice, settings } from './fleet.js';

async function start(answer, timeout) {
  const { url, received } = await startUpstream(answer);
  const outcomes = [];
  const webhook = new Webhook({
    options: settings({ approvals: { timeout, webhook: { url } } }),
    clock: Date.now,
    meter: { webhook: (outcome) => outcomes.push(outcome) },
    log: { warn() {} },
  });
  const notify = (id) => webhook.notify('opened', { id, capability: 'tool', principal: alice, expiresAt: 0 });
  return { webhook, notify, received, outcomes };
}

test('a burst is delivered in order, up to the bound of the queue', async () => {
  const { webhook, notify, received, outcomes } = await start(({ response }) => response.end());
  for (let id = 0; id < MAX_WAITING + 5; id++) notify(id);
  expect(outcomes).toEqual(Array(5).fill('dropped'));
  await expect.poll(() => outcomes.length).toBe(MAX_WAITING + 5);
  expect(received.map(({ message }) => message.id)).toEqual([...Array(MAX_WAITING).keys()]);
  await webhook.close();
});

test.each(['3600', 'Fri, 31 Dec 2100 23:59:59 GMT'])(
  'a notice is given up when Retry-After: %s outlasts its approval',
  async (wait) => {
    const answer = ({ response }) => response.writeHead(429, { 'retry-after': wait }).end();
    const { webhook, notify, received, outcomes } = await start(answer, '1200ms');
    notify(1);
    await expect.poll(() => outcomes).toEqual(['failed']);
    expect(received).toHaveLength(1);
    await webhook.close();
  },
);
