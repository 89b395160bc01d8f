import { expect, test } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { CONSOLE_CLIENT } from '../support/admin.js';
import { movableClock, registered, startServer, statusWith } from './client.js';
import { LOGIN, startWithLogin } from './world.js';

test('an operator finds a grant and revokes it, on the record, and nobody else may', async () => {
  const gateway = await startServer();
  const client = await registered(gateway);
  const [tokens] = [await client.signIn('bob'), await client.signIn('alice')];
  const { bob, vera, otto } = gateway.admin;
  const { json, text } = await vera.get('/grants?search=BOB');
  expect(json.items).toMatchObject([{ email: 'bob@acme.test', clientName: 'Notes', endpoint: 'cases' }]);
  expect(text).not.toMatch(/providerToken|claims|clientId/);
  const path = `/grants/${json.items[0].id}`;
  expect([(await bob.get('/grants')).status, (await vera.delete(path)).status]).toEqual([403, 403]);
  expect(await statusWith(gateway, tokens)).toBe(200);

  expect([(await otto.delete(path)).status, (await otto.delete(path)).status]).toEqual([204, 404]);
  expect(await statusWith(gateway, tokens)).toBe(401);
  expect(gateway.records('admin')).toMatchObject([
    { action: 'grant.revoke', sub: 'otto', target: json.items[0].id },
  ]);
  expect(gateway.records('sign-in').at(-1)).toMatchObject({
    action: 'grant.revoked',
    reason: 'by_operator',
    sub: 'bob',
  });
});

test('the console logs in through login, with a cookie of its own, and asks the provider again', async () => {
  const clock = movableClock();
  const gateway = await startWithLogin({ admin: { clients: [CONSOLE_CLIENT, LOGIN.clientId] } }, { clock });
  const browser = gateway.browser();
  const headers = { 'gatehouse-console': '1', origin: gateway.url };
  const me = async () => browser.open(`${gateway.url}/admin/api/me`, { headers });
  const renew = async () =>
    (await browser.open(`${gateway.url}/admin/session/renewal`, { body: ' ', headers })).status;
  await browser.openAs('otto', `${gateway.url}/admin/sign-in`, {
    stopAt: ({ pathname }) => pathname === '/admin',
  });
  expect(JSON.parse((await me()).html)).toMatchObject({ principal: { sub: 'otto' }, may: { operate: true } });
  expect((await browser.open(`${gateway.url}/connect`, { stopAt: () => true })).url.origin).toBe(
    gateway.oidc.url,
  );

  clock.advance(11 * MINUTE);
  expect([(await me()).status, await renew(), (await me()).status]).toEqual([401, 204, 200]);
  delete gateway.oidc.accounts.otto;
  clock.advance(11 * MINUTE);
  expect([await renew(), (await me()).status]).toEqual([401, 401]);
});

test("the console does not use a login that admin.clients omits, and its client is no server's audience", async () => {
  const gateway = await startWithLogin();
  expect(await (await fetch(`${gateway.url}/admin/session`)).json()).not.toHaveProperty('issuer');
  expect((await gateway.admin.vera.get('/grants')).json).toEqual({ items: [] });
  const both = { admin: { clients: [LOGIN.clientId] }, cases: { audiences: [LOGIN.clientId] } };
  await expect(startWithLogin(both)).rejects.toThrow("no server's audience");
});
