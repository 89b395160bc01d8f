import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/clock.ts';
import { alice, budget, caller, charge, decide, HELD, lead, outcome, person, times } from './fleet.js';

export function chargeSuite(newFleet) {
  describe('budgets', () => {
    it('spend nothing and mark nobody when one of them is used up', async () => {
      const supervisor = await newFleet().start();
      const [roomy, empty] = [budget(1, HOUR), budget(0, MINUTE)];
      const refusal = await charge(supervisor, { budgets: [roomy, empty], marks: ['private'] });
      expect(refusal.message).toContain('0 calls per 1m');
      expect(await supervisor.marksOf(alice)).toEqual(new Set());
      expect(outcome(await charge(supervisor, { budgets: [roomy] }))).toBe('charged');
    });

    it('take a refund once', async () => {
      const supervisor = await newFleet().start();
      const spend = () => charge(supervisor, { budgets: [budget(2, 'session')] });
      const [first] = await times(2, spend);
      await times(2, () => first.refund());
      expect((await times(2, spend)).map(outcome)).toEqual(['charged', 'budget_exhausted']);
    });

    it("last as long as the session's id, though the run's record is gone", async () => {
      const fleet = newFleet();
      const supervisor = await fleet.start();
      const session = supervisor.open(caller, 'one');
      const spend = () => charge(supervisor, { budgets: [budget(1, 'session')] }, { session });
      await spend();
      await supervisor.flush();
      fleet.place.now += DAY;
      await expect.poll(() => fleet.entries('run.closed')).toHaveLength(1);
      fleet.place.now = session.expiresAt;
      expect(await supervisor.operator.getRun(session.run)).toBeUndefined();
      expect(outcome(await spend())).toBe('budget_exhausted');
    });

    it('do not start again for a session that another replica has evicted', async () => {
      const fleet = newFleet({ runs: { maxPerPrincipal: 1 } });
      const [one, other] = [await fleet.start(), await fleet.start()];
      const session = one.open(caller, 'first');
      const spend = () => charge(one, { budgets: [budget(1, 'session')] }, { session, run: session.run });
      expect(outcome(await spend())).toBe('charged');
      await one.flush();
      fleet.place.now += MINUTE;
      other.open(caller, 'second');
      await expect.poll(() => fleet.entries('run.closed')).toMatchObject([{ run: session.run }]);
      expect((await times(2, spend)).map(outcome)).not.toContain('charged');
      expect([outcome(await spend()), one.hasEnded(session)]).toEqual(['unknown_session', true]);
      await expect.poll(() => one.store.count('budget/run/')).toBe(0);
    });
  });

  describe('a continuation', () => {
    it('inherits charge and approval once', async () => {
      const fleet = newFleet({ approvals: { wait: '0s' } });
      const pair = await fleet.pair();
      await charge(pair[0], HELD);
      await decide(pair[0], 'approve');
      await charge(pair[0], HELD, { callId: 'state' });
      const obligations = { ...HELD, budgets: [budget(0, HOUR)] };
      const continues = { id: 'state', approvedBy: lead, expiresAt: fleet.place.now + HOUR };
      const results = await times(10, (index) => charge(pair[index % 2], obligations, { continues }));
      const charged = results.filter((result) => outcome(result) === 'charged');
      expect(charged).toMatchObject([{ approvedBy: { sub: 'lead' } }]);
      await charged[0].refund();
      expect(outcome(await charge(pair[0], obligations, { continues }))).toBe('charged');
    });

    it('that 0.1.0 sealed keeps its budget, and is approved again, since its approver cannot be checked', async () => {
      const fleet = newFleet({ approvals: { wait: '0s' } });
      const supervisor = await fleet.start();
      const sealed = (id) => ({ continues: { id, approvedBy: lead, expiresAt: fleet.place.now + HOUR } });
      expect(outcome(await charge(supervisor, { budgets: [budget(0, HOUR)] }, sealed('one')))).toBe(
        'charged',
      );
      expect(outcome(await charge(supervisor, HELD, sealed('two')))).toBe('approval_pending');
      await decide(supervisor, 'approve');
      expect(outcome(await charge(supervisor, HELD, sealed('two')))).toBe('charged');
    });

    it('is a new call if it has expired, or needs an approval that it never had', async () => {
      const fleet = newFleet({ approvals: { wait: '0s' } });
      const supervisor = await fleet.start();
      const unapproved = { id: 'one', expiresAt: fleet.place.now + HOUR };
      const expired = { id: 'two', approvedBy: lead, expiresAt: fleet.place.now };
      expect(outcome(await charge(supervisor, HELD, { continues: unapproved }))).toBe('approval_pending');
      expect(outcome(await charge(supervisor, HELD, { continues: expired }))).toBe('approval_pending');
    });
  });

  describe('marks', () => {
    it('follow the principal everywhere until they expire', async () => {
      const fleet = newFleet();
      const [one, other] = await fleet.pair();
      await charge(one, { marks: ['private', 'odd/\0name'] });
      const elsewhere = person('alice', [], { client: 'other' });
      expect(await other.marksOf(elsewhere)).toEqual(new Set(['private', 'odd/\0name']));
      expect(await other.marksOf(person('alice', [], { issuer: 'https://else.test' }))).toEqual(new Set());
      fleet.place.now += 8 * HOUR;
      expect(await other.marksOf(alice)).toEqual(new Set());
    });
  });
}
