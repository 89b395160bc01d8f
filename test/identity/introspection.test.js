import { EncryptJWT, SignJWT } from 'jose';
import { expect, test } from 'vitest';
import { callerOf, reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { inSeconds, startIssuer } from '../support/issuer.js';
import { ALICE } from './bad-tokens.js';
import { manualClock } from './clock.js';

const entryOf = (issuer, settings) => ({
  issuer: issuer.url,
  introspection: { ...issuer.introspection, ...settings },
});

async function start(settings, { others = [], issuer } = {}) {
  const clock = manualClock();
  const changes = (world) => ({
    issuers: [entryOf(world.issuer, settings), ...others],
    rules: [{ match: { issuer: world.issuer.url }, role: ['editor', 'admin'] }],
  });
  const gateway = await startGateway(changes, { clock, issuer });
  const call = (token) => callerOf(`${gateway.url}/mcp`, token).call('list_cases');
  return { ...gateway, clock, call, statusOf: async (token) => (await call(token)).status };
}

test.each(['basic', 'post'])('many calls with one token ask the issuer once (%s)', async (style) => {
  const { issuer, statusOf } = await start({ style });
  const token = issuer.opaque(ALICE);
  const statuses = await Promise.all(Array.from({ length: 20 }, () => statusOf(token)));
  expect(new Set([...statuses, await statusOf(token)])).toEqual(new Set([200]));
  const secret = style === 'post' && { client_id: 'gatehouse', client_secret: 'introspection-secret' };
  expect(issuer.asked).toEqual([{ token, token_type_hint: 'access_token', ...secret }]);
});

test('a revoked token works for as long as the cache says, and is then not asked about again and again', async () => {
  const { issuer, upstream, clock, statusOf } = await start();
  const token = issuer.opaque(ALICE);
  expect(await statusOf(token)).toBe(200);
  issuer.answers.delete(token);
  clock.advance(29_999);
  expect(await statusOf(token)).toBe(200);
  clock.advance(1);
  for (let count = 0; count < 5; count++) expect(await statusOf(token)).toBe(401);
  expect([issuer.asked.length, upstream.calls.length]).toEqual([2, 2]);
});

test('the cache does not outlast the token', async () => {
  const { issuer, clock, statusOf } = await start({ cache: '10m' });
  const token = issuer.opaque({ ...ALICE, exp: inSeconds(60) });
  expect(await statusOf(token)).toBe(200);
  clock.advance(90_000);
  expect(await statusOf(token)).toBe(401);
});

test('a flood of unknown tokens is bounded, and locks out no token that is known', async () => {
  const { issuer, upstream, clock, call, statusOf } = await start({ failuresPerSecond: 1 });
  const known = issuer.opaque(ALICE);
  expect(await statusOf(known)).toBe(200);
  clock.advance(30_000);

  const answers = await Promise.all(Array.from({ length: 60 }, (_, at) => call(`guess-${at}`)));
  expect(answers.filter((answer) => reasonOf(answer) === 'introspection_unavailable')).toHaveLength(50);
  expect(issuer.asked).toHaveLength(1 + 10);
  expect([await statusOf(known), await statusOf(await issuer.token(ALICE))]).toEqual([200, 200]);
  expect(issuer.asked).toHaveLength(1 + 10 + 1);
  expect(upstream.calls).toHaveLength(3);

  clock.advance(1000);
  for (let count = 0; count < 20; count++) expect(await statusOf(issuer.opaque(ALICE))).toBe(200);
});

test('in an outage a token works while it is cached, then gets 503, then works again', async () => {
  const { issuer, upstream, logs, clock, call, statusOf } = await start();
  const token = issuer.opaque(ALICE);
  expect(await statusOf(token)).toBe(200);
  issuer.down = true;
  expect(await statusOf(token)).toBe(200);

  clock.advance(30_000);
  for (const answer of [await call(token), await call(token), await call('another')])
    expect([answer.status, reasonOf(answer)]).toEqual([503, 'introspection_unavailable']);
  expect([issuer.asked.length, upstream.calls.length]).toEqual([3, 2]);
  expect(logs.filter(({ level }) => level === 'warn')).toHaveLength(1);
  expect(JSON.stringify(logs)).not.toMatch(new RegExp(`${token}|introspection-secret`));

  issuer.down = false;
  clock.advance(1000);
  expect(await statusOf(token)).toBe(200);
});

test("a wrong secret or a senseless answer is the gateway's trouble, not the caller's", async () => {
  const wrong = await start({ clientSecret: 'wrong' });
  expect(await wrong.statusOf(wrong.issuer.opaque(ALICE))).toBe(503);
  const { issuer, statusOf } = await start();
  expect(await statusOf(issuer.opaque({ ...ALICE, active: undefined }))).toBe(503);
  expect(await statusOf(issuer.opaque({ ...ALICE, padding: 'x'.repeat(2 ** 20) }))).toBe(503);
});

test('an issuer with no keys at all serves opaque tokens', async () => {
  const issuer = await startIssuer();
  delete issuer.metadata.jwks_uri;
  const { opsUrl, statusOf } = await start({}, { issuer });
  expect((await fetch(`${opsUrl}/readyz`)).status).toBe(200);
  expect(await statusOf(issuer.opaque(ALICE))).toBe(200);
});

test('a token is shown only to the issuer whose prefix fits it best', async () => {
  const other = await startIssuer();
  const { issuer, statusOf } = await start(
    { prefix: 'at_' },
    { others: [entryOf(other, { prefix: 'at_other_' })] },
  );
  const [own, foreign] = [issuer.opaque(ALICE, 'at_'), other.opaque(ALICE, 'at_other_')];
  for (const [token, status] of [
    [own, 200],
    [foreign, 403],
    ['at_other_x', 401],
    ['rt_x', 401],
  ])
    expect(await statusOf(token)).toBe(status);
  expect(issuer.asked.map(({ token }) => token)).toEqual([own]);
  expect(other.asked.map(({ token }) => token)).toEqual([foreign, 'at_other_x']);
});

test('an issuer that takes all opaque tokens is shown no JWT, however it is damaged', async () => {
  const other = await startIssuer();
  const { issuer, statusOf } = await start({ prefix: '*' }, { others: [{ issuer: other.url }] });
  const jwt = await other.token(ALICE);
  const damaged = [
    jwt.slice(0, -2),
    jwt.slice(0, 150),
    jwt.slice(5),
    `"${jwt}"`,
    `Bearer ${jwt}`,
    `${jwt}.x`,
  ];
  for (const token of [...damaged, 'x'.repeat(16_385), 'two words']) expect(await statusOf(token)).toBe(401);
  expect(issuer.asked).toEqual([]);
  expect(await statusOf(issuer.opaque(ALICE))).toBe(200);
});

test('an opaque token of any shape is introspected', async () => {
  const { issuer, upstream, statusOf } = await start();
  const secret = new Uint8Array(32);
  const shapes = [
    await new EncryptJWT({ sub: 'alice' })
      .setProtectedHeader({ alg: 'A256GCMKW', enc: 'A256GCM' })
      .encrypt(secret),
    await new SignJWT({ iss: issuer.url }).setProtectedHeader({ alg: 'HS256' }).sign(secret),
    await issuer.token({ iss: undefined }),
    `at_${await issuer.token({})}`,
    `${Buffer.from('{"session":"abc"}').toString('base64url')}.mac`,
    'a/b+c=='.repeat(1000),
  ];
  for (const token of shapes) issuer.answers.set(token, { active: true, ...ALICE });
  for (const token of shapes)
    expect([await statusOf(`${token}x`), await statusOf(token)]).toEqual([401, 200]);
  expect(upstream.calls).toHaveLength(shapes.length);
});

test('a config that leaves open whose a token is does not start', async () => {
  const other = await startIssuer();
  await expect(start({}, { others: [{ issuer: other.url }] })).rejects.toThrow(
    /could be shown another's tokens/,
  );
  const others = [entryOf(other, { prefix: '*' })];
  await expect(start({ prefix: '*' }, { others })).rejects.toThrow(/another issuer has this prefix too/);
});

test('a token is asked about once, however its header is spelt', async () => {
  const { issuer, url } = await start();
  const token = issuer.opaque(ALICE);
  for (const scheme of ['Bearer ', 'Bearer  ', 'bearer ', 'BEARER     ']) {
    const answer = await callerOf(`${url}/mcp`).call('list_cases', {}, { authorization: scheme + token });
    expect(answer.status).toBe(200);
  }
  expect(issuer.asked).toHaveLength(1);
});

test('valid tokens for another audience count as bad ones, also when they come back', async () => {
  const { issuer, upstream, clock, statusOf } = await start({ failuresPerSecond: 1 });
  const foreign = Array.from({ length: 15 }, () => issuer.opaque({ ...ALICE, aud: 'another-app' }));
  for (const asked of [10, 20]) {
    const statuses = [];
    for (const token of foreign) statuses.push(await statusOf(token));
    expect(statuses).toEqual([...Array(10).fill(401), ...Array(5).fill(503)]);
    expect(issuer.asked).toHaveLength(asked);
    clock.advance(30_000);
  }
  expect(upstream.received).toEqual([]);
});
