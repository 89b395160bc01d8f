import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { startCatalogue, startPinned, tool } from '../pins/catalogue.js';
import { ADMIN, withAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';

const TOOLS = ['list_a', 'list_b', 'put_a', 'drifts', 'unpinned'];
const CALLS = [
  ...TOOLS.map((name) => [name, 'tools/call', { name }]),
  ['prompt:summarise', 'prompts/get', { name: 'summarise' }],
  ...['case://1', 'case://2', 'case://../1'].map((uri) => [`resource:${uri}`, 'resources/read', { uri }]),
];

const some = (model) => fc.record(model, { requiredKeys: [] });
const names = fc.subarray(['list_*', 'list_a', 'put_a', 'drifts'], { minLength: 1 });
const entry = (when) =>
  fc
    .tuple(
      fc.constantFrom('cases:read', 'cases:read', 'cases:write'),
      fc.oneof(
        fc.constant({}),
        some({ scopes: fc.constant('more'), when: fc.constant(when), approval: fc.constant(true) }),
      ),
    )
    .map(([permission, more]) => ({ permission, ...more }));
const onArguments = entry('args.n == 1');
const who = { match: fc.constantFrom({ sub: 'bob' }, { client: 'agent' }, { role: 'editor' }) };
const policies = fc.record({
  cases: fc.record({
    tools: some({
      '*': onArguments,
      'list_*': onArguments,
      list_b: fc.constant(false),
      put_a: onArguments,
      drifts: onArguments,
    }),
    prompts: some({ summarise: onArguments }),
    resources: some({ 'case://{id}': entry('args.id == "1"') }),
  }),
  guards: fc.array(
    fc
      .tuple(
        some(who),
        fc.oneof(
          fc.record({ allowTools: names }),
          fc.record({ denyTools: names }),
          fc.record({ requireApproval: names }),
          fc.constant({ conditions: [{ when: 'args.n < 2' }] }),
        ),
      )
      .map(([a, b]) => ({ ...a, ...b })),
    { maxLength: 2 },
  ),
  control: fc.oneof(
    { weight: 3, arbitrary: fc.constant({}) },
    fc.constantFrom({ paused: true }, { deny: true, match: { sub: 'bob' } }),
  ),
  person: fc.constantFrom('alice', 'alice', 'bob', 'bob', 'mallory'),
  scope: fc.constantFrom('', 'more'),
  n: fc.constantFrom(1, 1, 2, 'one'),
});

test('explain says what the gate does, for any policy, control, caller and call', async () => {
  const upstream = await startCatalogue({ tools: TOOLS.slice(0, 4).map((name) => tool(name)) });
  const base = { ...ADMIN, approvals: { wait: '1ms', maxPending: 1000 } };
  const beforeStart = ({ offer }) =>
    offer.tools.splice(3, 1, tool('drifts', { description: 'New' }), tool('unpinned'));
  const gateway = await withAdmin(await startPinned(base, { upstream, beforeStart }));
  const { FUZZ_RUNS = 0, FUZZ_SEED = 1 } = process.env;
  const outcomes = new Set();

  const samples = await fc.sample(policies, {
    numRuns: Math.max(30, FUZZ_RUNS / 200),
    seed: Number(FUZZ_SEED),
  });
  for (const [round, { cases, guards, control, person, scope, n }] of samples.entries()) {
    await gateway.reload({ ...base, cases, guards });
    const operator = await gateway.admin.as({ sub: 'otto', jti: `${round}` });
    await operator.control('any', control);
    const claims = { ...PEOPLE[person], scope };
    const caller = await gateway.as(claims);
    const listed = (await caller.ask('tools/list')).json.result?.tools.map(({ name }) => name) ?? [];
    for (const [capability, method, params] of CALLS) {
      const args = params.uri ? {} : { n };
      const { call } = (await operator.post('/explain', { claims, call: { capability, arguments: args } }))
        .json;
      const before = upstream.received.filter(({ message }) => message?.method === method).length;
      const told = reasonOf(await caller.ask(method, { ...params, arguments: args }));
      const ran = upstream.received.filter(({ message }) => message?.method === method).length > before;
      const outcome = ran ? 'allowed' : told === 'approval_pending' ? 'held' : 'refused';
      const reason = outcome === 'refused' ? gateway.records('denied', 'refused').at(-1).reason : undefined;
      const context = JSON.stringify({ capability, cases, guards, control, person, scope, n });
      expect({ outcome: call.outcome, reason: call.reason }, context).toEqual({ outcome, reason });
      if (method === 'tools/call') expect(call.listed, context).toBe(listed.includes(capability));
      outcomes.add(reason ?? outcome);
    }
  }
  expect([...outcomes]).toEqual(
    expect.arrayContaining([
      'allowed',
      'held',
      'policy_denied',
      'undeclared_capability',
      'unsafe_name',
      'definition_changed',
      'tool_denied',
      'argument_denied',
      'insufficient_scope',
      'paused',
    ]),
  );
});
