import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as v2 from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { decodeJwt } from 'jose';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { createGatehouse } from '../../src/app.ts';
import { diagnose } from '../../src/cli/doctor/diagnose.ts';
import { NO_LOG } from '../../src/cli/terminal.ts';
import { loadConfig } from '../../src/config/load.ts';
import { createUpstream } from '../conformance/upstream.js';
import { callerOf } from '../support/caller.js';
import { runCli } from '../support/cli.js';
import { CLIENT_2_SESSIONS, CLIENT_2_STATELESS, SDK_1 } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { CALLBACK, startOidc } from '../support/oidc.js';
import { atEnd, freePort, listen, scratchFolder } from '../support/servers.js';

const READ = { name: 'test_simple_text', arguments: {} };
const WRITE = { name: 'test_image_content', arguments: {} };

async function start(format, settings) {
  // A client registers for the baseline alone, which must not bar it from stepping up.
  const oidc = await startOidc({ format, ttl: 60, clientScopes: ['mcp'] });
  const port = await freePort();
  const time = { ahead: 0 };
  const tools = { [READ.name]: 'cases:read', [WRITE.name]: { permission: 'cases:write', scopes: ['write'] } };
  const gateway = await startGateway(
    {
      publicUrl: `http://127.0.0.1:${port}`,
      listen: { port },
      issuers: [
        { issuer: oidc.url, ...(format === 'opaque' && { introspection: oidc.introspection }), ...settings },
      ],
      cases: { scopes: ['mcp'], tools },
    },
    { upstream: { url: `${await listen(createUpstream())}/mcp` }, clock: () => Date.now() + time.ahead },
  );
  /** To the gateway, the tokens so far have expired. Those from now on last. */
  function expireTokens() {
    time.ahead = 120_000;
    oidc.ttl = 3600;
  }
  return { ...gateway, oidc, resource: `${gateway.url}/mcp`, expireTokens };
}

/** An application that knows only a URL, and the person at its browser. */
function newUser(kind, { oidc, resource }) {
  const kept = {};
  const authProvider = {
    redirectUrl: CALLBACK,
    clientMetadata: {
      redirect_uris: [CALLBACK],
      token_endpoint_auth_method: 'none',
      grant_types: ['authorization_code', 'refresh_token'],
    },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (state) => void (kept.discovery = state),
    redirectToAuthorization: (url) => void (kept.page = url),
  };
  const user = {
    kept,
    connect() {
      const info = { name: 'test', version: '1' };
      const versionNegotiation = { mode: kind === CLIENT_2_STATELESS ? { pin: '2026-07-28' } : 'legacy' };
      const client = kind === SDK_1 ? new Client(info) : new v2.Client(info, { versionNegotiation });
      const Transport = kind === SDK_1 ? StreamableHTTPClientTransport : v2.StreamableHTTPClientTransport;
      Object.assign(user, { client, transport: new Transport(new URL(resource), { authProvider }) });
      atEnd(() => client.close());
      return client.connect(user.transport);
    },
    async signIn() {
      const { searchParams } = await oidc.signIn(kept.page, 'alice');
      expect(searchParams.get('error_description')).toBeNull();
      await user.transport.finishAuth(kind === SDK_1 ? searchParams.get('code') : searchParams);
    },
  };
  return user;
}

async function signedIn(kind, gateway) {
  const user = newUser(kind, gateway);
  await expect(user.connect()).rejects.toThrow(/unauthorized/i);
  expect(Object.fromEntries(user.kept.page.searchParams)).toMatchObject({
    client_id: user.kept.client.client_id,
    code_challenge_method: 'S256',
    resource: gateway.resource,
  });
  await user.signIn();
  await user.connect();
  expect((await user.client.listTools()).tools.map(({ name }) => name)).toEqual([READ.name, WRITE.name]);
  expect((await user.client.callTool(READ)).content[0].type).toBe('text');
  return user;
}

describe.each(['jwt', 'opaque'])('with %s tokens from a real authorization server', (format) => {
  test.each([CLIENT_2_SESSIONS, CLIENT_2_STATELESS])(
    '%s registers, signs in, calls, steps up and refreshes in one session',
    async (kind) => {
      const gateway = await start(format);
      const user = await signedIn(kind, gateway);
      const { client, transport, kept } = user;
      const session = transport.sessionId;
      expect(session === undefined).toBe(kind === CLIENT_2_STATELESS);
      expect(kept.tokens.access_token.includes('.')).toBe(format === 'jwt');

      await expect(client.callTool(WRITE)).rejects.toThrow(/unauthorized/i);
      expect(kept.page.searchParams.get('scope').split(' ')).toEqual(
        expect.arrayContaining(['mcp', 'write']),
      );
      await user.signIn();
      expect((await client.callTool(WRITE)).content[0].type).toBe('image');

      gateway.expireTokens();
      expect((await client.callTool(WRITE)).content[0].type).toBe('image');
      expect(gateway.oidc.grants.slice(0, 3)).toEqual([
        'authorization_code',
        'authorization_code',
        'refresh_token',
      ]);
      expect(transport.sessionId).toBe(session);
      const attempts = gateway.records('attempt');
      const caller = { email: 'alice@acme.test', client: kept.client.client_id, run: attempts[0].run };
      expect(attempts).toMatchObject([caller, caller, caller]);
    },
  );

  test('sdk 1.x signs in and refreshes, but does not step up while it holds a refresh token', async () => {
    const gateway = await start(format);
    const { client } = await signedIn(SDK_1, gateway);
    gateway.expireTokens();
    expect((await client.callTool(READ)).content[0].type).toBe('text');
    await expect(client.callTool(WRITE)).rejects.toThrow(/403/);
    expect(new Set(gateway.oidc.grants.slice(1))).toEqual(new Set(['refresh_token']));
    expect(gateway.records('attempt')).toHaveLength(2);
  });

  test('a machine calls with client credentials', async () => {
    const gateway = await start(format, { claims: { sub: ['sub', 'client_id'] } });
    const { access_token } = await gateway.oidc.machineTokens({ resource: gateway.resource, scope: 'mcp' });
    await callerOf(gateway.resource, access_token).call(READ.name);
    expect(gateway.records('denied')).toMatchObject([
      { sub: 'robot', client: 'robot', reason: 'policy_denied' },
    ]);
  });
});

test('the config that init writes signs in at oidc-provider, and doctor says why one with no scope cannot', async () => {
  const [oidc, upstream, port] = [await startOidc(), await listen(createUpstream()), await freePort()];
  const [cwd, publicUrl] = [scratchFolder(), `http://127.0.0.1:${port}`];
  const flags = ['--upstream', `${upstream}/mcp`, '--issuer', oidc.url, '--public-url', publicUrl];
  expect(await runCli(['init', ...flags, '--email', 'alice@acme.test'], { cwd })).toMatchObject({ code: 0 });
  const written = parse(readFileSync(join(cwd, 'gatehouse.yaml'), 'utf8'));
  const config = {
    ...written,

    ops: { port: 0 },
    dataDir: join(cwd, 'data'),
  };
  const gatehouse = await createGatehouse(config, { log: NO_LOG });
  atEnd(() => gatehouse.close());
  await gatehouse.listen();
  const scopeFindings = async (given) =>
    (await diagnose(loadConfig(given))).sections[0].findings.filter(({ check }) => check === 'scopes');

  const user = newUser(CLIENT_2_SESSIONS, { oidc, resource: `${publicUrl}/mcp` });
  await expect(user.connect()).rejects.toThrow(/unauthorized/i);
  await user.signIn();
  await user.connect();
  expect((await user.client.callTool(READ)).content[0].type).toBe('text');
  expect(await scopeFindings(config)).toEqual([]);

  const smallest = { ...config, issuers: [{ issuer: oidc.url }] };
  await gatehouse.reload(smallest);
  const refused = newUser(CLIENT_2_SESSIONS, { oidc, resource: `${publicUrl}/mcp` });
  await expect(refused.connect()).rejects.toThrow(/unauthorized/i);
  expect((await oidc.signIn(refused.kept.page, 'alice')).searchParams.get('error')).toBe('access_denied');
  expect(await scopeFindings(smallest)).toMatchObject([
    { status: 'warn', fix: expect.stringContaining('signInScopes: [openid]') },
  ]);
});

test("a real ID token and refresh token are refused, even where the client's id is the audience", async () => {
  const oidc = await startOidc({ format: 'opaque' });
  const gateway = await startGateway({
    issuers: [
      { issuer: oidc.url, introspection: oidc.introspection, claims: { audience: ['aud', 'client_id'] } },
    ],
    rules: [{ match: { sub: 'alice' }, role: 'admin' }],
    cases: { audiences: ['agent'] },
  });
  const tokens = await oidc.tokensFor('alice');
  const call = (token) => callerOf(`${gateway.url}/mcp`, token).call('list_cases');
  for (const token of [tokens.id_token, tokens.refresh_token])
    expect((await call(token)).json.error.message).toContain('it is not an access token');
  expect(gateway.upstream.received).toEqual([]);
  expect((await call(tokens.access_token)).status).toBe(200);
});

test.each([
  ['a name', 'agent', {}],
  ['a URL', 'https://agent.test/client.json', { claims: { audience: ['aud', 'client_id'] } }],
])(
  'a bare ID token for a client whose id is %s passes only with acceptIdTokens',
  async (_, client, settings) => {
    const metadata = { client_id: client, token_endpoint_auth_method: 'none', redirect_uris: [CALLBACK] };
    const oidc = await startOidc({ clients: [metadata] });
    const configWith = (more) => ({
      issuers: [{ issuer: oidc.url, ...settings, ...more }],
      rules: [{ match: { sub: 'alice' }, role: 'admin' }],
      cases: { audiences: [client] },
    });
    const gateway = await startGateway(configWith({ requiredClaims: { sub: 'alice' } }));
    const { id_token } = await oidc.tokensFor('alice', { client });
    expect(Object.keys(decodeJwt(id_token)).sort()).toEqual(['aud', 'exp', 'iat', 'iss', 'sub']);
    const call = () => callerOf(`${gateway.url}/mcp`, id_token).call('list_cases');
    expect((await call()).json.error.message).toContain('it is not an access token');
    expect(gateway.upstream.received).toEqual([]);
    await gateway.reload(configWith({ acceptIdTokens: true }));
    expect((await call()).status).toBe(200);
  },
);
