import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { ADMIN } from '../support/admin.js';
import { baseConfig, startGateway } from '../support/gateway.js';
import { LOGIN, startWithLogin } from './world.js';

const HELP = 'https://go.acme.test/mcp';
const atCallback = { stopAt: ({ pathname }) => pathname === '/oauth/callback' };

test('the root leads a person through the login to their URL, their own tools and the set-up of each client', async () => {
  const gateway = await startWithLogin();
  const alice = await gateway.browser().openAs('alice', gateway.url);
  expect(alice.url.pathname).toBe('/connect');
  expect(alice.text).toContain(`claude mcp add --transport http cases ${gateway.url}/mcp`);
  for (const word of ['alice@acme.test', 'update_case', 'ChatGPT', 'Codex', 'Cursor', 'VS Code'])
    expect(alice.text).toContain(word);
  const bob = await gateway.browser().openAs('bob', `${gateway.url}/connect`);
  expect(bob.text).toContain('list_*');
  expect(bob.text).not.toContain('update_case');
  expect(gateway.records('sign-in')).toMatchObject([
    { action: 'login', issuer: gateway.oidc.url, sub: 'alice' },
    { action: 'login', email: 'bob@acme.test' },
  ]);
  expect(await gateway.metrics()).toContain('gatehouse_sign_ins_total{event="login"} 2');
});

test('someone with no access reads that and the help link, and learns of no server', async () => {
  const gateway = await startWithLogin({ help: HELP });
  const page = await gateway.browser().openAs('mallory', `${gateway.url}/connect`);
  expect(page.text).toContain('You have no access');
  expect(page.html).toContain(`href="${HELP}"`);
  expect(page.html).not.toContain('cases');
});

test("a person reads their own refusals as text, and nobody else's", async () => {
  const gateway = await startWithLogin();
  const issuers = [
    { issuer: gateway.oidc.url },
    { issuer: gateway.issuer.url, samePeopleAs: gateway.oidc.url },
  ];
  await gateway.reload({ issuers });
  await gateway.bob.call('<img src=x>');
  await gateway.alice.call('only_alice');
  const browser = gateway.browser();
  const read = () => browser.openAs('bob', `${gateway.url}/connect`);
  await expect.poll(async () => (await read()).text).toContain('<img src=x>');
  const { html, text } = await read();
  expect(text).toContain('Your roles do not include this');
  expect(html).not.toMatch(/<img src=x|only_alice|undeclared|unsafe_name/);
});

test('a callback that is finished in another browser, or twice, logs nobody in', async () => {
  const gateway = await startWithLogin();
  const [own, other] = [gateway.browser(), gateway.browser()];
  const { url } = await own.openAs('alice', `${gateway.url}/connect`, atCallback);
  expect(await other.open(url)).toMatchObject({
    status: 400,
    text: expect.stringContaining('another browser'),
  });
  expect([other.jar.size, gateway.oidc.grants]).toEqual([0, []]);
  expect((await own.open(url)).text).toContain('alice@acme.test');
  expect((await own.open(url)).status).toBe(400);
});

test('logins that are begun in several tabs all finish, and abandoned ones do not pile up', async () => {
  const gateway = await startWithLogin();
  const browser = gateway.browser();
  const tabs = [];
  for (let tab = 0; tab < 30; tab++)
    tabs.push(await browser.openAs('bob', `${gateway.url}/connect`, atCallback));
  const own = [...browser.jar.values()].filter(({ origin }) => origin === gateway.url);
  expect(own.map(({ pair }) => pair).join('; ').length).toBeLessThan(7000);
  for (const { url } of tabs.slice(-3)) expect((await browser.open(url)).text).toContain('bob@acme.test');
});

test('a login fails without a claim that login or its issuer requires', async () => {
  const gateway = await startWithLogin({ login: { requiredClaims: ['hd'] } });
  const open = (name) => gateway.browser().openAs(name, `${gateway.url}/connect`);
  expect(await open('lena')).toMatchObject({
    status: 403,
    text: expect.stringContaining('lacks the claim hd'),
  });
  expect(gateway.records('sign-in')).toMatchObject([{ action: 'login.failed', sub: 'lena' }]);
  const requiring = (requiredClaims) =>
    gateway.reload({
      issuers: [{ issuer: gateway.oidc.url, requiredClaims }, { issuer: gateway.issuer.url }],
    });
  await requiring({ hd: 'other.test' });
  expect((await open('bob')).status).toBe(403);
  // Only access tokens have this one.
  await requiring({ hd: 'acme.test', token_use: 'access' });
  expect((await open('bob')).status).toBe(200);
});

test("a form works only from the person's own page, and signing out ends a copied cookie too", async () => {
  const gateway = await startWithLogin();
  const [alice, bob, thief] = [gateway.browser(), gateway.browser(), gateway.browser()];
  const page = await alice.openAs('alice', `${gateway.url}/connect`);
  const { fields } = (await bob.openAs('bob', `${gateway.url}/connect`)).formWith('Sign out');
  expect((await page.press('Sign out', fields)).status).toBe(403);
  expect((await page.press('Sign out', {}, { headers: { origin: 'https://other.test' } })).status).toBe(403);

  for (const [key, cookie] of alice.jar) if (cookie.origin === gateway.url) thief.jar.set(key, cookie);
  expect((await thief.open(`${gateway.url}/connect`)).text).toContain('alice@acme.test');
  expect((await page.press('Sign out')).text).toContain('You are signed out');
  expect((await thief.open(`${gateway.url}/connect`)).url.origin).toBe(gateway.oidc.url);
});

test('the cookie of /connect does not open the admin API', async () => {
  const gateway = await startWithLogin({ admin: { clients: [LOGIN.clientId] } });
  const browser = gateway.browser();
  await browser.openAs('root', `${gateway.url}/connect`);
  const { pair } = browser.jar.values().find((cookie) => cookie.pair.startsWith('gatehouse-person'));
  const cookie = `${pair}; ${pair.replace('person', 'session')}`;
  const { status } = await gateway.admin
    .as({})
    .then((admin) => admin.get('/me', { authorization: undefined, cookie, 'gatehouse-console': '1' }));
  expect(status).toBe(401);
});

test('without login, its paths are free', async () => {
  const gateway = await startGateway({ cases: { path: '/connect' } });
  expect((await fetch(gateway.url)).status).toBe(404);
  await expect(startWithLogin({ cases: { path: '/connect' } })).rejects.toThrow(
    'login has /, /connect and /oauth',
  );
});

test('check warns of each claim that something narrowing reads and a login need not have', () => {
  const world = { issuer: { url: 'https://auth.acme.test' }, upstream: { url: 'http://127.0.0.1/mcp' } };
  const rules = [
    ...ADMIN.rules,
    { match: { claim: { groups: 'leavers' } }, deny: true },
    { match: { claim: { kind: 'contractor' } }, role: 'viewer' },
  ];
  const guards = [
    { match: { role: 'viewer' }, denyTools: 'delete_case' },
    { match: { email: 'bob@acme.test' }, denyTools: 'delete_case' },
  ];
  const advice = (requiredClaims) =>
    loadConfig(
      baseConfig(
        { ...world, dataDir: 'data' },
        { ...ADMIN, rules, guards, login: { ...LOGIN, requiredClaims } },
      ),
    )
      .warnings.map(({ fix }) => /^Add (\w+) to login/.exec(fix)?.[1])
      .filter(Boolean)
      .sort();
  expect(advice([])).toEqual(['email', 'groups', 'kind']);
  expect(advice(['groups', 'email'])).toEqual(['kind']);
});

test('help is added to a refusal by role, whether or not the tool exists, and to no other', async () => {
  const gateway = await startWithLogin({ help: HELP });
  for (const tool of ['update_case', 'no_such_tool'])
    expect((await gateway.bob.call(tool)).json.error.message).toContain(`To ask for access, see ${HELP}`);
  expect((await gateway.bob.ask('no/such')).text).not.toContain(HELP);
  expect(gateway.upstream.calls).toEqual([]);
});
