import { expect, test } from 'vitest';
import { ADMIN } from '../support/admin.js';
import {
  button,
  gone,
  HOLDING,
  link,
  poll,
  press,
  seen,
  signIn,
  startConsole,
  useBrowser,
} from './browser.js';
import { startWithProvider } from './provider.js';

const open = useBrowser();
const HELD = { cases: HOLDING, approvals: { wait: '0s' } };

test('held arguments and typed text go when someone else signs in, or a lead loses her role', async () => {
  const gateway = await startConsole(HELD);
  await gateway.alice.call('delete_case', { id: 'private-17' });
  const page = await open(gateway.linkFor('root'));
  await page.getByLabel('Reason').fill('typed by root');
  const other = await page.context().newPage();
  await other.goto(gateway.linkFor('lena'));
  await press(other, 'Switch account');
  await seen(page.getByRole('banner'), 'lena@acme.test');
  expect(await page.getByLabel('Reason').inputValue()).toBe('');

  await page.getByLabel('Reason').fill('typed by lena');
  const { publicUrl, listen } = gateway.config;
  await gateway.reload({
    ...HELD,
    publicUrl,
    listen,
    rules: ADMIN.rules.filter(({ role }) => role !== 'lead'),
  });
  await poll(page);
  await gone(page, 'private-17');
  expect(await page.evaluate('JSON.stringify(sessionStorage)')).not.toContain('typed by');
});

test('two links signed in from at once each land on their call', async () => {
  const gateway = await startWithProvider(HELD);
  for (const id of ['first', 'second']) await gateway.alice.call('delete_case', { id });
  const held = await gateway.admin.lena.items('/approvals');
  const first = await open('about:blank');
  const tabs = [first, await first.context().newPage()];
  for (const [at, tab] of tabs.entries()) {
    await tab.goto(`${gateway.url}/admin#/approvals/${held[at].id}`);
    await tab.getByRole('button', { name: 'Sign in with' }).click();
    await tab.getByLabel('Account').fill('lena');
  }
  for (const [at, tab] of tabs.entries()) {
    await press(tab, 'Sign in');
    expect(await tab.getByLabel('Arguments').textContent()).toContain(held[at].arguments.id);
  }
});

test('a session outlasts a fault of a proxy or the provider, but no copy of it outlasts signing out', async () => {
  let ahead = 0;
  const gateway = await startWithProvider({}, { clock: () => Date.now() + ahead });
  const page = await signIn(await open(`${gateway.url}/admin`), 'otto');
  await page.route('**/api/me', (route) => route.fulfill({ status: 502, body: 'Bad Gateway' }), { times: 1 });
  await page.reload();
  await button(page, 'Sign out').waitFor();

  const copy = await page.context().cookies();
  [ahead, gateway.oidc.ttl, gateway.oidc.down] = [700_000, 3000, true];
  await poll(page);
  await seen(page, 'Offline');
  gateway.oidc.down = false;
  await poll(page);
  await seen(page, 'Live');

  const renewed = await page.context().cookies();
  await press(page, 'Sign out');
  await seen(page, 'Sign in to Gatehouse');
  for (const cookies of [copy, renewed]) {
    await page.context().addCookies(cookies);
    await page.reload();
    await seen(page, 'Sign in to Gatehouse');
  }
  expect(gateway.oidc.grants).toEqual(['authorization_code', 'refresh_token']);
});

test('at another address, the page names the right one', async () => {
  const gateway = await startConsole();
  const page = await open(`${gateway.url.replace('127.0.0.1', 'localhost')}/admin#/runs`);
  expect(await link(page, `${gateway.url}/admin`).getAttribute('href')).toBe(`${gateway.url}/admin#/runs`);
});
