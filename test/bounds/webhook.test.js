import { createHmac } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { PEOPLE, PUBLIC_URL } from '../support/gateway.js';
import { startUpstream } from '../support/upstream.js';
import { outcomeOf, startBounded, times } from './world.js';

async function start(webhook, answer = ({ response }) => response.end()) {
  const { url, received } = await startUpstream(answer);
  const gateway = await startBounded({
    approvals: { wait: '0s', maxPending: 200, webhook: { url: `${url}/hook-secret`, ...webhook } },
    resources: { 'vault://{name}': { permission: 'cases:read', approval: true } },
  });
  return { ...gateway, received };
}

describe('the approval webhook', () => {
  test('signs the opening and the end, with a link and no argument values', async () => {
    const secret = 'sixteen characters';
    const { alice, admin, received } = await start({ secret });
    await alice.call('delete_case', { id: 'hunter2' });
    const approval = await admin.lena.held();
    await expect.poll(() => received).toHaveLength(1);
    await admin.lena.deny(approval, 'not hunter2');
    await expect.poll(() => received).toHaveLength(2);
    await alice.read('vault://hunter2');
    const { id } = approval;
    await expect
      .poll(() => received.map(({ message }) => message))
      .toMatchObject([
        {
          event: 'approval.opened',
          id,
          capability: 'delete_case',
          url: `${PUBLIC_URL}/admin#/approvals/${id}`,
        },
        { event: 'approval.denied', id, principal: { sub: 'alice' }, decidedBy: { sub: 'lena' } },
        { event: 'approval.opened', capability: 'resource:vault:…' },
      ]);
    for (const { headers, body } of received) {
      const signature = createHmac('sha256', secret).update(`${headers['gatehouse-timestamp']}.${body}`);
      expect(headers['gatehouse-signature']).toBe(`v1=${signature.digest('hex')}`);
      expect(body).not.toMatch(new RegExp(`hunter2|${approval.digest}`));
    }
  });

  test("keeps callers' text from becoming Slack markup", async () => {
    const { as, received } = await start({ format: 'slack' });
    await (await as({ ...PEOPLE.alice, client_id: '`<!channel>\n&' })).call('delete_case');
    await expect.poll(() => received).toHaveLength(1);
    expect(received[0].message.text).toContain(
      '`delete_case` on `cases` for `alice@acme.test` through `\uFFFD&lt;!channel&gt;\uFFFD&amp;`',
    );
  });

  test('tries again after a server error, follows no redirect, and approves nothing', async () => {
    const statuses = [503, 307];
    const answer = (exchange) =>
      exchange.json({ decision: 'approve' }, { location: '/else' }, statuses.shift());
    const { alice, upstream, received, metrics, logs } = await start({}, answer);
    await alice.call('delete_case');
    await expect.poll(metrics).toContain('webhook_deliveries_total{outcome="failed"} 1');
    expect(received).toHaveLength(2);
    expect(JSON.stringify(logs)).not.toContain('hook-secret');
    expect(outcomeOf(await alice.call('delete_case'))).toBe('approval_pending');
    expect(upstream.calls).toEqual([]);
  });

  test('waits as long as Slack asks, and then paces its messages, in order', async () => {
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

  test('blocks nothing when it never answers', async () => {
    const { alice, admin } = await start({}, () => {});
    await times(5, (id) => alice.call('delete_case', { id }));
    const approval = await admin.lena.held();
    await admin.lena.approve(approval);
    expect(outcomeOf(await alice.call('delete_case', approval.arguments))).toBe('ran');
  });
});
