import { decodeJwt } from 'jose';
import { expect, test, vi } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { PUBLIC_URL, startGateway } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { startOidc } from '../support/oidc.js';
import { atEnd } from '../support/servers.js';
import { answerPlainly } from '../support/upstream.js';
import {
  authorizationOf,
  CLIENT,
  movableClock,
  startTokenEndpoint,
  upstreamOf,
  writtenBy,
} from './fixtures.js';

const gatewayWith = (clientCredentials, options) =>
  startGateway({ cases: { auth: { clientCredentials } } }, options);

async function start(answer) {
  const [endpoint, clock] = [await startTokenEndpoint(answer), movableClock()];
  const gateway = await gatewayWith(endpoint.client, { clock });
  return { endpoint, clock, gateway, sent: () => authorizationOf(gateway, gateway.alice) };
}
const burst = (caller) => Promise.all(Array.from({ length: 10 }, () => caller.call('list_cases')));

test.each(['basic', 'post'])(
  'a real issuer is discovered, and asked once for a burst (%s)',
  async (clientAuth) => {
    const clientSecret = 'odd: s3cret+/%';
    const client = {
      client_id: 'service',
      client_secret: clientSecret,
      token_endpoint_auth_method: `client_secret_${clientAuth}`,
      grant_types: ['client_credentials'],
      response_types: [],
    };
    const oidc = await startOidc({ clients: [client] });
    const resource = 'https://cases.acme.test/mcp';
    const wanted = { clientId: 'service', clientSecret, clientAuth, resource, scopes: ['mcp', 'write'] };
    const gateway = await gatewayWith({ issuer: oidc.url, ...wanted });

    await Promise.all([burst(gateway.alice), burst(gateway.bob)]);
    const sent = gateway.upstream.calls.map(({ headers }) => headers.authorization);
    expect(sent).toEqual(Array(20).fill(sent[0]));
    expect(decodeJwt(sent[0].slice(7))).toMatchObject({
      aud: resource,
      client_id: 'service',
      scope: 'mcp write',
    });
    expect(oidc.grants).toEqual(['client_credentials']);
  },
);

test("a wrong secret refuses the call, and the log gives the issuer's reason", async () => {
  const gateway = await gatewayWith({ issuer: (await startOidc()).url, ...CLIENT });
  const answer = await gateway.alice.call('list_cases');
  expect([answer.status, reasonOf(answer)]).toEqual([503, 'upstream_token_unavailable']);
  expect(gateway.upstream.received).toEqual([]);
  expect(writtenBy(gateway)).toContain('401 invalid_client');
  expect(writtenBy(gateway)).not.toContain(CLIENT.clientSecret);
});

test('a discovered token endpoint must be https, and discovery is tried again', async () => {
  const [issuer, endpoint, clock] = [await startIssuer(), await startTokenEndpoint(), movableClock()];
  issuer.metadata.token_endpoint = 'ftp://127.0.0.1/token';
  const gateway = await gatewayWith({ issuer: issuer.url, ...CLIENT }, { clock });
  expect(await authorizationOf(gateway, gateway.alice)).toBeUndefined();
  expect(writtenBy(gateway)).toContain('has no https token_endpoint');

  issuer.metadata.token_endpoint = endpoint.client.tokenUrl;
  clock.advance(1);
  expect(await authorizationOf(gateway, gateway.alice)).toBe('Bearer token-1');
});

test('a token is renewed early, by one request, and no call waits for that', async () => {
  const { endpoint, clock, gateway, sent } = await start();
  await sent();
  clock.advance(74);
  expect([await sent(), endpoint.forms.length]).toEqual(['Bearer token-1', 1]);

  let release;
  endpoint.answer = () => new Promise((resolve) => (release = resolve));
  clock.advance(2);
  await burst(gateway.alice);
  await expect.poll(() => release).toBeDefined();
  expect(await sent()).toBe('Bearer token-1');
  release();
  await expect.poll(sent).toBe('Bearer token-2');
  expect(endpoint.forms).toHaveLength(2);
});

test('in an outage the token serves until it is about to expire', async () => {
  const { endpoint, clock, gateway, sent } = await start();
  await sent();
  endpoint.answer = () => [500, 'down'];
  clock.advance(80);
  await sent();
  await expect.poll(() => writtenBy(gateway)).toContain('it answered 500');
  expect(await sent()).toBe('Bearer token-1');
  clock.advance(11);
  expect(await sent()).toBeUndefined();
});

test('a step of the wall clock neither ends a token nor extends it', async () => {
  const endpoint = await startTokenEndpoint();
  const gateway = await gatewayWith(endpoint.client);
  const sent = () => authorizationOf(gateway, gateway.alice);
  const [wall, monotonic] = [Date.now, performance.now.bind(performance)];
  atEnd(() => vi.restoreAllMocks());
  await sent();

  vi.spyOn(Date, 'now').mockImplementation(() => wall() + 120_000);
  expect([await sent(), endpoint.forms.length]).toEqual(['Bearer token-1', 1]);
  vi.spyOn(Date, 'now').mockImplementation(() => wall() - 3_600_000);
  vi.spyOn(performance, 'now').mockImplementation(() => monotonic() + 100_000);
  expect(await sent()).toBe('Bearer token-2');
});

test('each failure doubles the pause before the next request', async () => {
  const { endpoint, clock, gateway, sent } = await start(() => [503, 'down']);
  const asked = [];
  for (let second = 0; second < 8; second++, clock.advance(1)) {
    await burst(gateway.alice);
    asked.push(endpoint.forms.length);
  }
  expect(asked).toEqual([1, 2, 2, 3, 3, 3, 3, 4]);
  expect(gateway.upstream.received).toEqual([]);
  endpoint.answer = undefined;
  clock.advance(8);
  expect(await sent()).toBe('Bearer token-5');
});

test("the upstream's 401 drops the token, but a run of them asks for only one more", async () => {
  const { endpoint, clock, gateway, sent } = await start();
  await sent();
  gateway.upstream.answer = ({ response }) => response.writeHead(401).end();
  for (let round = 0; round < 3; round++)
    expect((await burst(gateway.alice)).map(reasonOf)).toEqual(Array(10).fill('upstream_unauthorized'));
  expect(endpoint.forms).toHaveLength(2);

  clock.advance(10);
  await sent();
  gateway.upstream.answer = answerPlainly;
  expect(await sent()).toBe('Bearer token-3');
});

test.each([
  ['broken JSON', [200, '{"access_token": LEAKED']],
  ['a token that cannot go in a header', [200, { access_token: 'LEAKED\r\nx: y', token_type: 'Bearer' }]],
  ['a token of another type', [200, { access_token: 'LEAKED', token_type: 'DPoP' }]],
  ['a bad lifetime', [200, { access_token: 'LEAKED', token_type: 'Bearer', expires_in: -1 }]],
  ['an error that quotes a secret', [400, { error: 'bad LEAKED', error_description: 'LEAKED' }]],
  ['a redirect', [307, '', { location: '/LEAKED' }]],
])('%s is refused, and not written down', async (_, answer) => {
  const { endpoint, gateway } = await start(() => answer);
  const refused = await gateway.alice.call('list_cases');
  expect(reasonOf(refused)).toBe('upstream_token_unavailable');
  expect(refused.text + writtenBy(gateway)).not.toContain('LEAKED');
  expect([endpoint.forms.length, gateway.upstream.received.length]).toEqual([1, 0]);
});

test("the gateway's own listing brings the token, and an identity with no permissions", async () => {
  const { client } = await startTokenEndpoint();
  const gateway = await startGateway({ cases: { identity: true, auth: { clientCredentials: client } } });
  const { lister } = upstreamOf(gateway);
  await lister.fetch(lister.url, { method: 'DELETE' });

  const { headers } = gateway.upstream.last;
  expect(headers.authorization).toBe('Bearer token-1');
  expect(decodeJwt(headers['gatehouse-identity']).principal).toEqual({
    issuer: PUBLIC_URL,
    sub: 'gatehouse',
    roles: [],
    permissions: [],
    scopes: [],
  });
});

test.each([
  [{ clientCredentials: CLIENT }, 'give an issuer or a tokenUrl'],
  [{ clientCredentials: { ...CLIENT, tokenUrl: 'http://auth.acme.test/token' } }, 'must be https'],
  [{ bearer: 'x', clientCredentials: { ...CLIENT, issuer: 'https://a.test' } }, 'give only one of'],
  ...['cases', 'cases.acme.test/mcp', 'https://cases.acme.test/#mcp', 'https://a.test/ https://b.test/'].map(
    (resource) => [
      { clientCredentials: { ...CLIENT, issuer: 'https://a.test', resource } },
      'expected an absolute URI',
    ],
  ),
  [{ tokenExchange: { ...CLIENT, tokenUrl: 'https://a.test/token' } }, 'issuer'],
  [{ tokenExchange: { ...CLIENT, issuer: ['https://a.test', 'https://b.test'] } }, 'give the tokenUrl'],
  [
    { tokenExchange: { ...CLIENT, issuer: 'https://a.test' }, perCaller: 'x' },
    'give only one of tokenExchange',
  ],
])('%j does not load', async (auth, message) => {
  await expect(startGateway({ cases: { auth } })).rejects.toThrow(message);
});

test.each([
  { id_token: 'eyJhbGciOiJFUzI1NiJ9.eyJzdWIiOiJnYXRlaG91c2UifQ.c2ln' },
  { refresh_token: null, scope: null, expires_in: null },
  { token_type: 'bearer', expires_in: '3599' },
])('an answer with %j is taken', async (more) => {
  const { sent, endpoint } = await start(() => [
    200,
    { access_token: 'good', token_type: 'Bearer', ...more },
  ]);
  expect([await sent(), await sent(), endpoint.forms.length]).toEqual(['Bearer good', 'Bearer good', 1]);
});
