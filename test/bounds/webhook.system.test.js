import { expect, test } from 'vitest';
import { start } from './hooked.js';
import { times } from './world.js';

test('the webhook waits as long as Slack asks, and then paces its messages, in order', async () => {
  const arrivals = [];
  const answer = ({ response }) =>
    response.writeHead(arrivals.push(performance.now()) === 1 ? 429 : 200, { 'retry-after': '2' }).end();
  const { alice, admin, received, metrics } = await start({ format: 'slack' }, answer);
  await alice.call('delete_case', { id: 0 });
  await admin.lena.deny(await admin.lena.held());
  await times(5, (id) => alice.call('delete_case', { id: id + 1 }));
  await expect.poll(metrics).toContain('webhook_deliveries_total{outcome="delivered"} 7');
  const said = received
    .slice(1)
    .flatMap(({ message }) => message.blocks.map(({ text }) => text.text.split(' ')[0]));
  expect(said).toEqual(['Approval', 'Denied', ...Array(5).fill('Approval')]);
  expect(arrivals[1] - arrivals[0]).toBeGreaterThan(1900);
  expect(arrivals[2] - arrivals[1]).toBeGreaterThan(900);
});
