import { expect, test } from 'vitest';
import { personFrom } from '../../src/authorization/login/person.ts';
import { startGateway } from '../support/gateway.js';
import {
  callerWith,
  INVALID_GRANT,
  oauthClient,
  REDIRECT,
  register,
  registered,
  startServer,
  statusWith,
} from './client.js';

const json = async (url, headers) => (await fetch(url, { headers })).json();

/** What the client is told if the person follows the link on the page that refuses its request. */
const answerOn = ({ html }) =>
  Object.fromEntries(new URL(/<a href="(http[^"]*)"/.exec(html)[1].replaceAll('&#38;', '&')).searchParams);

test('the metadata names the gateway, whatever a request says of its host', async () => {
  const { url } = await startServer();
  expect((await json(`${url}/.well-known/oauth-protected-resource/mcp`)).authorization_servers).toEqual([
    url,
  ]);
  const metadata = await json(`${url}/.well-known/oauth-authorization-server`, {
    'x-forwarded-host': 'other.test',
  });
  expect(metadata).toMatchObject({
    issuer: url,
    token_endpoint: `${url}/oauth/token`,
    registration_endpoint: `${url}/oauth/register`,
    code_challenge_methods_supported: ['S256'],
    grant_types_supported: ['authorization_code', 'refresh_token'],
    client_id_metadata_document_supported: true,
    authorization_response_iss_parameter_supported: true,
  });
});

test("the principal is the provider's person, and the client is the grant's, whatever it or the provider says", async () => {
  const rules = [
    { match: { domain: 'acme.test' }, role: 'reader' },
    { match: { client: ['Notes', 'gatehouse-login'] }, role: 'admin' },
    { match: { claim: { aud: 'gatehouse-login' } }, role: 'admin' },
  ];
  const gateway = await startServer({ rules });
  const page = await (await registered(gateway, { client_name: '<b>Notes\u202e' })).consent('bob');
  expect(page.text).toMatch(/<b>Notes\uFFFD unverified name .*127\.0\.0\.1:1 .*bob@acme\.test .*list_\*/);
  expect(page.html).not.toContain('<b>');
  expect(page.text).toContain(REDIRECT);

  const tokens = await (await registered(gateway)).signIn('bob');
  expect(await statusWith(gateway, tokens)).toBe(200);
  const who = {
    issuer: gateway.oidc.url,
    sub: 'bob',
    email: 'bob@acme.test',
    client: 'gatehouse:registered',
  };
  expect(gateway.records('attempt')).toMatchObject([
    { ...who, roles: ['reader'], tokenId: expect.any(String) },
  ]);
  expect(gateway.records('sign-in').at(-1)).toMatchObject({
    ...who,
    action: 'grant.created',
    clientName: 'Notes',
  });
  expect(JSON.stringify([gateway.records(), gateway.logs])).not.toContain('gatehouse.access');
  expect((await gateway.bob.call('list_cases')).status).toBe(200);
});

test("userinfo's word on one address does not verify another in the ID token", () => {
  const issuer = 'https://login.test';
  const emailWith = (email) =>
    personFrom(
      { issuer, idToken: { sub: 'bob', email: 'bob@acme.test' }, userInfo: { email, email_verified: true } },
      [{ issuer, claims: {} }],
      [],
    ).email;
  expect([emailWith('bob@acme.test'), emailWith('bob@other.test')]).toEqual(['bob@acme.test', undefined]);
});

test.each([
  ['no scope', {}],
  ['no resource', { resource: undefined }],
  ['a resource with a final slash', (url) => ({ resource: `${url}/mcp/` })],
  ['the origin as its resource', (url) => ({ resource: `${url}/` })],
  ["OpenID's and unknown scopes", { scope: 'openid offline_access claudeai', nonce: 'n', prompt: 'consent' }],
])('a request with %s gets a token and a refresh token', async (_, given) => {
  const gateway = await startServer({ cases: { scopes: ['mcp'] } });
  const parameters = typeof given === 'function' ? given(gateway.url) : given;
  const client = await registered(gateway);
  const tokens = await client.signIn('bob', parameters);
  expect(tokens).toMatchObject({ token_type: 'Bearer', expires_in: 600, scope: 'mcp' });
  expect(tokens.id_token).toBeUndefined();
  expect(await statusWith(gateway, await client.refresh(tokens, parameters))).toBe(200);
});

test('a client steps up to a scope by asking again, and a refresh cannot add one', async () => {
  const gateway = await startServer({
    cases: { tools: { list_cases: { permission: 'cases:read', scopes: ['write'] } } },
  });
  const client = await registered(gateway);
  const plain = await client.refresh(await client.signIn('bob'), { scope: 'write' });
  expect(await statusWith(gateway, plain)).toBe(403);
  expect(gateway.upstream.calls).toEqual([]);
  expect(await statusWith(gateway, await client.signIn('bob', { scope: 'write' }))).toBe(200);
});

test('a token is for one endpoint, even among those that share an audience, and never for the admin API', async () => {
  const shared = { audiences: ['api://all'] };
  const first = await startServer({ cases: shared, admin: { clients: ['gatehouse:registered'] } });
  await first.reload({ upstreams: { other: { ...first.config.upstreams.cases, path: '/other' } } });
  const client = await registered(first);
  const tokens = await client.signIn('root');
  expect(await statusWith(first, tokens, '/other')).toBe(401);
  expect((await first.admin.root.get('/me', { authorization: `Bearer ${tokens.access_token}` })).status).toBe(
    401,
  );
  expect(await statusWith(first, { access_token: tokens.refresh_token })).toBe(401);
  expect((await client.refresh(tokens, { resource: `${first.url}/other` })).error).toBe('invalid_target');
  expect(first.upstream.calls).toEqual([]);
  expect(await statusWith(first, tokens)).toBe(200);
  for (const resource of [undefined, `${first.url}/admin`, 'https://other.test/mcp'])
    expect(answerOn(await client.consent('root', { resource })).error).toBe('invalid_target');
});

test("the gateway's token is never traded at the provider", async () => {
  const gateway = await startServer();
  const tokenExchange = {
    issuer: gateway.oidc.url,
    clientId: 'gatehouse',
    clientSecret: 'secret',
    audience: 'cases',
  };
  await gateway.reload({ cases: { auth: { tokenExchange } } });
  const tokens = await (await registered(gateway)).signIn('bob');
  gateway.oidc.requests.length = 0;
  expect((await callerWith(gateway, tokens).call('list_cases')).text).toContain('no_upstream_credential');
  expect([gateway.oidc.requests, gateway.upstream.calls]).toEqual([[], []]);
});

test('a code needs S256 and its verifier, client and redirect URI, and its reuse ends the grant', async () => {
  const gateway = await startServer();
  const [client, other] = [await registered(gateway), await registered(gateway)];
  for (const weak of [
    { code_challenge: undefined, code_challenge_method: undefined },
    { code_challenge_method: 'plain' },
  ])
    expect(answerOn(await client.consent('bob', weak)).error).toBe('invalid_request');
  const code = await client.code('bob');
  for (const fields of [
    { code_verifier: 'x'.repeat(43) },
    { client_id: other.id },
    { redirect_uri: `${REDIRECT}2` },
  ])
    expect(await client.redeem(code, fields)).toMatchObject(INVALID_GRANT);
  const tokens = await client.redeem(code);
  expect(await other.refresh(tokens)).toMatchObject(INVALID_GRANT);
  await other.revoke(tokens.refresh_token);
  expect(await statusWith(gateway, tokens)).toBe(200);
  expect(await client.redeem(code)).toMatchObject(INVALID_GRANT);
  expect(await statusWith(gateway, tokens)).toBe(401);
});

test.each([
  [REDIRECT, { response_type: 'other' }, 'unsupported_response_type'],
  [REDIRECT, { prompt: 'none' }, 'login_required'],
  ['cursor://notes/callback', { code_challenge_method: 'plain' }, 'invalid_request'],
])('nobody is sent on to %s before a login, by a request with %o', async (uri, parameters, error) => {
  const gateway = await startServer();
  const client = await registered(gateway, { redirect_uris: [uri] });
  const response = await fetch(client.url({ redirect_uri: uri, ...parameters }), { redirect: 'manual' });
  expect([response.status, response.headers.get('location')]).toEqual([400, null]);
  const html = await response.text();
  expect(html).toContain(`(${error})`);
  expect(html).toContain(`<a href="${uri}?error=${error}&`);
  expect(html).toMatch(/state=the\+state&#38;iss=http/);
});

test('consent is asked at each sign-in, and Deny tells the client so', async () => {
  const gateway = await startServer();
  const [client, browser] = [await registered(gateway), gateway.browser()];
  await client.signIn('bob', {}, browser);
  expect(answerOn(await client.consent('bob', { prompt: 'none' }, browser)).error).toBe('login_required');
  const page = await client.consent('bob', {}, browser);
  const answer = Object.fromEntries((await page.press('Deny')).url.searchParams);
  expect(answer).toMatchObject({ error: 'access_denied', state: 'the state', iss: gateway.url });
  expect((await page.press('Allow')).status).toBe(400);
  expect(gateway.records('sign-in').filter(({ action }) => action === 'grant.created')).toHaveLength(1);
});

test('a consent cannot be shown, given or collected in another browser, even by the same person', async () => {
  const gateway = await startServer();
  const [client, own, other] = [await registered(gateway), gateway.browser(), gateway.browser()];
  const page = await client.consent('bob', {}, own);
  expect((await other.open(page.url)).status).toBe(400);
  const elsewhere = await client.consent('bob', {}, other);
  expect((await other.open(page.url)).status).toBe(400);
  const body = new URLSearchParams(elsewhere.formWith('Allow').fields);
  expect((await other.open(page.url, { body })).status).toBe(400);

  const { url } = await page.press('Allow', {}, { stopAt: () => true });
  expect((await other.open(url)).status).toBe(400);
  expect((await own.open(url)).url.searchParams.has('code')).toBe(true);
  expect((await own.open(url)).status).toBe(400);
});

test("Cursor's registration signs in through each of its redirect URIs", async () => {
  const gateway = await startServer();
  const uris = [
    'cursor://anysphere.cursor-mcp/oauth/callback',
    'https://www.cursor.com/agents/mcp/oauth/callback',
    'http://localhost:8787/callback',
  ];
  const metadata = { redirect_uris: uris, application_type: 'web', scope: 'unknown', logo_uri: null };
  const client = await registered(gateway, metadata);
  for (const uri of uris)
    expect(
      await statusWith(gateway, await client.signIn('bob', { redirect_uri: uri, scope: 'unknown' })),
    ).toBe(200);
});

test('a client that registers for a secret must show it', async () => {
  const gateway = await startServer();
  const { client_id, client_secret } = await register(gateway, {
    token_endpoint_auth_method: 'client_secret_post',
  });
  const client = oauthClient(gateway, client_id);
  const code = await client.code('bob');
  expect(await client.redeem(code, { client_secret: 'a guess' })).toMatchObject({ error: 'invalid_client' });
  expect((await client.redeem(code, { client_secret })).status).toBe(200);
});

test('a code goes only where redirects allows', async () => {
  const redirects = ['https://app.acme.test/back/*', 'http://localhost:*/any', 'http://127.0.0.1:1/callback'];
  const [usual, listing] = [await startServer(), await startServer({ authorizationServer: { redirects } })];
  const errorAt = async (gateway, uri) => (await register(gateway, { redirect_uris: [uri] })).error;
  for (const uri of [
    'javascript:alert(1)',
    'data:,',
    'file:///x',
    'https://other.test/',
    'http://localhost.other.test/',
    'http://localhost@other.test/',
    'https://chatgpt.com/connector/oauth/..',
  ])
    expect([uri, await errorAt(usual, uri)]).toEqual([uri, 'invalid_redirect_uri']);
  for (const uri of [
    'https://app.acme.test/back/a/b',
    'https://app.acme.test/back/%2e%2e',
    'http://localhost:2/other',
    'https://claude.ai/api/mcp/auth_callback',
  ])
    expect([uri, await errorAt(listing, uri)]).toEqual([uri, 'invalid_redirect_uri']);
  for (const uri of ['https://app.acme.test/back/x1', 'http://localhost:2/any'])
    expect(await errorAt(listing, uri)).toBeUndefined();

  const client = await registered(listing, { redirect_uris: [REDIRECT, 'https://other.test/'] });
  for (const uri of ['http://127.0.0.1:2/callback', 'https://other.test/'])
    expect(await client.consent('bob', { redirect_uri: uri })).toMatchObject({
      status: 400,
      text: expect.stringContaining('redirect_uri'),
    });
  for (const entry of [
    'javascript:alert(1)',
    'https://*.acme.test/',
    'https://acme.test:*/',
    'http://acme.test/',
    'https://*',
  ])
    await expect(usual.reload({ authorizationServer: { redirects: [entry] } })).rejects.toThrow('redirects');
});

test('a config is refused if nobody could sign in under it', async () => {
  await expect(startServer({ cases: { scopes: ['openid'] } })).rejects.toThrow('never have the scope openid');
  await expect(startGateway({ authorizationServer: true })).rejects.toThrow('nowhere to log in');
});
