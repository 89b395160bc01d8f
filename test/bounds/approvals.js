import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { adminClient } from '../support/admin.js';
import { rpc } from '../support/caller.js';
import { aliceThrough, outcomeOf, recordsOf, resume, stoppedClock, tally, textOf, times } from './world.js';

const IMPATIENT = { approvals: { wait: '0s' } };
const deletion = (id, args = { id: 1 }) => rpc('tools/call', { name: 'delete_case', arguments: args }, id);
const cancellation = (requestId) => ({
  jsonrpc: '2.0',
  method: 'notifications/cancelled',
  params: { requestId },
});

export function approvalSuite(place) {
  describe('an approval', () => {
    test('runs one of 20 identical calls that wait, and names caller and approver on one record', async () => {
      const pair = await place.pair({ limits: { keepAlive: '1ms' } });
      // A held request's stream opens with its first keep-alive, so all of these are waiting.
      const held = await times(20, (index) => pair[index % 2].alice.open('POST', deletion()));
      expect(await pair[0].admin.lena.items('/approvals')).toHaveLength(1);
      expect(pair[0].upstream.calls).toEqual([]);
      await pair[1].admin.lena.approve(await pair[1].admin.lena.held());
      const answers = await Promise.all(held.map(({ finished }) => finished));
      expect(answers.filter((answer) => textOf(answer).includes('already ran'))).toHaveLength(19);
      expect(pair[0].upstream.calls).toHaveLength(1);
      const both = { sub: 'alice', capability: 'delete_case', approvedBy: { sub: 'lena' } };
      await expect.poll(() => recordsOf(pair, 'attempt', 'success')).toMatchObject([both, both]);
      expect(recordsOf(pair, 'admin')).toMatchObject([{ action: 'approval.approve', sub: 'lena' }]);
    });

    test('that was given runs one of 20 concurrent repeats', async () => {
      const pair = await place.pair(IMPATIENT);
      await pair[0].alice.post(deletion());
      await pair[0].admin.lena.approve(await pair[0].admin.lena.held());
      expect(tally(await times(20, (index) => pair[index % 2].alice.post(deletion()))).ran).toBe(1);
      expect(pair[0].upstream.calls).toHaveLength(1);
    });

    test('is for one caller, tool and set of arguments, in any order of keys, once', async () => {
      const [one, other] = await place.pair({ ...IMPATIENT, guards: [{ requireApproval: 'update_*' }] });
      const exact = '{"a":1,"n":12345678901234567890}';
      const send = async (caller, args, name = 'delete_case') =>
        outcomeOf(
          await caller.post(
            JSON.stringify(rpc('tools/call', { name, arguments: 'ARGS' })).replace('"ARGS"', args),
          ),
        );
      expect(await send(one.alice, exact)).toBe('approval_pending');
      const approval = await other.admin.lena.held();
      expect(approval.digest).toBe(createHash('sha256').update(exact).digest('hex'));
      await other.admin.lena.approve(approval);

      expect(await send(one.alice, exact.replace('890', '891'))).toBe('approval_pending');
      expect(await send(one.alice, exact, 'update_case')).toBe('approval_pending');
      expect(await send(one.root, exact)).toBe('approval_pending');
      expect(await send(await aliceThrough(one, 'second'), exact)).toBe('approval_pending');
      expect(one.upstream.calls).toEqual([]);
      expect(await send(other.alice, '{ "n": 12345678901234567890, "a": 1 }')).toBe('ran');
      expect(await send(other.alice, exact)).toBe('approval_pending');
      expect(one.upstream.calls).toMatchObject([{ body: expect.stringContaining('12345678901234567890') }]);
    });

    test("covers one retry with its call's requestState, and no second", async () => {
      const [one, other] = await place.pair(IMPATIENT);
      const call = ({ alice }, more) =>
        alice.askStateless('tools/call', { name: 'delete_case', arguments: { id: 1 }, ...more });
      await call(one);
      await one.admin.lena.approve(await one.admin.lena.held());
      const { answer } = one.upstream;
      one.upstream.answer = (exchange) =>
        exchange.result({ resultType: 'input_required', requestState: 'sure?' });
      const { requestState } = (await call(one)).json.result;
      one.upstream.answer = answer;

      expect(outcomeOf(await call(other, { requestState, arguments: { id: 2 } }))).toBe('unknown_state');
      const retries = await Promise.all([one, other].map((replica) => call(replica, { requestState })));
      expect(tally(retries)).toEqual({ ran: 1, approval_pending: 1 });
      expect(one.upstream.calls).toHaveLength(2);
      expect(recordsOf([one, other], 'attempt').map(({ approvedBy }) => approvedBy.sub)).toEqual([
        'lena',
        'lena',
      ]);
    });

    test("is not given by an agent's token or by the caller, unless approvers has self", async () => {
      const tools = { update_case: { permission: 'cases:write', approval: true, approvers: 'self' } };
      const { url, root, alice, admin, upstream } = await place.one({ ...IMPATIENT, tools });
      await alice.post(deletion());
      expect((await adminClient(url, root.token).approve(await admin.lena.held())).status).toBe(401);
      await root.post(deletion());
      const own = (await admin.root.items('/approvals')).find((each) => each.own);
      expect((await admin.root.approve(own)).status).toBe(403);
      expect(tally([await root.post(deletion()), await alice.post(deletion())])).toEqual({
        approval_pending: 2,
      });

      await Promise.all([root.call('update_case'), alice.call('update_case')]);
      const seen = await admin.alice.items('/approvals');
      expect(seen.map(({ principal }) => principal.sub)).toEqual(['alice', 'alice']);
      const mine = seen.find(({ capability }) => capability === 'update_case');
      expect((await admin.root.approve(mine)).status).toBe(403);
      expect(upstream.calls).toEqual([]);
      await admin.alice.approve(mine);
      expect(outcomeOf(await alice.call('update_case'))).toBe('ran');
    });

    test('that nobody could give is a refusal', async () => {
      const tools = { delete_case: { permission: 'cases:write', approval: true, approvers: 'self' } };
      const guards = [{ requireApproval: 'delete_*', approvers: 'gatehouse:approve' }];
      const { alice, admin, upstream } = await place.one({ tools, guards });
      expect(textOf(await alice.post(deletion()))).toContain('nobody can give it');
      expect([await admin.root.items('/approvals'), upstream.calls]).toEqual([[], []]);
    });

    test("is not opened past its principal's cap", async () => {
      const pair = await place.pair({ approvals: { wait: '0s', maxPending: 3 } });
      const ask = (id, who = 'alice') => pair[id % 2][who].call('delete_case', { id });
      const { lena } = pair[0].admin;
      expect((await times(10, ask)).filter((answer) => textOf(answer).includes('too many'))).toHaveLength(7);
      await lena.deny(await lena.held());
      await Promise.all([ask(10), ask(11), ask(12, 'root')]);
      expect(await pair[1].metrics()).toContain('gatehouse_pending_approvals 4');
      expect(pair[0].upstream.calls).toEqual([]);
    });

    test('that is denied or unanswered is refused on the record once, whether or not a request waits', async () => {
      const time = stoppedClock();
      const pair = await place.pair({ approvals: { timeout: '1m' } }, time);
      const [{ alice, upstream }, { admin }] = pair;
      const answers = ['denied', 'expired', 'denied, left', 'expired, left'].map((id) =>
        alice.post(deletion(id, { id })),
      );
      const approvals = await admin.lena.waitFor('/approvals', 4);
      for (const id of ['denied, left', 'expired, left']) await alice.post(cancellation(id));
      await Promise.all(answers.slice(2));
      const [denied, expired] = ['denied', 'expired'].map((fate) =>
        approvals.filter((each) => each.arguments.id.startsWith(fate)),
      );
      for (const approval of denied) await admin.lena.deny(approval, 'wrong case');
      expect(textOf(await answers[0])).toMatch(/^approval_denied: .*"wrong case"/);
      time.now += MINUTE;
      expect(outcomeOf(await answers[1])).toBe('approval_expired');
      expect((await admin.lena.approve(expired[0])).json.error).toBe('expired');

      await expect.poll(() => recordsOf(pair, 'refused').length).toBeGreaterThanOrEqual(4);
      await Promise.all(pair.map((each) => each.close()));
      const refused = recordsOf(pair, 'refused').map(({ sub, reason, deniedBy }) => [
        sub,
        reason,
        deniedBy?.sub,
      ]);
      const [byLena, byNobody] = [
        ['alice', 'approval_denied', 'lena'],
        ['alice', 'approval_expired', undefined],
      ];
      expect(refused.sort()).toEqual([byLena, byLena, byNobody, byNobody]);
      expect(upstream.calls).toEqual([]);
    });
  });

  describe('a held request', () => {
    test('of a patient client gets keep-alive comments, and then the result', async () => {
      const changes = { approvals: { timeout: '10m', wait: '10m' }, limits: { keepAlive: '1ms' } };
      const { alice, admin } = await place.one(changes);
      const answer = await alice.open('POST', deletion());
      await expect.poll(() => answer.text.match(/^:/gm)?.length).toBeGreaterThan(1);
      await admin.lena.approve(await admin.lena.held());
      expect(outcomeOf(await answer.finished)).toBe('ran');
    });

    test.each(['its own', 'another'])(
      'is dropped by a cancellation to %s replica, with its socket open',
      async (which) => {
        const [one, other] = await place.pair();
        const session = await one.alice.inSession();
        const [dropped, kept] = [7, 8].map((id) => session.post(deletion(id, { id })));
        const approvals = await one.admin.lena.waitFor('/approvals', 2);
        const { alice, root } = which === 'another' ? other : one;
        await root.post(cancellation(8));
        expect((await resume(alice, session).post(cancellation(7))).status).toBe(202);
        for (const approval of approvals) await other.admin.lena.approve(approval);
        expect([await dropped, await kept].map(outcomeOf)).toEqual(['cancelled', 'ran']);
        expect(one.upstream.calls).toMatchObject([{ message: { id: 8 } }]);
      },
    );

    test.each([
      ['paused', ({ admin }) => admin.otto.control('all', { paused: true })],
      ['tool_denied', ({ admin }) => admin.otto.control('all', { denyTools: 'delete_*' })],
      ['flow_denied', ({ alice }) => alice.call('export_cases')],
    ])('gets %s for what happened during the hold, though it is approved', async (reason, meanwhile) => {
      const tools = { delete_case: { permission: 'cases:write', approval: true, refuseAfter: 'private' } };
      const [one, other] = await place.pair({ tools });
      const answer = one.alice.post(deletion());
      const approval = await other.admin.lena.held();
      await meanwhile(other);
      await other.admin.lena.approve(approval);
      expect(outcomeOf(await answer)).toBe(reason);
      expect(one.upstream.calls.filter(({ body }) => body.includes('delete_case'))).toEqual([]);
    });

    test('does not run on a token that expired during the hold', async () => {
      const time = stoppedClock();
      // A keep-alive that came due with the jump would open the answer as a stream, with status 200.
      const gateway = await place.one({ limits: { keepAlive: '1h' } }, time);
      const brief = await gateway.as({ sub: 'root', exp: time.now / 1000 + 90 });
      const answer = brief.post(deletion());
      const approval = await gateway.admin.lena.held();
      time.now += 5 * MINUTE;
      await gateway.admin.lena.approve(approval);
      expect((await answer).status).toBe(401);
      expect(gateway.upstream.calls).toEqual([]);
    });

    test('ends as soon as its run is stopped', async () => {
      const [one, other] = await place.pair({ approvals: { wait: '10m' } });
      const answer = (await one.alice.inSession()).post(deletion());
      const { run } = await other.admin.lena.held();
      const bystander = one.root.post(deletion());
      const approvals = await other.admin.lena.waitFor('/approvals', 2);
      await other.admin.otto.stop(run);
      expect(outcomeOf(await answer)).toBe('stopped');
      expect(one.upstream.calls).toEqual([]);
      for (const approval of approvals) await other.admin.lena.approve(approval);
      expect(outcomeOf(await bystander)).toBe('ran');
      expect(one.upstream.calls).toHaveLength(1);
    });
  });
}
