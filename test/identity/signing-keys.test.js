import { expect, test } from 'vitest';
import { callerOf, reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { makeKey, startIssuer } from '../support/issuer.js';
import { ALICE } from './bad-tokens.js';
import { manualClock } from './clock.js';

const NO_KID = { kid: undefined };

async function start(changes, issuer) {
  const clock = manualClock();
  const gateway = await startGateway(changes, { clock, issuer });
  const call = async (token) => callerOf(`${gateway.url}/mcp`, await token).call('list_cases');
  const statusOf = async (token) => (await call(token)).status;
  return { ...gateway, clock, call, statusOf, signed: (...how) => gateway.issuer.token(ALICE, ...how) };
}

test('a new kid causes one fetch, however many tokens bring it at once', async () => {
  const { issuer, statusOf, signed } = await start();
  issuer.keys.unshift(await makeKey());
  const statuses = await Promise.all(Array.from({ length: 20 }, () => statusOf(signed())));
  expect(new Set(statuses)).toEqual(new Set([200]));
  expect(issuer.keyFetches).toBe(2);
});

test('a hundred invented kids cause one fetch, and a real one works after the pause', async () => {
  const { issuer, upstream, clock, statusOf, signed } = await start();
  const key = await makeKey();
  for (let kid = 0; kid < 100; kid++) expect(await statusOf(signed(key, { kid: `${kid}` }))).toBe(401);
  expect(issuer.keyFetches).toBe(2);
  expect(upstream.received).toEqual([]);

  issuer.keys.push(key);
  clock.advance(10_000);
  expect(await statusOf(signed(key))).toBe(200);
});

test('keys rotate three times under load and no call fails', async () => {
  const { issuer, upstream, statusOf, signed } = await start();
  const statuses = [];
  const work = async () => {
    const lasting = await signed();
    for (let calls = 0; calls < 12; calls++) statuses.push(await statusOf(calls % 2 ? lasting : signed()));
  };
  for (let rotation = 0; rotation < 3; rotation++) {
    const [next, before] = [await makeKey(), statuses.length];
    const load = Promise.all(Array.from({ length: 8 }, work));
    await expect.poll(() => statuses.length, { interval: 1 }).toBeGreaterThan(before + 8);
    // The oldest key goes, so tokens that are cached have to be verified again.
    issuer.keys = [next, issuer.keys[0]];
    await Promise.all([load, work()]);
  }
  expect(new Set(statuses)).toEqual(new Set([200]));
  expect(upstream.calls).toHaveLength(3 * 9 * 12);
  expect(issuer.keyFetches).toBe(4);
});

test('a cached token dies with its key', async () => {
  const { issuer, upstream, statusOf, signed } = await start();
  const old = await signed();
  expect(await statusOf(old)).toBe(200);
  issuer.keys = [await makeKey()];
  expect(await statusOf(signed())).toBe(200);
  expect(await statusOf(old)).toBe(401);
  expect(upstream.calls).toHaveLength(2);
});

test('a cached token expires on time, and one that was early comes good', async () => {
  const { issuer, clock, statusOf } = await start();
  const inAMinute = Math.floor(clock() / 1000) + 60;
  const [brief, early] = [
    issuer.token({ ...ALICE, exp: inAMinute }),
    issuer.token({ ...ALICE, nbf: inAMinute }),
  ];
  expect([await statusOf(brief), await statusOf(early)]).toEqual([200, 401]);
  clock.advance(60_000);
  expect([await statusOf(brief), await statusOf(early)]).toEqual([200, 200]);
  clock.advance(20_000);
  expect(await statusOf(brief)).toBe(401);
});

test('a token with no kid is tried against each key that may sign', async () => {
  const issuer = await startIssuer();
  const forEncryption = await makeKey();
  forEncryption.jwk.use = 'enc';
  issuer.keys.push(await makeKey('EdDSA'), await makeKey(), forEncryption, {
    jwk: { kty: 'EC', crv: 'P-256' },
  });
  const { statusOf, signed } = await start({}, issuer);
  for (const key of issuer.keys.slice(0, 3)) expect(await statusOf(signed(key, NO_KID))).toBe(200);
  expect(issuer.keyFetches).toBe(1);
  expect(await statusOf(signed(forEncryption, NO_KID))).toBe(401);
});

test.each([
  ['no kid', () => undefined],
  ['the same kid', ({ kid }) => kid],
])('a rotation is noticed from a token with %s, and forgeries cause one fetch', async (_, kidFrom) => {
  const { issuer, statusOf, signed } = await start();
  const header = { kid: kidFrom(issuer.keys[0]) };
  const [next, forger] = [await makeKey(), await makeKey()];
  issuer.keys = [{ ...next, jwk: { ...next.jwk, ...header } }];
  expect(await statusOf(signed(next, header))).toBe(200);
  for (let count = 0; count < 10; count++) expect(await statusOf(signed(forger, header))).toBe(401);
  expect(issuer.keyFetches).toBe(3);
});

test('a kid is ignored where no key has one', async () => {
  const issuer = await startIssuer();
  delete issuer.keys[0].jwk.kid;
  const { statusOf, signed } = await start({}, issuer);
  expect([await statusOf(signed()), await statusOf(signed(await makeKey()))]).toEqual([200, 401]);
});

test('a token that was refused passes as soon as its key is known', async () => {
  const { issuer, statusOf, signed } = await start();
  const key = await makeKey();
  const token = await signed(key, NO_KID);
  expect(await statusOf(token)).toBe(401);
  issuer.keys.push(key);
  expect([await statusOf(signed(key)), await statusOf(token)]).toEqual([200, 200]);
});

test('known keys keep working while the issuer is down', async () => {
  const { issuer, logs, statusOf, signed } = await start();
  issuer.down = true;
  expect(await statusOf(signed(await makeKey()))).toBe(401);
  expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', issuer: issuer.url }));
  expect(await statusOf(signed())).toBe(200);
});

test('an issuer that is down at the start gives 503 until it is back', async () => {
  const issuer = Object.assign(await startIssuer(), { down: true });
  const { opsUrl, upstream, clock, call, statusOf, signed } = await start({}, issuer);
  const token = await signed();
  const answer = await call(token);
  expect([answer.status, reasonOf(answer), answer.headers['retry-after']]).toEqual([
    503,
    'keys_unavailable',
    '1',
  ]);
  expect((await fetch(`${opsUrl}/readyz`)).status).toBe(503);
  expect(upstream.received).toEqual([]);

  issuer.down = false;
  clock.advance(2000);
  expect(await statusOf(token)).toBe(200);
  expect((await fetch(`${opsUrl}/readyz`)).status).toBe(200);
});

test("one issuer's key never vouches for another, and one's outage spares the other", async () => {
  const [other, absent] = [await startIssuer(), Object.assign(await startIssuer(), { down: true })];
  const { issuer, statusOf, signed } = await start((world) => ({
    issuers: [world.issuer, other, absent].map(({ url }) => ({ issuer: url })),
    rules: [{ match: { issuer: world.issuer.url }, role: ['editor', 'admin'] }],
  }));
  expect(await statusOf(signed())).toBe(200);
  expect(await statusOf(other.token({ ...ALICE, iss: issuer.url }))).toBe(401);
  expect(await statusOf(other.token(ALICE))).toBe(403);
  expect(await statusOf(absent.token(ALICE))).toBe(503);
});

test.each([
  ['is empty', () => ({}), /names no issuer, where the config says/],
  ['adds a slash', ({ url }) => ({ issuer: `${url}/` }), /names the issuer "http:\S+\/", where/],
  ['has no keys', ({ url }) => ({ issuer: url }), /has no https jwks_uri/],
])('discovery that %s is named in the log, and jwksUri does without it', async (_, metadataOf, words) => {
  const issuer = await startIssuer();
  issuer.metadata = metadataOf(issuer);
  const gateway = await start({}, issuer);
  expect(gateway.logs.find(({ level }) => level === 'warn').error).toMatch(words);
  expect(await gateway.statusOf(gateway.signed())).toBe(503);

  await gateway.reload({ issuers: [{ issuer: issuer.url, jwksUri: issuer.jwksUri }] });
  expect(await gateway.statusOf(gateway.signed())).toBe(200);
});
