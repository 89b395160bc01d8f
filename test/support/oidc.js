import { createHash, randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { exportJWK } from 'jose';
import Provider from 'oidc-provider';
import { PEOPLE } from './gateway.js';
import { makeKey } from './issuer.js';
import { listen } from './servers.js';

/** Nothing listens here: `signIn` stops at the first redirect that leaves the provider. */
export const CALLBACK = 'http://127.0.0.1/callback';

const publicClient = {
  token_endpoint_auth_method: 'none',
  grant_types: ['authorization_code', 'refresh_token'],
  redirect_uris: [CALLBACK],
};
const machine = { grant_types: ['client_credentials'], response_types: [], redirect_uris: [] };

/** A public client, a machine, and the gateway's own client for introspection. */
const CLIENTS = [
  { ...publicClient, client_id: 'agent' },
  { ...machine, client_id: 'robot', client_secret: 'robot-secret' },
  { ...machine, client_id: 'gatehouse', client_secret: 'gatehouse: s3cret+/%' },
];

const loginPage = (notice = '') => `<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Sign in</title><link rel="icon" href="data:,">
<form method="post"><h1>Sign in</h1><p>${notice}</p>
<label>Account <input name="login" autofocus></label> <button>Sign in</button></form></html>`;

/**
 * A real authorization server on loopback, until the test ends. Any `resource` becomes the audience.
 *
 * - `clients`: metadata of further static clients. One with the id of a built-in client replaces it.
 * - `accounts`: claims by login name, which is also `sub`. They go into access tokens and ID tokens.
 * - `scopes`: what every resource offers. `format`: `jwt` or `opaque`. `ttl`: of access tokens, in seconds.
 * - `clientScopes`: those that a client may register, and then has only if it did. By default, all.
 * - `defaultResource`: the audience where a request names none. `registration`: false turns RFC 7591 off.
 * - `rotates`: true rotates every client's refresh tokens, and revokes on reuse.
 * - `resources`: false rejects every `resource`, and offers userinfo in its place.
 *
 * A test may change `accounts`, `format`, `ttl` and `down` on the result as it goes. In a browser, fill the
 * field "Account" and press the button "Sign in". Consent is never asked for.
 */
export async function startOidc({ clients = [], defaultResource, registration = true, ...settings } = {}) {
  const server = createServer();
  const oidc = {
    accounts: { ...PEOPLE },
    scopes: ['mcp', 'write'],
    format: 'jwt',
    ttl: 600,
    ...settings,
    url: await listen(server),
    down: false,
    /** The path of each request, and the type of each grant that succeeded. */
    requests: [],
    grants: [],
    introspection: { clientId: 'gatehouse', clientSecret: CLIENTS[2].client_secret },
    signIn: (url, login) => signIn(oidc, url, login),
    tokensFor: (login, request) => tokensFor(oidc, login, request),
    machineTokens: (request) =>
      oidc.post('/token', { grant_type: 'client_credentials', ...request }, 'robot:robot-secret'),
    async post(path, form, basic) {
      const headers = basic ? { authorization: `Basic ${btoa(basic)}` } : {};
      const response = await fetch(oidc.url + path, { method: 'POST', headers, body: queryOf(form) });
      const answer = await response.text();
      if (!response.ok) throw new Error(`${path} answered ${response.status}: ${answer}`);
      return answer && JSON.parse(answer);
    },
  };
  const byId = new Map([...CLIENTS, ...clients].map((client) => [client.client_id, client]));
  const configuration = await configure(oidc, { defaultResource, registration });
  oidc.provider = new Provider(oidc.url, { ...configuration, clients: [...byId.values()] });
  oidc.provider.on('grant.success', (context) => oidc.grants.push(context.oidc.params.grant_type));

  const serve = oidc.provider.callback();
  server.on('request', (request, response) => {
    oidc.requests.push(request.url.split('?')[0]);
    if (oidc.resources === false && /[?&]resource=/.test(request.url)) return response.writeHead(400).end();
    if (oidc.down) return response.writeHead(503).end();
    if (!request.url.startsWith('/interaction/')) return serve(request, response);
    interact(oidc, request, response).catch((error) => response.writeHead(400).end(String(error)));
  });
  return oidc;
}

async function configure(oidc, { defaultResource, registration }) {
  const { privateKey, kid } = await makeKey('RS256');
  const claimsOf = (login) => {
    const { sub: _sub, client_id: _client, ...claims } = oidc.accounts[login] ?? {};
    return claims;
  };
  return {
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid, use: 'sig' }] },
    cookies: { keys: [randomUUID()] },
    scopes: ['openid', 'offline_access', ...(oidc.clientScopes ?? oidc.scopes)],
    claims: { openid: ['sub'], email: ['email', 'email_verified', 'hd'], profile: ['name'] },
    conformIdTokenClaims: false,
    findAccount: (_, sub) =>
      oidc.accounts[sub] && { accountId: sub, claims: () => ({ ...claimsOf(sub), sub }) },
    extraTokenClaims: (_, token) => claimsOf(token.accountId),
    issueRefreshToken: (_, client) => client.grantTypeAllowed('refresh_token'),
    rotateRefreshToken: oidc.rotates ?? ((context) => context.oidc.client.clientAuthMethod === 'none'),
    expiresWithSession: () => false,
    clientBasedCORS: () => true,
    // The provider's own pages load a font from the web.
    renderError: (context, out) => Object.assign(context, { type: 'text', body: JSON.stringify(out) }),
    ttl: {
      AccessToken: () => oidc.ttl,
      ClientCredentials: () => oidc.ttl,
      ...Object.fromEntries(
        ['Grant', 'IdToken', 'Interaction', 'RefreshToken', 'Session'].map((kind) => [kind, 3600]),
      ),
    },
    features: {
      devInteractions: { enabled: false },
      rpInitiatedLogout: { enabled: false },
      registration: { enabled: registration },
      clientCredentials: { enabled: true },
      revocation: { enabled: true },
      introspection: { enabled: true, allowedPolicy: (_, client) => client.clientAuthMethod !== 'none' },
      resourceIndicators: {
        enabled: oidc.resources ?? true,
        defaultResource: () => defaultResource,
        useGrantedResource: () => true,
        getResourceServerInfo: (_, audience) => ({
          audience,
          scope: oidc.scopes.join(' '),
          accessTokenFormat: oidc.format,
        }),
      },
    },
  };
}

async function interact({ provider, accounts }, request, response) {
  const { prompt, params, session, grantId } = await provider.interactionDetails(request, response);
  if (prompt.name === 'login') {
    const accountId = new URLSearchParams(await text(request)).get('login');
    if (Object.hasOwn(accounts, accountId))
      return provider.interactionFinished(request, response, { login: { accountId } });
    const page = loginPage(accountId === null ? '' : 'There is no such account.');
    return response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page);
  }
  const { missingOIDCScope = [], missingOIDCClaims = [], missingResourceScopes = {} } = prompt.details;
  const grant = grantId
    ? await provider.Grant.find(grantId)
    : new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
  grant.addOIDCScope(missingOIDCScope.join(' '));
  grant.addOIDCClaims(missingOIDCClaims);
  for (const [resource, scopes] of Object.entries(missingResourceScopes))
    grant.addResourceScope(resource, scopes.join(' '));
  return provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
}

/** Does what a person with a new browser would, from an authorization URL. It gives the callback's URL. */
async function signIn(oidc, start, login) {
  const cookies = new Map();
  let [url, body] = [new URL(start), undefined];
  for (let steps = 0; url.origin === oidc.url; steps++) {
    const headers = { cookie: [...cookies.values()].join('; ') };
    const response = await fetch(url, { method: body ? 'POST' : 'GET', body, headers, redirect: 'manual' });
    for (const line of response.headers.getSetCookie()) cookies.set(line.split('=')[0], line.split(';')[0]);
    const [page, next] = [await response.text(), response.headers.get('location')];
    if (steps > 10 || (!next && (body || !response.ok))) throw new Error(`the sign-in stopped at: ${page}`);
    [url, body] = next ? [new URL(next, url), undefined] : [url, queryOf({ login })];
  }
  return url;
}

/** The token endpoint's answer to a whole PKCE sign-in. A confidential client also needs `secret`. */
async function tokensFor(oidc, login, request = {}) {
  const { client = 'agent', secret, redirectUri = CALLBACK, resource, scope = 'openid mcp' } = request;
  const verifier = randomUUID() + randomUUID();
  const common = { client_id: client, redirect_uri: redirectUri, resource };
  const query = queryOf({
    ...common,
    response_type: 'code',
    scope,
    code_challenge: createHash('sha256').update(verifier).digest('base64url'),
    code_challenge_method: 'S256',
  });
  const { searchParams } = await signIn(oidc, `${oidc.url}/auth?${query}`, login);
  if (!searchParams.has('code')) throw new Error(`the sign-in was refused: ${searchParams}`);
  const form = { grant_type: 'authorization_code', code: searchParams.get('code'), code_verifier: verifier };
  return oidc.post('/token', { ...common, ...form }, secret && `${client}:${secret}`);
}

const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));
