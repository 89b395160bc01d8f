import { describe, expect, test } from 'vitest';
import { STAFF } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';
import { outcomeOf, recordsOf } from './world.js';

export function cutOffSuite({ one, pair }) {
  describe('a control that denies', () => {
    test("ends one token's streams and held calls on every replica, and leaves its owner's other tokens", async () => {
      const replicas = await pair();
      const [first, second] = replicas;
      const leaked = await second.as({ ...PEOPLE.alice, jti: 'leaked' });
      const streams = [
        await (await leaked.inSession()).open('GET'),
        await (await second.alice.inSession()).open('GET'),
      ];
      const held = leaked.call('delete_case', { id: 1 });
      const approval = await first.admin.lena.held();

      expect(
        (await first.admin.otto.control('leak', { match: { tokenId: 'leaked' }, deny: true })).status,
      ).toBe(200);
      expect(reasonOf(await held)).toBe('policy_denied');
      await streams[0].finished;
      await first.admin.lena.approve(approval);
      for (const answer of [await leaked.call('delete_case', { id: 1 }), await leaked.ask('tools/list')])
        expect(answer.status).toBe(403);
      expect(first.upstream.calls).toEqual([]);
      expect(recordsOf(replicas, 'denied').map(({ by }) => by)).toEqual(Array(3).fill('controls.leak'));

      expect(streams[1].ended).toBe(false);
      expect(outcomeOf(await second.alice.call('list_cases'))).toBe('ran');
      await second.admin.otto.lift('leak');
      expect(outcomeOf(await leaked.call('list_cases'))).toBe('ran');
    });

    test('keeps an operator from deleting it, and voids what a lead had approved', async () => {
      const { admin, alice, upstream } = await one({ approvals: { wait: '0s' } });
      await alice.call('delete_case', { id: 1 });
      await admin.lena.approve(await admin.lena.held());
      await admin.root.control('out', { match: { email: [STAFF.otto.email, STAFF.lena.email] }, deny: true });

      expect(outcomeOf(await alice.call('delete_case', { id: 1 }))).toBe('approval_pending');
      const answers = [await admin.otto.lift('out'), await admin.lena.approve(await admin.root.held())];
      expect(answers.map(({ status }) => status)).toEqual([403, 403]);
      expect(upstream.calls).toEqual([]);
    });

    test('is refused without a match, for some upstreams only, or if it covers its author', async () => {
      const { admin } = await one();
      for (const [control, path] of [
        [{}, 'deny'],
        [{ match: { sub: 'bob' }, upstreams: 'cases' }, 'upstreams'],
        [{ match: { sub: ['bob', 'otto'] } }, 'match'],
        [{ match: { role: 'operator' } }, 'match'],
        [{ match: { role: 'opreator' } }, 'match.role.0'],
      ]) {
        const { status, json } = await admin.otto.control('c', { ...control, deny: true });
        expect([status, json.problems[0].path]).toEqual([400, path]);
      }
      expect(await admin.otto.items('/controls')).toEqual([]);
      expect(
        (await admin.otto.control('c', { match: { sub: 'otto', client: 'agent' }, deny: true })).status,
      ).toBe(200);
    });
  });
}
