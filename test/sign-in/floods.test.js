import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Slots } from '../../src/core/async/slots.ts';
import { INVALID_GRANT, oauthClient, register, registered, startServer, statusWith } from './client.js';

const times = (count, send) => Promise.all(Array.from({ length: count }, (_, index) => send(index)));

async function signedIn(changes, options) {
  const gateway = await startServer(changes, options);
  const client = await registered(gateway);
  const code = await client.code('bob');
  return { gateway, client, code, tokens: await client.redeem(code) };
}

test('strangers store nothing, write nothing to the trail, and have their sizes bounded', async () => {
  const gateway = await startServer();
  const flood = async () => {
    const client = await registered(gateway);
    expect((await gateway.browser().open(client.url(), { stopAt: () => true })).url.origin).toBe(
      gateway.oidc.url,
    );
    expect(await client.redeem('a guess')).toMatchObject(INVALID_GRANT);
  };
  await Promise.all(Array.from({ length: 20 }, flood));
  expect((await register(gateway, { client_name: 'x'.repeat(20_000) })).status).toBe(413);
  const client = await registered(gateway);
  expect((await client.consent('bob', { state: 'x'.repeat(7000) })).status).toBe(414);
  await gateway.close();
  using database = new DatabaseSync(join(gateway.dataDir, 'state.db'), { readOnly: true });
  const keys = database.prepare('SELECT key FROM records').all();
  expect(keys.filter(({ key }) => /^(oauth|logins)\//.test(key))).toEqual([]);
  expect(gateway.records('sign-in')).toEqual([]);
});

test('while strangers fill every turn and are refused, a signed-in client still refreshes and calls', async () => {
  const { gateway, client, tokens } = await signedIn();
  // No turn ends before the test says so, however slowly the flood arrives.
  const [ended, { take }] = [Promise.withResolvers(), Slots.prototype];
  const held = vi.spyOn(Slots.prototype, 'take').mockImplementation(async function (address) {
    const release = await take.call(this, address);
    return release && (() => ended.promise.then(() => release(0)));
  });
  onTestFinished(() => held.mockRestore());
  await times(16, () => client.redeem('a guess'));
  const flood = Array.from({ length: 256 + 1 }, async () => (await client.redeem('a guess')).status);
  expect(await Promise.race(flood)).toBe(429);
  expect((await fetch(`${gateway.url}/.well-known/oauth-authorization-server`)).status).toBe(200);
  expect(await statusWith(gateway, await client.refresh(tokens))).toBe(200);
  ended.resolve();
  expect(new Set(await Promise.all(flood))).toEqual(new Set([400, 429]));
});

test('documents that are slow to come hold up no other sign-in', async () => {
  const [answer, asked] = [Promise.withResolvers(), []];
  onTestFinished(() => answer.resolve());
  const fetchClientDocument = (url) =>
    asked.push(url) && answer.promise.then(() => new Response('', { status: 404 }));
  const gateway = await startServer({}, { fetchClientDocument });
  const slow = times(32, (index) => fetch(oauthClient(gateway, `https://client.test/${index}`).url()));
  await expect.poll(() => asked.length, { timeout: 5000 }).toBe(32);
  expect(await statusWith(gateway, await (await registered(gateway)).signIn('bob'))).toBe(200);
  answer.resolve();
  await slow;
});

test("whoever finds a used code cannot keep its grant's client from refreshing or revoking", async () => {
  const { gateway, client, code, tokens } = await signedIn();
  await times(120, () => client.redeem(code, { code_verifier: 'x'.repeat(43) }));
  const renewed = await client.refresh(tokens);
  expect(renewed.status).toBe(200);
  await client.revoke(renewed.refresh_token);
  expect(await statusWith(gateway, renewed)).toBe(401);
});

test('a grant has a limit on refreshes whatever else the request names, and reuse still ends it there', async () => {
  const now = Date.now();
  const {
    gateway,
    client,
    tokens: first,
  } = await signedIn({ authorizationServer: { refreshGrace: '0s' } }, { refreshes: false, clock: () => now });
  let tokens = first;
  for (let count = 0; count < 60; count++) tokens = await client.refresh(tokens);
  expect(tokens.status).toBe(200);
  expect((await client.refresh(tokens, { code: await client.code('bob') })).status).toBe(429);
  expect(await client.refresh(first)).toMatchObject(INVALID_GRANT);
  expect(await statusWith(gateway, tokens)).toBe(401);
});

test("no address fills a person's browser with more cookies than a proxy takes", async () => {
  const gateway = await startServer();
  const [client, browser] = [await registered(gateway), gateway.browser()];
  for (const bytes of [1000, 1000, 2000, 4000]) {
    const state = randomBytes(bytes).toString('base64url');
    const { status } = await browser.open(client.url({ state }), { stopAt: () => true });
    const everywhere = [...browser.jar.values()].filter(({ path }) => path === '/');
    expect(everywhere.map(({ pair }) => pair).join('; ').length).toBeLessThan(7000);
    expect(status).toBe(bytes === 4000 ? 414 : undefined);
  }
});
