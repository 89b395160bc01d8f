import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { expect, test } from 'vitest';
import { DAY, MINUTE } from '../../src/core/clock.ts';
import {
  INVALID_GRANT,
  movableClock,
  oauthClient,
  register,
  registered,
  startServer,
  statusWith,
} from './client.js';

async function signedIn(changes, options) {
  const clock = movableClock();
  const gateway = await startServer(changes, { clock, ...options });
  const client = await registered(gateway);
  return { gateway, client, clock, tokens: await client.signIn('bob') };
}

test('a person who is removed at the provider loses access within one token lifetime', async () => {
  const { gateway, client, clock, tokens } = await signedIn();
  delete gateway.oidc.accounts.bob;
  expect(await statusWith(gateway, tokens)).toBe(200);
  clock.advance(10 * MINUTE);
  expect(await statusWith(gateway, tokens)).toBe(401);
  expect(await client.refresh(tokens)).toMatchObject(INVALID_GRANT);
  expect(gateway.records('sign-in').slice(-2)).toMatchObject([
    { action: 'grant.refresh_failed', sub: 'bob' },
    { action: 'grant.revoked', reason: 'login_ended' },
  ]);
  expect(await gateway.metrics()).toContain('gatehouse_sign_ins_total{event="refresh_failed"} 1');
});

test("a refresh takes up the person's claims as they are now, and ends the grant if a required one has gone", async () => {
  const { gateway, client, tokens } = await signedIn({ login: { requiredClaims: ['hd'] } });
  gateway.oidc.accounts.bob.hd = 'other.test';
  const moved = await client.refresh(tokens);
  expect(await statusWith(gateway, moved)).toBe(403);
  delete gateway.oidc.accounts.bob.hd;
  expect(await client.refresh(moved)).toMatchObject(INVALID_GRANT);
  expect(gateway.upstream.calls).toEqual([]);
});

test('while the provider is down a refresh fails, and spends nothing', async () => {
  const { gateway, client, tokens } = await signedIn({ authorizationServer: { refreshGrace: '0s' } });
  gateway.oidc.down = true;
  expect(await client.refresh(tokens)).toMatchObject({ status: 503, error: 'temporarily_unavailable' });
  gateway.oidc.down = false;
  expect((await client.refresh(tokens)).status).toBe(200);
  expect(await client.refresh(tokens)).toMatchObject(INVALID_GRANT);
});

test.each([
  ['gives no refresh token', false, DAY],
  ['can be asked again', true, 30 * DAY],
])('a grant ends on time where the provider %s', async (_, refreshes, lifetime) => {
  const { gateway, client, clock, tokens } = await signedIn({}, { refreshes });
  clock.advance(lifetime - MINUTE);
  const last = await client.refresh(tokens);
  expect(await statusWith(gateway, last)).toBe(200);
  clock.advance(MINUTE);
  expect(await statusWith(gateway, last)).toBe(401);
  expect(await client.refresh(last)).toMatchObject(INVALID_GRANT);
});

test('a copy of a refresh token that is used within the grace cannot go on beside the original', async () => {
  const { client, clock, tokens } = await signedIn();
  const [own, copied] = [await client.refresh(tokens), await client.refresh(tokens)];
  const next = await client.refresh(copied);
  clock.advance(3 * MINUTE);
  expect(await client.refresh(own)).toMatchObject(INVALID_GRANT);
  expect(await client.refresh(next)).toMatchObject(INVALID_GRANT);
});

test('one client id on two devices has two grants, and a person revokes only their own', async () => {
  const { gateway, client, tokens: laptop } = await signedIn();
  const phone = await client.signIn('bob');
  const connect = (name) => gateway.browser().openAs(name, `${gateway.url}/connect`);
  const page = await connect('bob');
  expect(page.text.match(/Revoke/g)).toHaveLength(2);
  await client.signIn('alice');
  await (await connect('alice')).press('Revoke', { grant: page.formWith('Revoke').fields.grant });
  expect(await statusWith(gateway, phone)).toBe(200);
  expect((await page.press('Revoke')).text.match(/Revoke/g)).toHaveLength(1);
  expect([await statusWith(gateway, phone), await statusWith(gateway, await client.refresh(laptop))]).toEqual(
    [401, 200],
  );
});

test('a grant and its client outlast a restart and a rotation of the secret, and lie sealed on disk', async () => {
  const [old, next] = ['o'.repeat(32), 'n'.repeat(32)];
  const { gateway, client, tokens } = await signedIn({ secret: old });
  await gateway.close();
  const files = readdirSync(gateway.dataDir).filter((name) => name.startsWith('state.db'));
  expect(files.map((name) => readFileSync(join(gateway.dataDir, name), 'latin1')).join()).not.toMatch(
    /acme\.test|Notes/,
  );
  const rotating = await gateway.start({ secret: [next, old] });
  expect(await statusWith(rotating, tokens)).toBe(200);
  const renewed = await client.refresh(tokens);
  await rotating.close();
  const rotated = await gateway.start({ secret: next });
  expect([
    await statusWith(rotated, tokens),
    await statusWith(rotated, await client.refresh(renewed)),
  ]).toEqual([401, 200]);
});

test('a registration expires unless someone has allowed it', async () => {
  const { gateway, client, clock } = await signedIn();
  const unused = await registered(gateway);
  clock.advance(31 * DAY);
  expect((await unused.consent('bob')).text).toContain('invalid_client');
  expect((await client.consent('bob')).text).toContain('Allow');
});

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
  const answer = Promise.withResolvers();
  const fetchClientDocument = () => answer.promise.then(() => new Response('', { status: 404 }));
  const { gateway, client, tokens } = await signedIn({}, { fetchClientDocument });
  const url = oauthClient(gateway, 'https://client.test/slow.json').url();
  const flood = Array.from({ length: 16 + 256 + 1 }, () => fetch(url).then(({ status }) => status));
  expect(await Promise.race(flood)).toBe(429);
  expect((await fetch(`${gateway.url}/.well-known/oauth-authorization-server`)).status).toBe(200);
  expect(await statusWith(gateway, await client.refresh(tokens))).toBe(200);
  answer.resolve();
  expect(new Set(await Promise.all(flood))).toEqual(new Set([400, 429]));
});

test('a revoked grant stays revoked when the store is put back from a backup', async () => {
  const { gateway, client, tokens } = await signedIn();
  await gateway.close();
  const [state, backup] = ['state.db', 'backup.db'].map((name) => join(gateway.dataDir, name));
  copyFileSync(state, backup);
  const running = await gateway.start();
  expect(await statusWith(running, tokens)).toBe(200);
  await client.revoke(tokens.access_token);
  await running.close();
  copyFileSync(backup, state);
  expect(await statusWith(await gateway.start(), tokens)).toBe(401);
});
