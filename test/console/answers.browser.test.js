import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { registered, startServer, statusWith } from '../sign-in/client.js';
import { reasonOf, rpc } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { scratchFolder } from '../support/servers.js';
import { answerPlainly, startUpstream } from '../support/upstream.js';
import {
  button,
  gone,
  HOLDING,
  link,
  poll,
  press,
  seen,
  startConsole,
  useBrowser,
  visit,
} from './browser.js';

const open = useBrowser();
const openAt = async (gateway, who, place) => {
  const page = await open(gateway.linkFor(who));
  await button(page, 'Sign out').waitFor();
  await visit(page, place);
  return page;
};

describe('an approval card', () => {
  test('shows the stored outcome when its Deny loses the race, and the calls just before', async () => {
    const gateway = await startConsole({ cases: HOLDING });
    await gateway.alice.call('list_cases');
    const call = gateway.alice.call('delete_case', { note: 'thanks ❤️ 👩🏽‍💻' });
    const page = await open(gateway.linkFor('lena'));
    await seen(page, 'The agent is waiting.');
    await seen(page.locator('.before'), 'list_cases');
    expect(await page.locator('mark, .callout').count()).toBe(0);
    await page.getByLabel('Reason').fill('No');
    await page.route('**/api/approvals/*', async (route) => {
      if (route.request().method() === 'POST') {
        await gateway.admin.root.approve(await gateway.admin.root.held());
        await call;
      }
      await route.continue();
    });
    await button(page, 'Deny').click({ trial: true });
    await page.getByLabel('Reason').press('Enter');
    await seen(page, 'Approved by root@acme.test, and the call went to the server.');
    expect(gateway.upstream.calls).toHaveLength(2);
  });

  test('says that nobody is waiting for an agent that has left or was stopped', async () => {
    const gateway = await startConsole({ cases: HOLDING, approvals: { wait: '1ms' } });
    await gateway.alice.call('delete_case');
    const page = await open(gateway.linkFor('lena'));
    await seen(page, 'Nobody is waiting');
    await gateway.admin.otto.stop((await gateway.admin.lena.held()).run);
    await press(page, 'Approve');
    await seen(page, 'Approved by lena@acme.test. The agent is stopped, so the call cannot run.');
    expect(reasonOf(await gateway.alice.call('delete_case'))).toBe('stopped');
    expect(gateway.upstream.calls).toEqual([]);
  });

  test('is counted in the badge on any page, and an emptied page leads back', async () => {
    const gateway = await startConsole({ cases: HOLDING, approvals: { wait: '0s', maxPending: 60 } });
    for (let id = 0; id < 56; id++) await gateway.alice.call('delete_case', { id });
    const page = await open(gateway.linkFor('lena'));
    await seen(page.locator('.count'), '56');
    await press(page, 'Next');
    await seen(page, 'Page 2');
    for (const held of (await gateway.admin.lena.items('/approvals?limit=60')).slice(50))
      await gateway.admin.lena.deny(held);
    await poll(page);
    await seen(page.locator('.count'), '50');
    await expect.poll(() => page.getByRole('article').count()).toBe(50);
  });
});

test("Decisions keeps one person's refusals through another's flood, and its chart follows the filters", async () => {
  const guards = [{ name: 'no-lists', match: { sub: 'bob' }, denyTools: ['list_*'] }];
  const limits = { denialsPerMinute: 1000 };
  const gateway = await startConsole({ cases: HOLDING, guards, limits, approvals: { wait: '0s' } });
  for (const _ of [1, 2, 3]) expect(reasonOf(await gateway.bob.call('list_cases'))).toBe('tool_denied');
  await gateway.alice.call('delete_case');
  const flood = (count) =>
    Promise.all(Array.from({ length: count }, () => gateway.mallory.call('list_cases')));
  for (let round = 0; round < 8; round++) await flood(40);
  const page = await openAt(gateway, 'vera', 'decisions');
  await page.getByRole('img', { name: '0 allowed, 1 held, 323 refused' }).waitFor();
  await page.getByLabel('Search').fill('bob@');
  await page.getByRole('img', { name: '0 allowed, 0 held, 3 refused' }).waitFor();
  await expect.poll(() => page.locator('tr.refused').count()).toBe(3);
  expect(await page.locator('tr.refused').first().textContent()).toMatch(
    /^\w{3} \d+, .*A guard takes it away.*guards\.no-lists/,
  );
  await link(page, 'Explain').first().click();
  await seen(page.locator('.explanation'), 'tool_denied');
});

test('Roles counts patterns, guards and controls', async () => {
  const guards = [
    { name: 'ask', match: { role: 'editor' }, requireApproval: ['update_case'] },
    { mode: 'observe', requireApproval: ['list_*'] },
  ];
  const gateway = await startConsole({ guards, approvals: { wait: '0s' } });
  const page = await openAt(gateway, 'vera', 'access');
  await page.getByRole('row', { name: 'update_case' }).getByLabel('editor: held by ask').waitFor();
  expect(reasonOf(await gateway.alice.call('update_case'))).toBe('approval_pending');
  await page.getByLabel('Search').fill('list_cases');
  const row = page.getByRole('row', { name: 'list_cases' });
  await row.getByLabel('reader: allowed').waitFor();
  expect(await row.textContent()).not.toContain('Approval');
  expect(reasonOf(await gateway.bob.call('list_cases'))).toBeUndefined();
  await gateway.admin.otto.control('freeze', { denyTools: ['list_cases'] });
  await poll(page);
  await row.getByLabel('reader: refused by controls.freeze').waitFor();
  expect(reasonOf(await gateway.bob.call('list_cases'))).toBe('tool_denied');
});

test("Explain gives the gate's own answer for a known caller, and names what it did not check", async () => {
  const [secret, file] = ['a-secret-of-the-upstream', join(scratchFolder(), 'callers.yaml')];
  const issuer = await startIssuer();
  writeFileSync(file, JSON.stringify({ [issuer.url]: { sub: { alice: secret } } }));
  const tools = {
    'list_*': 'cases:read',
    read_mail: { permission: 'cases:read', marks: ['private'] },
    post: { permission: 'cases:read', refuseAfter: ['private'] },
  };
  const guards = [{ budgets: [{ calls: 1, per: '24d', tools: ['list_once'] }] }];
  const answer = (exchange) =>
    exchange.message?.method === 'tools/call'
      ? exchange.result({ content: [{ type: 'text', text: secret }] })
      : answerPlainly(exchange);
  const gateway = await startConsole(
    { cases: { tools, auth: { perCaller: { file } } }, guards },
    { answer, issuer },
  );
  const alice = await gateway.as({ ...PEOPLE.alice, groups: ['qa'] });
  const marker = (await alice.call('read_mail')).json.result.content[0].text;
  await Promise.all([alice.call('list_once'), gateway.bob.call('list_cases')]);
  await gateway.admin.vera.waitFor('/people', 2);
  const page = await openAt(gateway, 'vera', 'access/explain');

  async function compare(caller, name, tool, args, expected) {
    await page.getByRole('combobox', { name: 'Caller' }).selectOption({ label: `${name}@acme.test (agent)` });
    await page.getByLabel('Capability').fill(tool);
    await page.getByLabel('Arguments').fill(JSON.stringify(args));
    await press(page, 'Explain');
    await seen(page.locator('.explanation h2'), expected ?? 'Allowed');
    expect(reasonOf(await caller.call(tool, args))).toBe(expected);
  }
  await compare(alice, 'alice', 'list_cases', {}, undefined);
  await seen(page, 'Not checked: whether the upstream answers.');
  await compare(alice, 'alice', 'post', {}, 'flow_denied');
  await compare(alice, 'alice', 'list_once', {}, 'budget_exhausted');
  await compare(alice, 'alice', 'list_cases', { text: marker }, 'content_denied');
  await compare(gateway.bob, 'bob', 'list_cases', {}, 'no_upstream_credential');
  await gateway.admin.otto.control('qa', { match: { claim: { groups: 'qa' } }, paused: true });
  await compare(alice, 'alice', 'list_cases', {}, 'paused');
});

describe('runs', () => {
  test('Resume lifts only what is on that agent, and filters and badges agree with the gate', async () => {
    const gateway = await startConsole();
    const { otto } = gateway.admin;
    const bob = await (await gateway.as({ ...PEOPLE.bob, groups: ['qa'] })).inSession();
    await gateway.alice.inSession();
    const [alices] = await otto.waitFor('/runs', 2);
    await otto.stop(alices);
    const again = await gateway.alice.inSession();
    await otto.control('qa', { match: { claim: { groups: 'qa' } }, paused: true });
    await otto.waitFor('/people', 2);
    const page = await openAt(gateway, 'otto', 'runs');
    expect([reasonOf(await again.call('list_cases')), reasonOf(await bob.call('list_cases'))]).toEqual([
      'stopped',
      'paused',
    ]);
    await press(page, 'Open');
    await seen(page, 'No run matches');
    await press(page, 'Paused');
    await seen(page.locator('tbody'), 'bob@acme.test');
    await visit(page, 'access/controls');
    await link(page, 'alice@acme.test; client agent').waitFor();

    await otto.control('company', { paused: true });
    await visit(page, `runs/${alices.id}`);
    await press(page, 'Resume', 'Resume agent');
    await seen(page, 'still refused by company');
    expect((await otto.items('/controls')).map(({ name }) => name).sort()).toEqual(['company', 'qa']);
    expect(reasonOf(await again.call('list_cases'))).toBe('paused');
    expect(gateway.upstream.calls).toEqual([]);
  });

  test('can be searched, and every call reached, by its start and while it runs', async () => {
    const slow = Promise.withResolvers();
    const answer = async (exchange) => {
      if (exchange.message?.params?.name === 'list_slow') await slow.promise;
      return answerPlainly(exchange);
    };
    const gateway = await startConsole({}, { answer });
    const alice = await gateway.alice.inSession();
    for (let at = 0; at < 55; at++) await gateway.bob.inSession();
    for (let at = 0; at < 133; at++) await alice.call(`list_${at}`);
    const call = alice.post(rpc('tools/call', { name: 'list_slow' }));
    await expect.poll(() => gateway.upstream.calls.length).toBe(134);
    const page = await openAt(gateway, 'vera', 'runs');
    await alice.call('list_quick');
    await press(page, 'Next');
    await link(page, 'alice@acme.test').click();
    await seen(page.getByRole('row', { name: 'list_slow' }), 'Running');
    slow.resolve();
    await call;
    await seen(page.getByRole('row', { name: 'list_slow' }), 'Allowed');
    expect((await page.locator('tbody code').allTextContents()).slice(0, 3)).toEqual([
      'list_quick',
      'list_slow',
      'list_132',
    ]);
    await press(page, 'Next');
    await seen(page, 'list_84');
    await press(page, 'Next');
    await seen(page, 'list_0');
    await page.goBack();
    await seen(page, 'Page 2');
    await page.getByLabel('Search').fill('ALICE');
    await gone(page, 'Page 2');
    await expect.poll(() => page.locator('tbody tr').count()).toBe(1);
  });
});

test('a new control shows whom and what it would hit, and asks', async () => {
  const gateway = await startConsole();
  const { otto } = gateway.admin;
  await gateway.alice.call('list_cases');
  await otto.control('taken', { match: { sub: 'bob' }, paused: true });
  await otto.waitFor('/people');
  const page = await openAt(gateway, 'otto', 'access/controls');
  await press(page, 'Add a control');
  async function preview(...texts) {
    await page.getByLabel('Name').press('Enter');
    for (const text of texts) await seen(page.getByRole('dialog'), text);
    await press(page, 'Cancel');
  }
  await page.getByLabel('Name').fill('taken');
  await preview('Pause everyone?', 'It replaces the control taken');
  await press(page, 'Deny tools');
  await page.getByLabel('Clients').fill('agnet');
  await page.getByLabel('Tools').fill('updte_case');
  await preview('Whom: none of 1 recent caller.', 'What: nothing that the policy declares.');
  await page.getByLabel('Clients').fill('agent');
  await page.getByLabel('Tools').fill('update_*');
  await preview('alice@acme.test (agent)', 'update_case on cases');
  expect(reasonOf(await gateway.alice.call('update_case'))).toBeUndefined();
  expect(reasonOf(await gateway.bob.call('list_cases'))).toBe('paused');
});

test("a person's page says why they have their roles, and pauses them or cuts them off", async () => {
  const gateway = await startConsole({ guards: [{ name: 'daily', budgets: [{ calls: 9, per: '24d' }] }] });
  await Promise.all(['list_cases', 'update_case'].map((name) => gateway.bob.call(name)));
  const page = await openAt(gateway, 'otto', 'people');
  await link(page, 'bob@acme.test').click();
  for (const text of ['Grants reader', '1 of 9 per 24 d', 'No role of theirs permits it'])
    await seen(page, text);
  for (const [shown, reason, ...names] of [
    ['Calls are paused', 'paused', 'Pause'],
    ['Calls are denied', 'policy_denied', 'Cut off', 'Cut off caller'],
  ]) {
    await press(page, ...names);
    await seen(page, shown);
    expect(reasonOf(await gateway.bob.call('list_cases'))).toBe(reason);
  }
  expect(gateway.upstream.calls).toHaveLength(1);
  await press(page, 'Resume', 'Resume caller');
  await gone(page, 'Calls are');
  expect(reasonOf(await gateway.bob.call('list_cases'))).toBeUndefined();
});

test('Upstreams says which server answers, and a filter does not outlive its upstream', async () => {
  const upstreams = (url) => ({ down: { url, tools: { '*': 'cases:read' } } });
  const broken = await startUpstream(({ response }) => response.destroy());
  const gateway = await startConsole({ upstreams: upstreams(broken.url) });
  await gateway.alice.call('list_cases');
  expect(reasonOf(await (await gateway.as(PEOPLE.alice, '/down/mcp')).call('x'))).toBe(
    'upstream_unreachable',
  );
  const page = await openAt(gateway, 'vera', 'upstreams');
  for (const text of ['Not reachable', '1 × The upstream could not be reached'])
    await seen(page.getByRole('region', { name: 'down' }), text);
  for (const text of [/^Reachable/, '1 request', /^20\d\d-/])
    await seen(page.getByRole('region', { name: 'cases' }), text);

  await visit(page, 'decisions');
  await page.getByLabel('Upstream').selectOption('down');
  await gone(page, 'list_cases');
  await gateway.reload({ publicUrl: gateway.config.publicUrl, listen: gateway.config.listen });
  await poll(page);
  await seen(page, 'list_cases');
});

test("a person's page revokes a grant", async () => {
  const gateway = await startServer();
  const tokens = await (await registered(gateway)).signIn('bob');
  expect(await statusWith(gateway, tokens)).toBe(200);
  const page = await open(`${gateway.url}/admin#token=${gateway.admin.otto.token}`);
  await link(page, 'People').click();
  await link(page, 'bob@acme.test').click();
  await seen(page, 'Notes (unverified)');
  await press(page, 'Revoke', 'Revoke grant');
  await seen(page, 'No client has signed in');
  expect(await statusWith(gateway, tokens)).toBe(401);
});

test('times, approvers and cut names read plainly, and a notice leaves the navigation clear', async () => {
  const tools = { '*': { permission: 'cases:read', approval: true, approvers: ['self'] } };
  const gateway = await startConsole({ cases: { tools }, approvals: { wait: '0s', timeout: '5519s' } });
  const name = 'a_very_long_name_'.repeat(8);
  await gateway.bob.call(name);
  const page = await open(gateway.linkFor('vera'));
  const [notice, bar] = await Promise.all(
    ['.notices p', '.bar'].map((each) => page.locator(each).boundingBox()),
  );
  expect(notice.y).toBeGreaterThan(bar.height);
  for (const text of ['1 h 31 min left', 'It waits for the caller.']) await seen(page, text);
  await visit(page, 'decisions');
  const cell = page.getByRole('cell', { name });
  await cell.hover();
  expect(await cell.getAttribute('title')).toContain(name);
  await link(page.getByRole('row', { name }), /\d\d:\d\d/).click();
  await seen(page, /^1 call$/);
});
