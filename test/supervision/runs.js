import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/clock.ts';
import { actorOf } from '../../src/core/principal.ts';
import { auditWaiting, hasUnaudited, toAuditLater } from '../../src/supervision/controls/control-records.ts';
import { alice, bob, budget, caller, charge, everythingIn, lead, outcome, person, times } from './fleet.js';

const entry = (event, run, fields) => ({ event, run, ...actorOf(alice), upstream: 'cases', ...fields });
const stateOf = async (supervisor, run) => (await supervisor.operator.getRun(run))?.state;

async function allPages(list, query) {
  const items = [];
  for (let cursor; ;) {
    const page = await list({ ...query, cursor });
    items.push(...page.items);
    if (!(cursor = page.nextCursor)) return items;
  }
}

export function runSuite(newFleet) {
  describe('a run', () => {
    it('gathers calls, budget use and marks from every replica, and no secret', async () => {
      const fleet = newFleet();
      const [one, other] = await fleet.pair();
      const session = one.open(caller, 'upstream-hunter2');
      await charge(one, { budgets: [budget(5, 'session')], marks: ['private'] }, { session });
      const values = { arguments: '"hunter2"', resource: 'case:hunter2', detail: 'hunter2' };
      one.recordCall(entry('success', session.run, { capability: 'list_cases', ...values }));
      fleet.place.now += 1;
      other.recordCall(
        entry('denied', await other.touchRun(caller, session), { reason: 'tool_denied', ...values }),
      );
      await Promise.all([one.flush(), other.flush()]);
      expect(await other.operator.getRun(session.run)).toMatchObject({
        state: 'open',
        calls: 2,
        refusals: 1,
        timeline: [{ verdict: 'refused', reason: 'tool_denied' }, { capability: 'list_cases' }],
        budgets: [{ guard: 'bots', calls: 5, used: 1 }],
        marks: [{ name: 'private' }],
      });
      expect(await everythingIn(one.store)).not.toContain('hunter2');

      other.close(caller, session);
      expect(other.hasEnded(session)).toBe(true);
      await other.flush();
      expect(fleet.trail).toMatchObject([
        { event: 'run.opened', run: session.run, sub: 'alice', upstream: 'cases' },
        { event: 'run.closed', run: session.run, reason: 'closed' },
      ]);
      const later = await fleet.restart(other);
      await later.touchRun(caller, session);
      expect(later.hasEnded(session)).toBe(true);
    });

    it('without a session is shared by replicas until 30 idle minutes', async () => {
      const fleet = newFleet();
      const pair = await fleet.pair();
      const ids = new Set(await times(10, (index) => pair[index % 2].touchRun(caller, undefined)));
      expect(ids.size).toBe(1);
      const [run] = ids;
      expect(await pair[0].touchRun({ ...caller, upstream: 'mail' }, undefined)).not.toBe(run);
      fleet.place.now += 29 * MINUTE;
      expect(pair[0].touchRun(caller, undefined)).toBe(run);
      await pair[0].flush();
      fleet.place.now += 29 * MINUTE;
      expect(await pair[1].touchRun(caller, undefined)).toBe(run);
      fleet.place.now += 30 * MINUTE;
      expect(await pair[0].touchRun(caller, undefined)).not.toBe(run);
      expect(fleet.trail.filter((each) => each.run === run)).toMatchObject([
        { event: 'run.opened' },
        { event: 'run.closed', reason: 'abandoned' },
      ]);
    });

    it('is abandoned once after its replica died, and opens again with its budget as it was', async () => {
      const fleet = newFleet();
      const first = await fleet.start();
      const [session, busy] = [first.open(caller, 'one'), first.open(caller, 'two')];
      const obligations = { budgets: [budget(1, 'session')] };
      await charge(first, obligations, { session });
      const supervisor = await fleet.restart(first);
      if (fleet.place.options.redis) await fleet.start();
      fleet.place.now += 20 * MINUTE;
      await supervisor.touchRun(caller, busy);
      await supervisor.flush();
      fleet.place.now += 11 * MINUTE;
      await expect.poll(() => stateOf(supervisor, session.run)).toBe('abandoned');
      expect(await supervisor.gauges()).toMatchObject({ openRuns: 1 });

      expect(outcome(await charge(supervisor, obligations, { session }))).toBe('budget_exhausted');
      await supervisor.flush();
      expect(await stateOf(supervisor, session.run)).toBe('open');
      const events = fleet.trail.filter(({ run }) => run === session.run).map(({ event }) => event);
      expect(events).toEqual(['run.opened', 'run.closed', 'run.opened']);
    });

    it('is listed by page, state and owner, and leaves nothing behind in the end', async () => {
      const fleet = newFleet();
      const supervisor = await fleet.start();
      const obligations = { budgets: [budget(9, 'session'), budget(999, HOUR)], marks: ['private'] };
      const ids = await times(500, async (index) => {
        const who = { ...caller, principal: index % 5 ? alice : bob };
        const session = supervisor.open(who, `session-${index}`);
        await charge(supervisor, obligations, { ...who, session });
        supervisor.recordCall(entry('success', session.run));
        if (index % 2) supervisor.close(who, session);
        return session.run;
      });
      await supervisor.flush();
      const list = (query) => allPages((each) => supervisor.operator.listRuns(each), query);
      expect((await list({ limit: 70 })).map(({ id }) => id)).toEqual(ids.reverse());
      expect(await list({ state: 'closed' })).toHaveLength(250);
      expect(await list({ owner: person('bob', [], { client: 'console' }), state: 'open' })).toHaveLength(50);
      expect(await supervisor.operator.getRun(ids[0], bob)).toBeUndefined();

      await charge(supervisor, obligations);
      await supervisor.flush();
      fleet.place.now += HOUR;
      await expect.poll(() => fleet.entries('run.closed')).toHaveLength(501);
      fleet.place.now += 8 * DAY;
      await expect.poll(() => supervisor.store.count('')).toBe(0);
    });
  });

  describe('controls', () => {
    it('reach every replica, survive a crash and are listed as written', async () => {
      const fleet = newFleet();
      const [one, other] = await fleet.pair();
      const heard = [];
      other.onControls((controls) => heard.push(controls.map(({ name }) => name)));
      const guard = { denyTools: 'delete_*', budgets: [{ calls: 1, per: '1h' }] };
      await one.operator.putControl('narrow é', guard, lead);
      expect(one.controls).toMatchObject([
        { name: 'narrow é', denyTools: ['delete_*'], budgets: [{ per: HOUR }] },
      ]);
      await expect.poll(() => heard).toEqual([['narrow é']]);

      const later = await fleet.restart(other);
      expect(later.controls).toHaveLength(1);
      expect((await later.operator.listControls()).items).toMatchObject([{ guard, by: { sub: 'lead' } }]);
      expect(await later.operator.deleteControl('narrow é', lead)).toBe(true);
      expect(await later.operator.deleteControl('narrow é', lead)).toBe(false);
      expect(later.controls).toEqual([]);
      expect(fleet.entries('admin').map(({ action }) => action)).toEqual(['control.put', 'control.delete']);
    });

    it("keep the record of a command's change until a trail has taken it", async () => {
      const { place } = newFleet();
      const store = await place.open();
      await store.transact([toAuditLater({ event: 'admin' }, place.now)]);
      await expect(auditWaiting(store, () => Promise.reject(new Error('full')))).rejects.toThrow('full');
      const written = [];
      await auditWaiting(store, async (record) => written.push(record));
      expect([written, await hasUnaudited(store)]).toEqual([[{ event: 'admin' }], false]);
    });

    it('are not stored when invalid or unaudited', async () => {
      const fleet = newFleet();
      const { operator } = await fleet.start();
      expect((await operator.putControl('x', { pause: true }, lead)).message).toContain('pause');
      fleet.auditIsDown = true;
      expect(outcome(await operator.putControl('x', { paused: true }, lead))).toBe('audit_unavailable');
      expect((await operator.listControls()).items).toEqual([]);
    });
  });

  describe('recent decisions', () => {
    it('keep a refusal through a flood of successes, and count every call', async () => {
      const fleet = newFleet();
      const [one, other] = await fleet.pair();
      const run = await one.touchRun(caller, undefined);
      one.recordCall(entry('denied', run, { reason: 'flow_denied', capability: 'Send_Mail' }));
      for (let index = 0; index < 5000; index++) one.recordCall(entry('success', run));
      await one.flush();
      fleet.place.now += MINUTE;
      for (let flush = 0; flush < 310; flush++) {
        one.recordCall(entry('success', run));
        await one.flush();
      }
      const { operator } = other;
      for (const query of [
        { verdict: 'refused' },
        { search: 'send_m' },
        { reason: 'flow_denied', owner: alice },
      ]) {
        expect((await operator.listDecisions(query)).items).toMatchObject([{ capability: 'Send_Mail', run }]);
      }
      expect((await operator.listDecisions({ owner: bob })).items).toEqual([]);
      expect(await allPages((query) => operator.listDecisions(query), { limit: 200 })).toHaveLength(301);
      expect((await operator.chart(3)).items).toMatchObject([
        { allowed: 0, refused: 0 },
        { allowed: 5000, refused: 1 },
        { allowed: 310, refused: 0, at: fleet.place.now },
      ]);
      const { calls, timeline } = await operator.getRun(run);
      expect([calls, timeline.length, timeline.at(-1).reason]).toEqual([5311, 101, 'flow_denied']);
    });

    it('are paged in order, with none lost or repeated', async () => {
      const supervisor = await newFleet().start();
      const ids = Array.from({ length: 40 }, (_, index) => `call-${index}`);
      for (const [index, callId] of ids.entries()) {
        supervisor.recordCall(entry(index % 3 ? 'success' : 'denied', undefined, { callId }));
        if (index % 10 === 9) await supervisor.flush();
      }
      const listed = await allPages((query) => supervisor.operator.listDecisions(query), { limit: 7 });
      expect(listed.map(({ callId }) => callId)).toEqual(ids.reverse());
    });

    it('are searched a stretch at a time, with no gap and no repeat', async () => {
      const supervisor = await newFleet().start();
      const wanted = [];
      for (let flush = 0; flush < 40; flush++) {
        for (let n = 0; n < 199; n++)
          supervisor.recordCall(entry('success', undefined, { capability: 'x'.repeat(200) }));
        for (const event of ['success', 'denied']) {
          const callId = `${event} ${flush}`;
          wanted.unshift(callId);
          supervisor.recordCall(entry(event, undefined, { callId, capability: 'rare' }));
        }
        await supervisor.flush();
      }
      const list = (query) => supervisor.operator.listDecisions(query);
      expect(await list({ search: 'absent' })).toEqual({ items: [], nextCursor: expect.any(String) });
      for (const limit of [7, 200])
        expect((await allPages(list, { search: 'rare', limit })).map(({ callId }) => callId)).toEqual(wanted);
    });
  });
}
