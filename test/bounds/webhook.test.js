import { createHmac } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { PEOPLE, PUBLIC_URL } from '../support/gateway.js';
import { start } from './hooked.js';
import { outcomeOf, times } from './world.js';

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

  test('blocks nothing when it never answers', async () => {
    const { alice, admin } = await start({}, () => {});
    await times(5, (id) => alice.call('delete_case', { id }));
    const approval = await admin.lena.held();
    await admin.lena.approve(approval);
    expect(outcomeOf(await alice.call('delete_case', approval.arguments))).toBe('ran');
  });
});
