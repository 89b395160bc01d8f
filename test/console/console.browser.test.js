import { describe, expect, test } from 'vitest';
import { startDrifted } from '../admin/drifted.js';
import { reasonOf } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PEOPLE } from '../support/gateway.js';
import { button, link, seen, signIn as signInOn, startConsole, useBrowser } from './browser.js';
import { reachable, startWithProvider } from './provider.js';

const open = useBrowser();
const cases = {
  tools: { 'list_*': 'cases:read', 'delete_*': { permission: 'cases:write', approval: true } },
};
const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

const signIn = async (gateway, login, place = '') =>
  signInOn(await open(`${gateway.url}/admin${place}`), login);

describe('with the official client and a real provider', () => {
  test("an approver follows a webhook's link, signs in, reads and approves", async () => {
    const gateway = await startWithProvider({ cases });
    const client = await connect(SDK_1, gateway.alice);
    const call = client.callTool({ name: 'delete_case', arguments: { id: 'C-17' } });
    const { id } = await gateway.admin.lena.held();
    const page = await signIn(gateway, 'lena', `#/approvals/${id}`);
    expect(page.url()).toBe(`${gateway.url}/admin#/approvals/${id}`);
    expect(await page.getByLabel('Arguments').textContent()).toBe('{\n  "id": "C-17"\n}');
    expect(gateway.upstream.calls).toEqual([]);
    await button(page, 'Approve').click();
    expect((await call).content[0].text).toBe('done');
    expect(gateway.records('attempt')).toMatchObject([{ sub: 'alice', approvedBy: { sub: 'lena' } }]);
  });

  test('an approver denies by keyboard, and the model reads why', async () => {
    const gateway = await startWithProvider({ cases });
    const page = await signIn(gateway, 'lena');
    await seen(page, 'Nothing is waiting');
    const call = (await connect(SDK_1, gateway.alice)).callTool({ name: 'delete_case', arguments: {} });
    await button(page, 'Deny').click({ trial: true });
    await page.getByLabel('Reason').pressSequentially('Archive it instead.');
    for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
    expect(await call).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('Archive it instead.') }],
    });
    expect(gateway.upstream.calls).toEqual([]);
  });

  test('an operator pauses, resumes and stops a run', async () => {
    const gateway = await startWithProvider({ cases });
    const client = await connect(SDK_1, gateway.alice);
    const outcome = async (by) => reasonOf({ json: { result: await by.callTool({ name: 'list_cases' }) } });
    const page = await signIn(gateway, 'otto', '#/runs');
    await link(page, 'alice@acme.test').click();
    await button(page, 'Pause').click();
    await seen(page, 'Calls are paused');
    expect(await outcome(client)).toBe('paused');
    await button(page, 'Resume').click();
    await button(page, 'Resume agent').click();
    await seen(page, 'Resumed');
    expect(await outcome(client)).toBeUndefined();
    await page.locator('tr.refused', { hasText: 'paused' }).waitFor();

    await button(page, 'Stop').click();
    await button(page, 'Stop run').click();
    await seen(page, 'Stopped by');
    expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('stopped');
    expect(gateway.upstream.calls).toHaveLength(1);
    await expect.poll(() => gateway.upstream.received.some(({ verb }) => verb === 'DELETE')).toBe(true);
  });

  test('a token that expires is renewed without a new sign-in', async () => {
    let ahead = 0;
    const gateway = await startWithProvider({}, { clock: () => Date.now() + ahead });
    const page = await signIn(gateway, 'otto');
    [ahead, gateway.oidc.ttl] = [700_000, 3000];
    await link(page, 'Access').click();
    await seen(page, 'update_case');
    expect(gateway.oidc.grants).toEqual(['authorization_code', 'refresh_token']);
  });
});

describe('a held call', () => {
  test('shows markup as text, every digit, and what is invisible, also on a phone', async () => {
    const gateway = await startConsole({ cases });
    const [name, email] = ['delete_<img/src=x>', '<b>eve</b>\u202E@acme.test'];
    const eve = await gateway.as({ ...PEOPLE.root, email });
    const args =
      '{"constructor":"<script>x</script>","n":12345678901234567891,"to":"a\u202Eb\u200B\u{E0041}"}';
    const call = eve.post(
      `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`,
    );
    const page = await open(gateway.linkFor('lena'), PHONE);
    const text = await page.getByRole('article').textContent();
    for (const shown of [
      name,
      '<b>eve</b>\\u202E@',
      '"constructor": "<script>x</script>"',
      '12345678901234567891',
      'a\\u202Eb\\u200B\\uDB40\\uDC41',
    ])
      expect(text).toContain(shown);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    await button(page, 'Approve').tap();
    await call;
    expect(gateway.upstream.last.body).toContain(args);

    const viewer = await open(gateway.linkFor('vera'));
    for (const place of ['Decisions', 'Runs']) {
      await link(viewer, place).click();
      await seen(viewer, '<b>eve</b>');
      expect(await viewer.locator('main :is(img, b, script)').count()).toBe(0);
    }
  });

  test('cannot be approved until all of its arguments are shown', async () => {
    const gateway = await startConsole({ cases, approvals: { wait: '1ms' } });
    await gateway.alice.call('delete_case', { note: 'x'.repeat(100_000), zone: 'the end' });
    const page = await open(gateway.linkFor('lena'));
    await button(page, 'Deny').click({ trial: true });
    expect(await button(page, 'Approve').isEnabled()).toBe(false);
    await page.getByRole('button', { name: 'Show all' }).click();
    expect(JSON.parse(await page.getByLabel('Arguments').textContent()).zone).toBe('the end');
    expect(await button(page, 'Approve').isEnabled()).toBe(true);
  });

  test('keeps its place and what was typed while others come and go', async () => {
    const gateway = await startConsole({ cases, approvals: { wait: '1ms' } });
    for (const id of [1, 2]) await gateway.alice.call('delete_case', { id });
    const page = await open(gateway.linkFor('lena'), PHONE);
    const second = page.getByRole('article').nth(1);
    await second.getByLabel('Reason').fill('Not this');
    const before = await button(second, 'Approve').boundingBox();
    await gateway.admin.lena.deny(await gateway.admin.lena.held());
    await gateway.alice.call('delete_case', { id: 3 });
    await page.getByRole('article').nth(2).waitFor();
    await page.getByText('Denied', { exact: true }).first().waitFor();
    expect(await button(second, 'Approve').boundingBox()).toEqual(before);
    await page.keyboard.type(' one');
    await page.reload();
    expect(await page.getByLabel('Reason').first().inputValue()).toBe('Not this one');
  });
});

test('a link signs in, leaves the address bar, and asks before it replaces a session', async () => {
  const gateway = await startConsole();
  const page = await open(gateway.linkFor('lena'));
  await seen(page, 'lena@acme.test');
  expect(page.url()).toBe(`${gateway.url}/admin#/approvals`);
  expect(await page.evaluate('document.cookie')).toBe('');

  await page.goto(gateway.linkFor('otto'));
  await button(page, 'Cancel').click();
  await page.reload();
  await seen(page, 'lena@acme.test');
  await page.goto(gateway.linkFor('otto'));
  await button(page, 'Switch account').click();
  await seen(page.getByRole('banner'), 'otto@acme.test');
  expect(await page.evaluate('navigation.entries().map(({ url }) => url).join()')).not.toContain('token');

  await button(page, 'Sign out').click();
  const paste = async (token) => {
    await page.getByLabel('Admin token').fill(token);
    await page.keyboard.press('Enter');
  };
  await paste(gateway.root.token);
  await seen(page, 'The token is refused');
  await paste(` Bearer ${gateway.admin.vera.token} `);
  await seen(page, 'vera@acme.test');
});

test('an operator adds a control, sees it explained, and removes it', async () => {
  const gateway = await startConsole();
  const page = await open(gateway.linkFor('otto'));
  for (const place of ['Access', 'Controls']) await link(page, place).click();
  for (const name of ['Add a control', 'Deny tools']) await button(page, name).click();
  await page.getByLabel('Name').fill('no updates');
  await page.getByLabel('Tools').fill('update_*');
  for (const name of ['Review', 'Put in force']) await button(page, name).click();
  await button(page, 'Remove').waitFor();
  expect(reasonOf(await gateway.alice.call('update_case'))).toBe('tool_denied');

  await link(page, 'Explain').click();
  await button(page, 'Identity').click();
  await page.getByLabel('Verified email').fill('alice@acme.test');
  await page.getByLabel('Capability').fill('update_case');
  await button(page, 'Explain').click();
  await seen(page, 'controls.no updates.denyTools');

  await link(page, 'Controls').click();
  for (const name of ['Remove', 'Remove control']) await button(page, name).click();
  await seen(page, 'No controls');
  expect(reasonOf(await gateway.alice.call('update_case'))).toBeUndefined();
});

test('an operator cuts off a token, but not themselves', async () => {
  const gateway = await startConsole();
  const leaked = await gateway.as({ sub: 'root', jti: 'leaked' });
  const page = await open(gateway.linkFor('otto'));
  for (const place of ['Access', 'Controls']) await link(page, place).click();
  for (const name of ['Add a control', 'Cut off']) await button(page, name).click();
  await page.getByLabel('Name').fill('leak');
  await page.getByLabel('Roles').fill('operator');
  await button(page, 'Review').click();
  await seen(page, 'would cut you off too');

  await page.getByLabel('Roles').fill('');
  await page.getByLabel('Token ids').fill('leaked');
  for (const name of ['Review', 'Put in force']) await button(page, name).click();
  await button(page, 'Remove').waitFor();
  expect(reasonOf(await leaked.call('update_case'))).toBe('policy_denied');
  expect(gateway.upstream.calls).toEqual([]);
  expect(reasonOf(await gateway.root.call('update_case'))).toBeUndefined();
});

test('rows stay put under the pointer, and stay on show when the gateway goes', async () => {
  const gateway = await startConsole();
  await gateway.alice.inSession();
  const page = await open(gateway.linkFor('vera'));
  await link(page, 'Runs').click();
  await link(page, 'alice@acme.test').hover();
  await gateway.bob.inSession();
  await seen(page, 'New rows wait');
  expect(await page.locator('tbody tr').count()).toBe(1);
  await page.mouse.move(0, 0);
  await seen(page, 'bob@acme.test');
  await gateway.close();
  await seen(page, 'may be out of date');
  expect(await page.locator('tbody tr').count()).toBe(2);
});

test('a definition that differs from the lock file is shown', async () => {
  const { url, admin, alice } = await startDrifted(await reachable());
  const page = await open(`${url}/admin#token=${admin.vera.token}`);
  await link(page, 'Upstreams').click();
  await seen(page, 'One definition differs');
  await seen(page, 'Hidden and refused');
  expect(await page.locator('.differs').allTextContents()).toEqual([
    '  "description": "Updates a case.",',
    '  "description": "Does something else.",',
  ]);
  await link(page, 'Access').click();
  expect(await page.getByRole('row', { name: 'Changed' }).textContent()).toContain('update_case');

  expect(reasonOf(await alice.call('update_case'))).toBe('definition_changed');
  const [{ id }] = await admin.vera.waitFor('/people');
  await page.goto(`${url}/admin#/access/explain?caller=${id}&capability=update_case`);
  await seen(page.locator('.explanation'), 'differs from the lock file');
});
