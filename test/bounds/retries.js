import { hash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { reasonOf } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';
import { outcomeOf, stoppedClock } from './world.js';

const IMPATIENT = { approvals: { wait: '0s' } };
const ONE_CALL = { guards: [{ budgets: [{ calls: 1, per: '20d' }] }] };

/** An agent whose server always asks for more input. `retry` gives `ran` or a reason, and switches replicas. */
function agentOf(pair, name, time) {
  pair[0].upstream.answer = (exchange) =>
    exchange.result({ resultType: 'input_required', requestState: 'more' });
  let requestState;
  let turn = 0;
  return async function retry(_meta) {
    const exp = Math.floor((time?.now ?? Date.now()) / 1000) + 600;
    const alice = await pair[turn++ % 2].as({ ...PEOPLE.alice, exp });
    const answer = await alice.askStateless('tools/call', { name, arguments: {}, requestState, _meta });
    requestState = answer.json.result?.requestState ?? requestState;
    return reasonOf(answer) ?? 'ran';
  };
}

async function approvedAgentOf(pair, time, meta) {
  const retry = agentOf(pair, 'delete_case', time);
  await retry(meta);
  await pair[0].admin.lena.approve(await pair[0].admin.lena.held());
  expect(await retry(meta)).toBe('ran');
  return retry;
}

export function retrySuite(place) {
  describe('a chain of input_required retries', () => {
    test.each([
      ['an approval', IMPATIENT, 'approval_pending'],
      ['a budget', ONE_CALL, 'budget_exhausted'],
    ])('runs on %s ten times', async (_, changes, reason) => {
      const pair = await place.pair(changes);
      const retry = changes === IMPATIENT ? await approvedAgentOf(pair) : agentOf(pair, 'list_cases');
      if (changes === ONE_CALL) await retry();
      for (let round = 0; round < 10; round++) expect(await retry()).toBe('ran');
      expect([await retry(), await retry()]).toEqual([reason, reason]);
      expect(pair[0].upstream.calls).toHaveLength(11);
    });

    test.each([
      ['an approval', IMPATIENT, 'approval_pending'],
      ['a budget', ONE_CALL, 'budget_exhausted'],
    ])('runs on %s for one hour in all', async (_, changes, reason) => {
      const time = stoppedClock();
      const pair = await place.pair(changes, time);
      const retry =
        changes === IMPATIENT ? await approvedAgentOf(pair, time) : agentOf(pair, 'list_cases', time);
      if (changes === ONE_CALL) await retry();
      time.now += 59 * MINUTE;
      expect(await retry()).toBe('ran');
      time.now += 2 * MINUTE;
      expect(await retry()).toBe(reason);
      expect(pair[0].upstream.calls).toHaveLength(2);
    });

    test('needs a new approval once its approver is denied', async () => {
      const gateway = await place.one(IMPATIENT);
      const retry = await approvedAgentOf([gateway, gateway]);
      expect(await retry()).toBe('ran');
      const { rules, upstreams, ...others } = gateway.config;
      await gateway.reload({
        ...others,
        upstreams,
        rules: [...rules, { match: { sub: 'lena' }, deny: true }],
      });
      expect(await retry()).toBe('approval_pending');
      expect(gateway.upstream.calls).toHaveLength(2);
    });

    test('keeps to the _meta that was approved', async () => {
      const pair = await place.pair(IMPATIENT);
      const retry = await approvedAgentOf(pair, undefined, { tenant: 'A' });
      expect([await retry({ tenant: 'B' }), await retry({ tenant: 'A' })]).toEqual([
        'approval_pending',
        'ran',
      ]);
      expect(pair[0].upstream.calls.map(({ message }) => message.params._meta.tenant)).toEqual(['A', 'A']);
    });
  });

  test('an approval covers and shows _meta, but not the keys that change with each request', async () => {
    const [one, other] = await place.pair(IMPATIENT);
    const send = async (_meta) =>
      outcomeOf(await one.alice.ask('tools/call', { name: 'delete_case', _meta }));
    const perRequest = (id) => ({ progressToken: id, traceparent: id, 'claudecode/toolUseId': id });
    await send({ tenant: 'A', ...perRequest('1') });
    const approval = await other.admin.lena.held();
    expect([approval.meta, approval.digest]).toEqual([{ tenant: 'A' }, hash('sha256', '{}\n{"tenant":"A"}')]);
    expect((await other.admin.otto.items('/approvals'))[0]).not.toHaveProperty('meta');
    await other.admin.lena.approve(approval);

    const others = [{ tenant: 'B' }, undefined, { tenant: 'A', 'io.modelcontextprotocol/other': 1 }];
    for (const meta of others) expect(await send(meta)).toBe('approval_pending');
    expect(one.upstream.calls).toEqual([]);
    expect(await send({ ...perRequest('2'), tenant: 'A' })).toBe('ran');
  });

  test('a key that may change with each request is covered and shown once it holds more than its purpose needs', async () => {
    const { alice, admin, upstream } = await place.one({
      approvals: { wait: '0s', ignoreMeta: 'acme/turn' },
    });
    const send = async (_meta) => outcomeOf(await alice.ask('tools/call', { name: 'delete_case', _meta }));
    await send({});
    await admin.lena.approve(await admin.lena.held());
    const smuggled = [
      { 'claudecode/toolUseId': { cascade: true } },
      { 'vscode.requestId': 'x'.repeat(200) },
      { progressToken: 'x'.repeat(200) },
      { baggage: `notes=${'x'.repeat(3000)}` },
    ];
    for (const meta of smuggled) expect(await send(meta)).toBe('approval_pending');
    expect((await admin.lena.items('/approvals')).map(({ meta }) => meta)).toEqual(smuggled);
    expect(upstream.calls).toEqual([]);
    const usual = { 'claudecode/toolUseId': 'toolu_01A', baggage: 'trace=1', 'acme/turn': { id: 2 } };
    expect(await send(usual)).toBe('ran');
  });
}
