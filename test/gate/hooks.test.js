import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ConfigError, createGatehouse } from '../../src/app.ts';
import { reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly } from '../support/upstream.js';

test('both hooks are awaited, in their places on the path', async () => {
  const order = [];
  const slowly = (name) => sleep(20).then(() => order.push(name));
  const { alice } = await startGateway(
    {},
    {
      onDecision: ({ allowed, principal, capability, arguments: args }) =>
        slowly([allowed, principal.can('cases:write'), capability, args]),
      onAudit: ({ event, callId, mac }) => callId && mac && slowly(event),
      answer: (exchange) => (order.push('upstream'), answerPlainly(exchange)),
    },
  );
  await alice.call('update_case', { id: 1 });
  await alice.call('undeclared');
  expect(order).toEqual([
    [true, true, 'update_case', { id: 1 }],
    'attempt',
    'upstream',
    'success',
    [false, true, 'undeclared', {}],
    'denied',
  ]);
});

test('a hook cannot give a principal more', async () => {
  const onDecision = ({ principal }) => {
    Reflect.set(principal, 'can', () => true);
    for (const list of ['roles', 'permissions', 'scopes']) Reflect.set(principal[list], 0, '*');
    seen.push(principal.permissions[0]);
  };
  const seen = [];
  const { bob, upstream } = await startGateway({}, { onDecision });
  for (const _ of [1, 2]) expect((await bob.call('update_case', { id: 1 })).status).toBe(403);
  expect(seen).toEqual(['cases:read', 'cases:read']);
  expect(upstream.received).toEqual([]);
});

test.each([
  ['onAudit', 503, 'audit_unavailable', ['attempt', 'failure', 'denied']],
  ['onDecision', 403, 'hook_denied', ['denied']],
])('a rejection of %s refuses the call and gives its budget back', async (hook, status, reason, events) => {
  let failing = true;
  const fail = async () => {
    if (failing) throw new Error('no');
  };
  const { bob, upstream, records } = await startGateway(
    { guards: [{ budgets: [{ calls: 1, per: '1d' }] }] },
    { [hook]: fail },
  );
  const answer = await bob.call('list_cases');
  expect([answer.status, reasonOf(answer)]).toEqual([status, reason]);
  expect(upstream.received).toEqual([]);
  expect(records(...events).map(({ event }) => event)).toEqual(events);

  failing = false;
  expect(reasonOf(await bob.call('list_cases'))).toBeUndefined();
});

test('a result is delivered even if onAudit rejects its outcome', async () => {
  const { bob } = await startGateway(
    {},
    { onAudit: ({ event }) => event === 'success' && Promise.reject(new Error('no')) },
  );
  expect((await bob.call('list_cases')).json.result).toBeDefined();
});

test('an invalid config rejects with all its problems', async () => {
  const error = await createGatehouse({ publicUrl: 'nope' }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.problems.map(({ path }) => path[0])).toEqual(['publicUrl', 'roles', 'upstreams']);
});

test('two gateways cannot share a dataDir', async () => {
  const first = await startGateway();
  await expect(startGateway({}, first)).rejects.toThrow(/Another Gatehouse is using/);
  expect((await first.bob.call('list_cases')).status).toBe(200);
});
