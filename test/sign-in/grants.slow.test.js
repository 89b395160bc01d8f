import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/clock.ts';
import { INVALID_GRANT, movableClock, registered, startServer, statusWith } from './client.js';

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

test.each([
  ['in use', 23 * HOUR, 200],
  ['idle', 20 * DAY, 400],
])(
  'where a refresh brings no ID token, a grant that is %s ends a day after the last one',
  async (_, idle, status) => {
    const { gateway, client, clock, tokens } = await signedIn();
    gateway.oidc.provider.on('grant.success', ({ body }) => delete body.id_token);
    clock.advance(idle);
    const last = await client.refresh(tokens);
    expect(last.status).toBe(status);
    clock.advance(HOUR);
    expect(await client.refresh(last.status === 200 ? last : tokens)).toMatchObject(INVALID_GRANT);
  },
);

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
