import { decodeJwt } from 'jose';
import { expect, test } from 'vitest';
import { callerOf, reasonOf } from '../support/caller.js';
import { PEOPLE, PUBLIC_URL, startGateway } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { startOidc } from '../support/oidc.js';
import {
  authorizationOf,
  CLIENT,
  movableClock,
  startTokenEndpoint,
  upstreamOf,
  writtenBy,
} from './fixtures.js';

const GRANT = 'urn:ietf:params:oauth:grant-type:token-exchange';
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';

async function start(answer, auth) {
  const [endpoint, clock] = [await startTokenEndpoint(answer), movableClock()];
  const gateway = await startGateway(
    ({ issuer }) => ({
      issuers: [{ issuer: issuer.url, introspection: issuer.introspection }],
      cases: { auth: { tokenExchange: { issuer: issuer.url, ...endpoint.client }, ...auth } },
    }),
    { clock },
  );
  return { endpoint, clock, gateway, sent: (caller = gateway.alice) => authorizationOf(gateway, caller) };
}

/** oidc-provider leaves this grant to its user. It still does the discovery, the client check and the signing. */
async function startExchangingOidc() {
  const oidc = await startOidc();
  const { provider } = oidc;
  const exchange = async (context) => {
    const { params, client } = context.oidc;
    const resourceServer = new provider.ResourceServer(params.audience, {
      audience: params.audience,
      accessTokenFormat: 'jwt',
    });
    const token = new provider.AccessToken({
      accountId: decodeJwt(params.subject_token).sub,
      client,
      resourceServer,
    });
    const access_token = await token.save();
    context.body = { access_token, issued_token_type: ACCESS_TOKEN, token_type: 'Bearer', expires_in: 600 };
  };
  provider.registerGrantType(GRANT, exchange, ['subject_token', 'subject_token_type', 'audience']);
  (await provider.Client.find('gatehouse')).grantTypes.push(GRANT);
  return oidc;
}

test("a real issuer trades each caller's token, which the upstream never sees", async () => {
  const oidc = await startExchangingOidc();
  const tokenExchange = { issuer: oidc.url, ...oidc.introspection, audience: 'cases' };
  const gateway = await startGateway({ issuers: [{ issuer: oidc.url }], cases: { auth: { tokenExchange } } });

  for (const name of ['alice', 'bob']) {
    const { access_token } = await oidc.tokensFor(name, { resource: `${PUBLIC_URL}/mcp` });
    const sent = await authorizationOf(gateway, callerOf(`${gateway.url}/mcp`, access_token));
    expect(decodeJwt(sent.slice(7))).toMatchObject({ sub: name, aud: 'cases', client_id: 'gatehouse' });
    expect(JSON.stringify(gateway.upstream.last.headers)).not.toContain(access_token);
  }
});

test("each of a caller's tokens is traded once, and gets only its own result", async () => {
  const { endpoint, gateway, sent } = await start();
  await Promise.all([sent(), sent(), sent()]);
  const again = await gateway.as(PEOPLE.alice);
  expect([await sent(gateway.bob), await sent(again), await sent()]).toEqual(
    [2, 3, 1].map((number) => `Bearer token-${number}`),
  );
  expect(endpoint.forms[0]).toEqual({
    grant_type: GRANT,
    subject_token: gateway.alice.token,
    subject_token_type: ACCESS_TOKEN,
    requested_token_type: ACCESS_TOKEN,
  });
});

test("another issuer's token is not shown to the endpoint, unless the config lists that issuer", async () => {
  const [endpoint, other] = [await startTokenEndpoint(), await startIssuer()];
  const config =
    (alsoFrom) =>
    ({ issuer }) => ({
      issuers: [{ issuer: issuer.url }, { issuer: other.url }],
      rules: [{ match: { issuer: other.url }, role: 'editor' }],
      cases: {
        auth: { bearer: 'service', tokenExchange: { issuer: [issuer.url, ...alsoFrom], ...endpoint.client } },
      },
    });
  const gateway = await startGateway(config([]));
  const guest = callerOf(`${gateway.url}/mcp`, await other.token({ sub: 'alice', aud: `${PUBLIC_URL}/mcp` }));
  expect(reasonOf(await guest.call('list_cases'))).toBe('no_upstream_credential');
  expect([endpoint.forms, gateway.upstream.received]).toEqual([[], []]);

  await gateway.reload(config([other.url]));
  expect(await authorizationOf(gateway, guest)).toBe('Bearer token-1');
});

test("an exchanged token is not used once the caller's has expired", async () => {
  const { clock, gateway, sent } = await start();
  const brief = await gateway.as({ ...PEOPLE.alice, exp: Math.floor(clock() / 1000) + 20 });
  expect(await sent(brief)).toBe('Bearer token-1');
  clock.advance(20);
  expect((await brief.call('list_cases')).status).toBe(401);
  expect(gateway.upstream.calls).toHaveLength(1);
});

test('a caller whom the issuer turns down is refused, and nobody else is', async () => {
  const { endpoint, gateway, sent } = await start(({ subject_token }) =>
    subject_token === gateway.bob.token
      ? [400, { error: 'invalid_grant', error_description: subject_token }]
      : undefined,
  );
  for (let round = 0; round < 2; round++) {
    const answer = await gateway.bob.call('list_cases');
    expect([answer.status, answer.json.result.isError, reasonOf(answer)]).toEqual([
      200,
      true,
      'no_upstream_credential',
    ]);
  }
  expect([endpoint.forms.length, gateway.upstream.received.length]).toEqual([1, 0]);
  expect(await sent()).toBe('Bearer token-2');
  for (const secret of [gateway.bob.token, 'token-2', CLIENT.clientSecret])
    expect(writtenBy(gateway)).not.toContain(secret);
});

test("an endpoint that hands the caller's token back is refused", async () => {
  const { gateway } = await start((form) => [
    200,
    { access_token: form.subject_token, token_type: 'Bearer' },
  ]);
  expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('upstream_token_unavailable');
  expect(gateway.upstream.received).toEqual([]);
});

test("the upstream's 401 drops that caller's token alone", async () => {
  const { gateway, sent } = await start();
  await sent();
  await sent(gateway.bob);
  gateway.upstream.answer = ({ response }) => response.writeHead(401).end();
  await sent();
  expect([await sent(), await sent(gateway.bob)]).toEqual(['Bearer token-3', 'Bearer token-2']);
});

test("a session is ended with its owner's token, for as long as the owner's own is good", async () => {
  const { clock, gateway } = await start();
  const upstream = upstreamOf(gateway, clock);
  const owner = { issuer: gateway.issuer.url, sub: 'alice', client: 'agent' };
  const { token } = await gateway.as(PEOPLE.alice);
  await upstream.credentialsFor({
    principal: owner,
    authorization: `Bearer ${token}`,
    expiresAt: clock() + 20_000,
  });

  await upstream.endSession(owner, 'one');
  expect(gateway.upstream.last.headers).toMatchObject({
    authorization: 'Bearer token-1',
    'mcp-session-id': 'one',
  });
  await expect(upstream.endSession({ ...owner, sub: 'bob' }, 'two')).rejects.toThrow('no credential');
  clock.advance(20);
  await expect(upstream.endSession(owner, 'three')).rejects.toThrow('no credential');
  expect(gateway.upstream.received).toHaveLength(1);
  expect(upstream.lister).toBeUndefined();
});

test('a service credential beside it serves the listing, and a stop that has no other', async () => {
  const { gateway, sent } = await start(undefined, { bearer: 'service' });
  const upstream = upstreamOf(gateway);
  await upstream.lister.fetch(upstream.lister.url, { method: 'DELETE' });
  await upstream.endSession({ issuer: gateway.issuer.url, sub: 'alice' }, 'one');
  expect(gateway.upstream.received.map(({ headers }) => headers.authorization)).toEqual(
    Array(2).fill('Bearer service'),
  );
  expect(await sent()).toBe('Bearer token-1');
});

test('a token is traded once, however its header is spelt', async () => {
  const { endpoint, gateway } = await start();
  const { alice, upstream } = gateway;
  for (const scheme of ['bearer   ', 'Bearer ', 'Bearer  '])
    await alice.call('list_cases', {}, { authorization: scheme + alice.token });
  expect(upstream.calls).toHaveLength(3);
  expect(endpoint.forms.map((form) => form.subject_token)).toEqual([alice.token]);
});

test('an opaque token without exp works for as long as its issuer calls it active', async () => {
  const { clock, gateway, sent } = await start();
  const token = gateway.issuer.opaque({ ...PEOPLE.alice, aud: `${PUBLIC_URL}/mcp`, exp: undefined });
  const caller = callerOf(`${gateway.url}/mcp`, token);
  for (const [seconds, number] of [
    [0, 1],
    [60, 1],
    [60, 2],
  ]) {
    clock.advance(seconds);
    expect(await sent(caller)).toBe(`Bearer token-${number}`);
  }
  gateway.issuer.answers.delete(token);
  clock.advance(30);
  expect(await sent(caller)).toBeUndefined();
});
