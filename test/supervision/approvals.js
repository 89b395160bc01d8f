import { describe, expect, it, vi } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { Keyring } from '../../src/core/keyring.ts';
import { Refusal } from '../../src/core/refusal.ts';
import { alice, bob, caller, charge, decide, everythingIn, HELD, hold, lead } from './fleet.js';
import { outcome, pending, person, termsOf } from './fleet.js';

const IMPATIENT = { approvals: { wait: '0s' } };

export function approvalSuite(newFleet) {
  describe('an approval', () => {
    it('does not cover the same name on another upstream, or of another kind', async () => {
      const supervisor = await newFleet(IMPATIENT).start();
      await charge(supervisor, HELD);
      await decide(supervisor, 'approve');
      for (const other of [{ upstream: 'mail' }, { capability: { kind: 'prompt', name: 'delete_case' } }])
        expect(outcome(await charge(supervisor, HELD, other))).toBe('approval_pending');
      expect(outcome(await charge(supervisor, HELD))).toBe('charged');
    });

    it('is looked up by its id, without opening the arguments of others', async () => {
      const keyring = new Keyring(['a secret for the tests of supervision']);
      const opened = vi.spyOn(keyring, 'open');
      const supervisor = await newFleet(IMPATIENT, { keyring }).start();
      for (const id of [1, 2, 3]) await charge(supervisor, HELD, { args: { id } });
      const last = (await pending(supervisor)).at(-1);
      opened.mockClear();
      expect(await supervisor.operator.getApproval('unknown', lead)).toBeUndefined();
      expect(await supervisor.operator.getApproval(last.id, bob)).toBeUndefined();
      expect(await supervisor.operator.getApproval(last.id, lead)).toEqual(last);
      expect(opened).toHaveBeenCalledOnce();
    });

    it('sends the store no arguments beyond maxPending, also in a burst', async () => {
      const supervisor = await newFleet(IMPATIENT).start();
      const transact = vi.spyOn(supervisor.store, 'transact');
      const text = 'x'.repeat(10_000);
      const burst = Array.from({ length: 48 }, (_, id) => charge(supervisor, HELD, { args: { id, text } }));
      const refused = (await Promise.all(burst)).filter(({ message }) => message.includes('too many'));
      const large = transact.mock.calls.flat(2).filter((step) => step?.value?.length > text.length);
      expect([refused.length, large.length]).toEqual([28, 20]);
    });

    it('comes back with a refund, and lapses if unused', async () => {
      const fleet = newFleet(IMPATIENT);
      const supervisor = await fleet.start();
      await charge(supervisor, HELD);
      await decide(supervisor, 'approve');
      await (await charge(supervisor, HELD)).refund();
      await (await charge(supervisor, HELD)).refund();
      fleet.place.now += 10 * MINUTE;
      expect(outcome(await charge(supervisor, HELD))).toBe('approval_pending');
    });

    it('when denied, answers repeats with the reason until the timeout', async () => {
      const fleet = newFleet();
      const [one, other] = await fleet.pair();
      const { result } = await hold(one);
      await decide(other, 'deny', { reason: 'wrong case' });
      const denial = {
        reason: 'approval_denied',
        message: expect.stringContaining('"wrong case"'),
        particulars: { decidedBy: { sub: 'lead' } },
      };
      expect([await result, await charge(other, HELD)]).toMatchObject([denial, denial]);
      fleet.place.now += 10 * MINUTE;
      await hold(one);
    });

    it('keeps arguments and claims sealed, and erases the arguments at the end', async () => {
      const supervisor = await newFleet(IMPATIENT).start();
      await charge(supervisor, HELD, { args: { token: 'hunter2' } });
      expect(await everythingIn(supervisor.store)).not.toContain('hunter2');
      expect(await supervisor.store.count('approval-arguments/')).toBe(1);
      await decide(supervisor, 'approve');
      expect(await supervisor.store.count('approval-arguments/')).toBe(0);
      expect(await everythingIn(supervisor.store)).not.toContain('claims');
    });
  });

  describe('a held request', () => {
    it('never runs once its client has hung up, and leaves the grant for a repeat', async () => {
      const supervisor = await newFleet().start();
      const client = new AbortController();
      const review = async () => (client.abort(), termsOf(HELD));
      const { result } = await hold(supervisor, HELD, { signal: client.signal, review });
      await decide(supervisor, 'approve');
      expect(outcome(await result)).toBe('cancelled');
      expect(outcome(await charge(supervisor, HELD))).toBe('charged');
    });

    it.each(['with', 'without'])(
      'is cancelled on any replica by its own caller, %s a session',
      async (mode) => {
        const [one, other] = await newFleet().pair();
        const session = mode === 'with' ? one.open(caller, 'one') : undefined;
        const run = await other.touchRun(caller, session);
        const first = await hold(one, HELD, { session, requestId: 7 });
        other.cancel(caller, run, 7);
        await decide(other, 'approve');
        expect(outcome(await first.result)).toBe('cancelled');

        const second = await hold(one, HELD, { session, requestId: 7, args: {} });
        other.cancel({ ...caller, principal: bob }, run, 7);
        other.cancel(caller, run, '7');
        await decide(other, 'approve');
        expect(outcome(await second.result)).toBe('charged');
      },
    );

    it('is dropped by a cancellation that overtook it', async () => {
      const supervisor = await newFleet().start();
      const session = supervisor.open(caller, 'one');
      supervisor.cancel(caller, session.run, 7);
      expect(outcome(await charge(supervisor, HELD, { session, requestId: 7 }))).toBe('cancelled');
      expect(await pending(supervisor)).toEqual([]);
    });

    it.each(['before the approval', 'during the review'])(
      'loses to a pause on any replica %s',
      async (when) => {
        const [one, other] = await newFleet().pair();
        const pause = () => other.operator.putControl('all', { paused: true }, lead);
        const review = async () => {
          if (one.controls.some(({ paused }) => paused)) return new Refusal('paused', 'paused.');
          if (when === 'during the review') await pause();
          return termsOf(HELD);
        };
        const { result } = await hold(one, HELD, { review });
        if (when === 'before the approval') await pause();
        await decide(other, 'approve');
        expect(outcome(await result)).toBe('paused');
      },
    );

    it('asks again when the policy has come to need another approver', async () => {
      const supervisor = await newFleet().start();
      const chief = person('chief', ['*']);
      const review = async () => termsOf({ approvers: [['gatehouse:approve'], ['legal']] });
      const { result } = await hold(supervisor, HELD, { review });
      await decide(supervisor, 'approve');
      await expect.poll(() => pending(supervisor, chief)).toHaveLength(1);
      await decide(supervisor, 'approve', { by: chief });
      expect((await result).approvedBy.sub).toBe('chief');
    });

    it('is told to repeat when the server shuts down', async () => {
      const supervisor = await newFleet().start();
      const { result } = await hold(supervisor);
      await supervisor.dismissHolds();
      expect(outcome(await result)).toBe('approval_pending');
      expect(outcome(await charge(supervisor, HELD))).toBe('approval_pending');
    });
  });

  describe('deciding', () => {
    const secondIssuer = { issuer: 'https://console.test' };
    it.each([
      ['another holder', [['gatehouse:approve']], lead, true],
      ['someone without the permission', [['gatehouse:approve']], bob, false],
      ['the caller, whatever they hold', [['gatehouse:approve']], person('alice', ['*']), false],
      [
        'the caller through a second issuer',
        [['gatehouse:approve']],
        person('alice', ['*'], secondIssuer),
        false,
      ],
      ['the caller under self', [['self']], person('alice', [], secondIssuer), true],
      ['anyone else under self', [['self']], person('root', ['*', 'self']), false],
      ['someone on one list of two', [['gatehouse:approve'], ['legal']], lead, false],
      ['the caller on one list of two', [['self'], ['legal']], person('alice', ['legal']), false],
    ])('by %s', async (_, approvers, by, allowed) => {
      const supervisor = await newFleet(IMPATIENT, { personKey: ({ sub }) => sub }).start();
      await charge(supervisor, { approvers });
      const [{ id, digest }] = await pending(supervisor, alice);
      const result = await supervisor.operator.decide(id, { decision: 'approve', digest }, by);
      expect(result).toBe(allowed ? 'decided' : 'forbidden');
      expect(outcome(await charge(supervisor, { approvers }))).toBe(allowed ? 'charged' : 'approval_pending');
    });

    it('needs the digest and the audit trail, and happens once', async () => {
      const fleet = newFleet(IMPATIENT);
      const pair = await fleet.pair();
      await charge(pair[0], HELD);
      const [{ id, digest }] = await pending(pair[0]);
      const rule = (index, ruling, which = id) =>
        pair[index].operator.decide(which, { decision: 'approve', digest, ...ruling }, lead);
      expect(await rule(0, { digest: 'other' })).toBe('digest_mismatch');
      expect(await rule(0, {}, '\ud800')).toBe('not_found');
      fleet.auditIsDown = true;
      expect(outcome(await rule(0))).toBe('audit_unavailable');
      fleet.auditIsDown = false;
      const results = await Promise.all([rule(0), rule(1, { decision: 'deny' })]);
      expect(results.sort()).toEqual(['already_decided', 'decided']);
    });
  });
}
