import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { ADMIN, startWithAdmin } from '../support/admin.js';
import { baseConfig } from '../support/gateway.js';
import { reasonOf } from './desktop.js';
import { AGENT, LAPTOP, OTHER, reporting, underRemoteControl, UPSTREAM } from './remote.js';

async function startReporting(changes) {
  const gateway = await startWithAdmin(reporting(changes));
  async function post(path, body, key = LAPTOP.key) {
    const headers = { authorization: `Bearer ${key}`, 'content-type': 'application/json' };
    const response = await fetch(`${gateway.url}/report/v1${path}`, {
      method: 'POST',
      headers,
      body: JSON.stringify(body),
    });
    return { status: response.status, ...(await response.json()) };
  }
  const { id, handle } = await post('/runs', { name: 'Repo files' });
  return { gateway, post, id, run: `/runs/${handle}` };
}

const held = (name, approvers = [['gatehouse:approve']]) => ({
  callId: crypto.randomUUID(),
  capability: { kind: 'tool', name },
  arguments: { id: '7' },
  approvers,
});

test('a held call of a wrap is approved in the admin API and runs once', async () => {
  const { gateway, machine, start, untilRuns } = await underRemoteControl();
  const wrap = start('--require-approval', 'send_*');
  const call = (id) => {
    wrap.write(
      `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"send_mail","arguments":{"cents":12345678901234567890}}}`,
    );
    return wrap.answerTo(id);
  };
  const first = call(1);
  const approval = await gateway.admin.lena.held();
  expect(approval).toMatchObject({ upstream: UPSTREAM, capability: 'send_mail' });
  expect((await gateway.admin.lena.get('/approvals')).text).toContain('{"cents":12345678901234567890}');
  expect((await gateway.admin.alice.approve(approval)).status).toBe(403);
  expect(machine.calls()).toEqual([]);

  await gateway.admin.lena.approve(approval);
  expect(reasonOf(await first)).toBeUndefined();
  const second = call(2);
  await gateway.admin.lena.deny(await gateway.admin.lena.held(), 'once is enough');
  expect((await second).result.content[0].text).toMatch(/^approval_denied.*once is enough/);
  expect(machine.calls()).toEqual(['send_mail']);

  wrap.child.stdin.end();
  await wrap.exited;
  await untilRuns(['closed']);
  const { timeline } = (await gateway.admin.alice.get(`/runs/${approval.run}`)).json;
  expect(timeline.map(({ event }) => event)).toEqual(['refused', 'success']);
  const [, attempt, , refused] = machine.records('repo-files.1');
  expect([attempt.approvedBy.sub, refused.deniedBy.sub]).toEqual(['lena', 'lena']);
});

test('only a key that holds gatehouse:report alone may report, and it reaches nothing else', async () => {
  const { gateway, post, run } = await startReporting();
  const statusWith = async (key) => (await post('/runs', { name: 'x' }, key)).status;
  const tokens = ['', 'gatehouse_wrong', AGENT.key, gateway.root.token, gateway.admin.root.token];
  expect(await Promise.all(tokens.map(statusWith))).toEqual([401, 401, 403, 401, 401]);
  for (const [path, body] of [
    ['calls', { calls: [] }],
    ['approvals', held('x')],
    ['close', {}],
  ])
    expect((await post(`${run}/${path}`, body, OTHER.key)).status).toBe(404);

  const headers = { authorization: `Bearer ${LAPTOP.key}`, 'content-type': 'application/json' };
  const body = JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'tools/call',
    params: { name: 'list_cases' },
  });
  expect((await fetch(`${gateway.url}/mcp`, { method: 'POST', headers, body })).status).toBe(403);
  expect((await fetch(`${gateway.url}/admin/api/runs`, { headers })).status).toBe(401);
  expect(gateway.upstream.received).toEqual([]);
});

test("a wrap gets its own controls, without whom they match, and they leave the gateway's upstreams alone", async () => {
  const { gateway, post, run } = await startReporting();
  const { otto } = gateway.admin;
  await otto.control('mine', { upstreams: UPSTREAM, allowTools: [], budgets: [{ calls: 5, per: '90m' }] });
  await otto.control('all', { match: { sub: ['laptop', 'carol'] }, denyTools: 'delete_*' });
  await otto.control('theirs', { match: { sub: 'other' }, paused: true });
  await otto.control('elsewhere', { upstreams: ['wrap:laptop/mail'], paused: true });
  expect((await otto.control('typo', { upstreams: 'wrap:lapto/mail', paused: true })).status).toBe(400);

  const { controls, version } = await post(`${run}/calls`, { calls: [] });
  expect(controls).toEqual([
    { name: 'mine', allowTools: [], budgets: [{ calls: 5, per: '90m' }] },
    { name: 'all', denyTools: ['delete_*'] },
  ]);
  expect(await post(`${run}/calls`, { calls: [], version })).toEqual({ status: 200, open: true, version });
  expect(reasonOf((await gateway.alice.call('list_cases')).json)).toBeUndefined();
});

test('what a wrap reports is bounded, and names no one else', async () => {
  const { gateway, post, id, run } = await startReporting();
  const call = { event: 'success', capability: 'echo' };
  const refused = [
    ['/runs', { name: 'a/../b' }],
    ['/runs', { name: 'x'.repeat(65) }],
    [`${run}/calls`, { calls: Array(101).fill(call) }],
    [`${run}/calls`, { calls: [{ ...call, capability: 'x'.repeat(301) }] }],
    [`${run}/calls`, { calls: [{ ...call, event: 'admin' }] }],
    [`${run}/calls`, { calls: [{ ...call, count: -1 }] }],
    [`${run}/approvals`, held('x', [])],
    [`${run}/approvals`, held('x', [[]])],
  ];
  for (const [path, body] of refused) expect((await post(path, body)).status, JSON.stringify(body)).toBe(400);
  expect((await post(`${run}/calls`, { calls: [], padding: 'x'.repeat(270_000) })).status).toBe(413);

  await post(`${run}/calls`, {
    calls: [{ ...call, sub: 'bob', upstream: 'cases', run: 'x', approvedBy: { sub: 'lena' } }],
  });
  const [decision] = await gateway.admin.vera.waitFor('/decisions');
  expect(decision).toMatchObject({ sub: 'laptop', upstream: UPSTREAM, run: id });
  expect(JSON.stringify(decision)).not.toMatch(/bob|lena/);
  expect(gateway.records('attempt', 'success')).toEqual([]);

  const opens = await Promise.all(Array.from({ length: 60 }, () => post('/runs', { name: 'x' })));
  expect(opens.filter(({ status }) => status === 429)).toHaveLength(1);
});

test("a wrap's approval releases no call of the gateway's", async () => {
  const tools = { delete_case: { permission: 'cases:write', approval: true } };
  const { gateway, post } = await startReporting({ cases: { tools }, approvals: { wait: '0s' } });
  const { handle } = await post('/runs', { name: 'cases' });
  const ask = () => post(`/runs/${handle}/approvals`, held('delete_case', [['self']]));
  expect((await ask()).refusal.reason).toBe('approval_pending');
  await gateway.admin.alice.approve(await gateway.admin.alice.held());

  expect(reasonOf((await gateway.alice.call('delete_case', { id: '7' })).json)).toBe('approval_pending');
  expect(gateway.upstream.received).toEqual([]);
  expect((await ask()).approvedBy.sub).toBe('alice');
  expect((await ask()).refusal.reason).toBe('approval_pending');
});

test.each([
  [{ keys: { k: { sha256: LAPTOP.sha256, role: 'wrap' } } }, /needs an owner/],
  [{ roles: { ...ADMIN.roles, wrap: ['gatehouse:report', 'cases:read'] } }, /may hold nothing else/],
  [{ admin: undefined }, /reports to the console/],
  [{ cases: { path: '/report/v1/runs' } }, /wraps report to/],
  [{ endpoints: { all: { path: '/report/v1/runs' } } }, /endpoints.all.path.*wraps report to/s],
])('the config %j is refused', (changes, message) => {
  const world = {
    issuer: { url: 'https://auth.acme.test' },
    upstream: { url: 'http://127.0.0.1/mcp' },
    dataDir: '.',
  };
  expect(() => loadConfig(baseConfig(world, { ...ADMIN, ...reporting(changes)(world) }))).toThrow(message);
});
