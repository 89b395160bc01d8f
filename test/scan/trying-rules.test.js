/* oxlint-disable unicorn/no-thenable -- `then` is a key of the config, and never a function */
import { expect, test, vi } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { controlOptions } from '../../src/policy/options.ts';
import { approvalPolicyOf } from '../../src/supervision/approvals/approval-policy.ts';
import { ADMIN, startWithAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { TOKEN } from './samples.js';

const trial = (guard) => ({ guards: [{ name: 'trial', mode: 'observe', ...guard }] });
const RESULT = { content: [{ type: 'text', text: TOKEN }] };
const answer = ({ message, result }) =>
  result(message.method === 'tools/list' ? { tools: [{ name: 'update_case' }] } : RESULT);

test.each([
  [{ allowTools: 'list_*' }, 'tool_denied'],
  [{ conditions: [{ when: 'args.id == 1' }] }, 'argument_denied'],
  [{ requireApproval: 'update_case' }, 'approval_pending'],
  [{ budgets: [{ calls: 0, per: '1h' }] }, 'budget_exhausted'],
  [{ scan: [{ find: 'secrets', in: 'arguments' }] }, 'content_denied'],
  [{ scan: [{ find: 'secrets' }] }, 'redacted'],
  [{ scan: [{ find: 'secrets', then: 'record', marks: 'private' }] }, 'marked'],
])('an observing guard with %j changes nothing, and records %s', async (guard, reason) => {
  const admin = { clients: 'console' };
  const { alice, metrics, records, close } = await startGateway({ ...trial(guard), admin }, { answer });
  expect((await alice.ask('tools/list')).json.result.tools).toHaveLength(1);
  expect((await alice.call('update_case', { id: TOKEN })).json.result).toEqual(RESULT);
  expect(await metrics()).toContain(
    `would_refuse_total{upstream="cases",guard="guards.trial",reason="${reason}"} 1`,
  );
  await close();
  expect(records('success')[0].wouldRefuse).toEqual([{ by: 'guards.trial', reason }]);
});

test('an observing guard sets no mark, and its budget starts afresh once it is enforced', async () => {
  const guard = { budgets: [{ calls: 2, per: '24d' }], scan: [{ find: 'secrets', marks: 'private' }] };
  const cases = { tools: { post: { permission: 'cases:read', refuseAfter: 'private' } } };
  const { bob, reload, records } = await startGateway({ ...trial(guard), cases }, { answer });
  for (let call = 0; call < 3; call++) expect(reasonOf(await bob.call('post'))).toBeUndefined();
  expect(records('attempt').map(({ wouldRefuse }) => wouldRefuse?.[0].reason)).toEqual([
    undefined,
    undefined,
    'budget_exhausted',
  ]);
  await reload({ ...trial({ ...guard, mode: 'enforce' }), cases });
  expect(reasonOf(await bob.call('post'))).toBeUndefined();
});

test('an observing scan withholds no result in which a credential is masked', async () => {
  const bearer = 'a-credential-of-the-gateway';
  const outputSchema = { type: 'object', properties: { v: { pattern: '.' } } };
  const { bob, upstream } = await startGateway({
    ...trial({ scan: [{ find: 'cards' }] }),
    cases: { auth: { bearer } },
  });
  upstream.answer = ({ result }) => result({ tools: [{ name: 'list_cases', outputSchema }] });
  await bob.ask('tools/list');
  upstream.answer = ({ result }) => result({ content: [], structuredContent: { v: bearer } });
  expect((await bob.call('list_cases')).json.result.structuredContent?.v).toMatch(/^\[redacted:credential:/);
});

test('an observing guard that would hold a call does not outdate its pending approval', async () => {
  const holding = { requireApproval: 'list_cases' };
  const { config } = await startGateway();
  const call = {
    principal: { sub: 'bob' },
    upstream: 'cases',
    capability: { kind: 'tool', name: 'list_cases' },
  };
  const rulesUnder = (guards) =>
    approvalPolicyOf(() => loadConfig({ ...config, ...ADMIN, guards }).policy).rulesFor(call);
  expect(rulesUnder([holding, ...trial(holding).guards])).toBe(rulesUnder([holding]));
});

test('operators see what an observing guard would have refused, by caller and tool', async () => {
  const { alice, bob, admin } = await startWithAdmin(trial({ denyTools: 'list_*' }));
  for (const caller of [alice, bob, bob]) await caller.call('list_cases');
  const rows = async () =>
    (await admin.vera.items('/observed'))
      .map(({ sub, capability, reason, count }) => `${sub} ${capability} ${reason} ${count}`)
      .toSorted();
  await expect
    .poll(rows, { timeout: 5000 })
    .toEqual(['alice list_cases tool_denied 1', 'bob list_cases tool_denied 2']);
  expect((await admin.bob.get('/observed')).status).toBe(403);
});

test("a control's scan holds at once", async () => {
  const { bob, admin } = await startWithAdmin({}, { answer });
  await admin.otto.control('leak', { scan: [{ find: 'secrets' }] });
  await expect.poll(async () => (await bob.call('list_cases')).text).toContain('[redacted:secrets:');
});

test('a held call is told the link at which an approver can decide it', async () => {
  const changes = { guards: [{ requireApproval: 'list_cases' }], approvals: { wait: '0s' } };
  const { bob, admin, config } = await startWithAdmin(changes);
  const { text } = await bob.call('list_cases');
  expect(text).toContain(`${config.publicUrl}/admin#/approvals/${(await admin.lena.held()).id}`);
});

test('a control cannot observe', () => {
  expect(controlOptions.safeParse({ mode: 'observe' }).error.message).toMatch(/cannot observe/);
});

test('a rule grants through the end of its until, and then its streams end', async () => {
  let ahead = 0;
  const end = Date.now() + 60_000;
  const rules = [{ match: { sub: 'bob' }, role: 'reader', until: new Date(end).toISOString() }];
  const { bob, upstream, config } = await startGateway({ rules }, { clock: () => Date.now() + ahead });
  expect(loadConfig(config).warnings.map(({ message }) => message)).toContainEqual(
    expect.stringMatching(/grants reader expires/),
  );
  const stream = await (await bob.inSession()).open('GET');
  expect(reasonOf(await bob.call('list_cases'))).toBeUndefined();
  ahead = 60_000;
  await vi.waitFor(() => expect(stream.ended).toBe(true), 5000);
  expect(reasonOf(await bob.call('list_cases'))).toBe('policy_denied');
  expect(upstream.calls).toHaveLength(1);
});

test.each([
  ['all access', []],
  ['that tool', [{ match: { sub: 'bob' }, role: 'reader' }]],
])('a held call ends when an until takes away %s', async (_, lasting) => {
  let ahead = 0;
  const until = new Date(Date.now() + 60_000).toISOString();
  const rules = [
    ...lasting,
    { match: { sub: 'bob' }, role: 'editor', until },
    { match: { sub: 'lena' }, role: 'lead' },
  ];
  const { bob, admin, upstream } = await startWithAdmin(
    { rules, guards: [{ requireApproval: 'update_case' }], approvals: { wait: '4m' } },
    { clock: () => Date.now() + ahead },
  );
  let ended;
  void bob.call('update_case').then((given) => (ended = given));
  await admin.lena.held();
  ahead = 60_000;
  await expect.poll(() => ended && reasonOf(ended), { timeout: 5000 }).toBe('policy_denied');
  expect(upstream.received).toEqual([]);
});

test('a rule that denies takes no until', () =>
  expect(
    startGateway({ rules: [{ match: { sub: 'bob' }, deny: true, until: '2030-01-01' }] }),
  ).rejects.toThrow(/only a rule that grants/));

test("a condition's message tells the agent what would pass", async () => {
  const { bob, upstream } = await startGateway({
    cases: {
      tools: { list_cases: { permission: 'cases:read', when: 'args.n < 9', message: 'Ask for under 9.' } },
    },
    guards: [{ conditions: [{ when: 'args.n > 0', message: 'Ask for some.' }] }],
  });
  const told = async (n) => (await bob.call('list_cases', { n })).json.result.content[0].text;
  expect(await told(9)).toMatch(/^argument_denied: .* Ask for under 9\.$/);
  expect(await told(0)).toMatch(/ Ask for some\.$/);
  expect(upstream.received).toEqual([]);
});

test('help is added to refusals by role, alike for names that exist and names that do not', async () => {
  const { bob } = await startGateway({ help: 'https://go.acme.test/mcp' });
  for (const name of ['delete_case', 'no_such_tool'])
    expect((await bob.call(name)).json.error.message).toBe(
      `policy_denied: the tool ${name} is not available to you. To ask for access, see https://go.acme.test/mcp`,
    );
});
