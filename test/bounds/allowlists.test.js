import { describe, expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { PEOPLE } from '../support/gateway.js';
import { answerPlainly } from '../support/upstream.js';

const listChanged = { listChanged: true };
// Long enough for the gateway to keep what its filter made of the list.
const description = 'x'.repeat(1000);
const LISTINGS = {
  'tools/list': {
    tools: ['list_cases', 'list_secrets', 'update_case'].map((name) => ({ name, description })),
  },
  'prompts/list': { prompts: ['summarise', 'triage_case'].map((name) => ({ name, description })) },
  'resources/list': {
    resources: ['cases://all', 'case://1', 'case://secret'].map((uri) => ({ uri, description })),
  },
  'resources/templates/list': { resourceTemplates: [{ uriTemplate: 'case://{case}' }] },
};

function answer(exchange) {
  const method = exchange.message?.method;
  if (method !== 'initialize')
    return LISTINGS[method] ? exchange.result(LISTINGS[method]) : answerPlainly(exchange);
  const capabilities = { tools: listChanged, prompts: listChanged, resources: listChanged };
  exchange.result({ protocolVersion: '2025-11-25', capabilities }, { 'mcp-session-id': 's' });
}

const start = (changes, options) => startWithAdmin(changes, { answer, ...options });
const prompt = (caller, name) => caller.ask('prompts/get', { name });

async function shownTo(caller) {
  const answers = await Promise.all(Object.keys(LISTINGS).map((method) => caller.ask(method)));
  const items = answers.flatMap(({ json }) => Object.values(json.result).flat());
  return items.map(({ name, uri, uriTemplate }) => name ?? uri ?? uriTemplate);
}

async function advertisedTo(caller) {
  const { json } = await caller.ask('initialize', { protocolVersion: '2025-11-25', capabilities: {} });
  return Object.keys(json.result.capabilities);
}

describe("a guard's lists", () => {
  const guard = { name: 'bot', allowTools: 'list_cases' };
  test.each([
    ['guards.bot', () => start({ guards: [guard] })],
    ['flags', () => start({}, { guard })],
    [
      'controls.bot',
      async () => {
        const gateway = await start();
        await gateway.admin.otto.control('bot', guard);
        return gateway;
      },
    ],
  ])('close prompts and resources where %s allows only a tool', async (by, started) => {
    const { alice, upstream, records } = await started();
    const refused = [
      await alice.read('cases://all'),
      await prompt(alice, 'summarise'),
      await alice.ask('resources/subscribe', { uri: 'case://1' }),
      await alice.ask('completion/complete', { ref: { type: 'ref/prompt', name: 'summarise' } }),
      await alice.askStateless('subscriptions/listen', {
        notifications: { resourceSubscriptions: ['case://1'] },
      }),
    ];
    expect(refused.map(reasonOf)).toEqual(Array(5).fill('tool_denied'));
    expect(upstream.received).toEqual([]);
    expect(records('denied').map((record) => record.by)).toEqual(Array(5).fill(by));
    expect(await shownTo(alice)).toEqual(['list_cases']);
    expect(await advertisedTo(alice)).toEqual(['tools']);
  });

  test.each([
    [{ allowPrompts: 'SUMM*' }, ['summarise'], ['prompts']],
    [{ allowResources: 'case://1' }, ['case://1'], ['resources']],
    [
      { allowTools: 'update_*', allowResources: 'case://{id}', denyResources: 'case://secret' },
      ['update_case', 'case://1', 'case://{case}'],
      ['tools', 'resources'],
    ],
    [
      { denyTools: '*', denyPrompts: 'Triage_*', denyResources: 'case://{id}' },
      ['summarise', 'cases://all'],
      ['prompts', 'resources'],
    ],
  ])('%j leave %j', async (lists, shown, advertised) => {
    const { alice, root } = await start({ guards: [{ match: { sub: 'alice' }, ...lists }] });
    expect(await shownTo(root)).toHaveLength(9);
    expect(await shownTo(alice)).toEqual(shown);
    expect(await advertisedTo(alice)).toEqual(advertised);
  });

  test('can be given as flags of serve', async () => {
    const args = ['--allow-prompts', '*', '--deny-prompts', 'triage_case'];
    args.push('--allow-resources', 'cases://all, case://{id}{?a,b}', '--deny-resources', 'case://secret');
    const { alice } = await start({}, { start: serveGateway, args });
    expect(await shownTo(alice)).toEqual(['summarise', 'cases://all', 'case://1', 'case://{case}']);
  });

  test('hold for every way in which a server could read a URI', async () => {
    const { bob, upstream } = await start({
      cases: { resources: { 'doc://h/{+path}': 'cases:read' } },
      guards: [
        {
          allowResources: ['doc://h/team/{+path}', 'doc://h/{id}'],
          denyResources: 'doc://h/team/hr/{+path}',
        },
      ],
    });
    const paths = [
      'team/hr/x',
      'team/HR/x',
      'team/%68r/x',
      'team/hr%2Fx',
      'team//hr/x',
      'team/hr;v=1/x',
      'other/x',
      'other%2Fx',
    ];
    for (const path of paths) expect(reasonOf(await bob.read(`doc://h/${path}`)), path).toBe('tool_denied');
    expect(upstream.received).toEqual([]);
    for (const path of ['team/a/b%20c', 'team/a?v=1', 'top'])
      expect(reasonOf(await bob.read(`doc://h/${path}`))).toBeUndefined();
  });

  test('with a URI pattern that can match nothing are refused', async () => {
    const { status, json } = await (await start()).admin.otto.control('c', { denyResources: 'case://{#id}' });
    expect([status, json.problems[0].path]).toEqual([400, 'denyResources.0']);
  });

  test('tell an open stream of each kind that a control changes, and of no other', async () => {
    const { alice, admin } = await start();
    const stream = await (await alice.inSession()).open('GET');
    const changed = () => stream.messages.map(({ method }) => method.split('/')[1]);
    expect(await shownTo(alice)).toContain('case://1');
    await admin.otto.control('one', { denyResources: 'case://1' });
    await expect.poll(changed).toEqual(['resources']);
    expect(await shownTo(alice)).not.toContain('case://1');
    await admin.otto.control('two', { allowTools: '*' });
    await expect.poll(changed).toEqual(['resources', 'tools', 'prompts', 'resources']);
  });
});

test('a budget without tools counts prompts and reads, and one with tools does not', async () => {
  const budgets = [
    { calls: 3, per: '1d' },
    { calls: 1, per: '1d', tools: '*' },
  ];
  const { alice, upstream, records } = await start({ guards: [{ name: 'few', budgets }] });
  const uses = [
    () => alice.read('cases://all'),
    () => prompt(alice, 'summarise'),
    () => alice.call('list_cases'),
  ];
  for (const use of uses) expect(reasonOf(await use())).toBeUndefined();
  for (const use of uses) expect(reasonOf(await use())).toBe('budget_exhausted');
  expect(upstream.received).toHaveLength(3);
  expect(records('denied').map(({ by }) => by)).toEqual(Array(3).fill('guards.few'));
});

test('false hides a capability of any kind from everyone, in every spelling', async () => {
  const { root, upstream, records } = await start({
    cases: {
      tools: { '*': 'cases:read', list_secrets: 'cases:read', '*_SECRETS': false },
      prompts: { '*': 'cases:read', triage_case: false },
      resources: { '*': 'cases:read', 'case://secret': false },
    },
  });
  const refused = [
    await root.call('list_secrets'),
    await prompt(root, 'Triage_Case'),
    ...(await Promise.all(['secret', '%53ecret?x', 'secret/'].map((id) => root.read(`case://${id}`)))),
  ];
  expect(refused.map(({ status }) => status)).toEqual(Array(5).fill(403));
  expect(upstream.received).toEqual([]);
  expect(records('denied')[0]).toMatchObject({
    reason: 'policy_denied',
    by: 'upstreams.cases.tools.*_SECRETS',
  });
  expect(await shownTo(root)).toEqual([
    'list_cases',
    'update_case',
    'summarise',
    'cases://all',
    'case://1',
    'case://{case}',
  ]);
});

test('the record of a held call that a stop ends names the control', async () => {
  const { alice, admin, records } = await start({ guards: [{ requireApproval: '*' }] });
  const held = (await alice.inSession()).call('list_cases');
  await admin.lena.held();
  const { control } = (await admin.otto.stop((await admin.otto.waitFor('/runs'))[0])).json;
  expect(reasonOf(await held)).toBe('stopped');
  expect(records('denied')).toMatchObject([{ by: `controls.${control}` }]);
});

test('the record of a refusal names what refused', async () => {
  const permission = 'cases:read';
  const gateway = await start({
    rules: [
      { match: { domain: 'acme.test' }, role: 'reader' },
      { match: { sub: 'otto' }, role: 'operator' },
      { match: { sub: 'former' }, deny: true },
    ],
    cases: {
      tools: {
        pay: { permission, when: 'args.n < 9', allowArgs: 'n' },
        write: 'cases:write',
        scoped: { permission, scopes: 'more' },
        export: { permission, marks: 'private' },
        post: { permission, refuseAfter: 'private' },
        wipe: { permission, approval: true, approvers: 'self' },
      },
    },
    guards: [
      { name: 'small', conditions: [{ tools: 'pay', when: 'args.n < 5' }] },
      { conditions: [{ tools: 'pay', when: 'args.n > 1' }] },
      { name: 'four eyes', requireApproval: 'wipe', approvers: 'gatehouse:approve' },
    ],
  });
  const { bob, admin, upstream } = gateway;
  await bob.call('export');
  for (const args of [{ n: 9 }, { m: 1 }, { n: 5 }, { n: 1 }]) await bob.call('pay', args);
  for (const name of ['write', 'scoped', 'post', 'wipe', 'unknown']) await bob.call(name);
  const former = await gateway.as({ ...PEOPLE.bob, sub: 'former' });
  await former.call('pay');
  await former.ask('tools/list');
  await admin.otto.control('halt', { paused: true });
  // A paused caller is refused before the arguments are looked at.
  await bob.call('pay', { n: 9 });

  const entry = (name) => `upstreams.cases.tools.${name}`;
  expect(gateway.records('denied', 'refused').map(({ reason, by }) => [reason, by])).toEqual([
    ['argument_denied', entry('pay')],
    ['argument_denied', entry('pay')],
    ['argument_denied', 'guards.small'],
    ['argument_denied', 'guards.1'],
    ['policy_denied', entry('write')],
    ['insufficient_scope', entry('scoped')],
    ['flow_denied', entry('post')],
    ['approval_denied', 'guards.four eyes'],
    ['undeclared_capability', undefined],
    ['policy_denied', 'rules.2'],
    ['policy_denied', 'rules.2'],
    ['paused', 'controls.halt'],
  ]);
  expect(upstream.calls).toHaveLength(1);
});
