import { randomBytes, randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { startOidc } from '../support/oidc.js';
import { listen } from '../support/servers.js';
import { callTool, startLinking, whoami } from './world.js';

const EXPIRY = 601_000;

async function linked(changes, options) {
  const gateway = await startLinking(changes, options);
  await gateway.link('alice');
  return { gateway, hosted: gateway.hosted, alice: await gateway.person('alice') };
}

test('a provider that is down gives 503 and unlinks nobody, and only invalid_grant does', async () => {
  const { gateway, hosted, alice } = await linked();
  hosted.provider.down = true;
  gateway.clock.advance(EXPIRY);
  expect((await callTool(alice)).status).toBe(503);
  expect(hosted.calls).toEqual([]);
  hosted.provider.down = false;
  gateway.clock.advance(2000);
  expect(await whoami(alice)).toBe('a-cat');
  delete hosted.provider.accounts['a-cat'];
  gateway.clock.advance(EXPIRY);
  expect(reasonOf(await callTool(alice))).toBe('link_required');
  expect(gateway.records('link').at(-1)).toMatchObject({ action: 'link.removed', reason: 'invalid_grant' });
});

test('a 401 leads to one refresh and then to link_required, and no call is sent twice', async () => {
  const { gateway, hosted, alice } = await linked();
  hosted.refuses = true;
  expect((await callTool(alice)).json.error.message).toContain('repeat the call');
  expect(reasonOf(await callTool(alice))).toBe('link_required');
  expect(reasonOf(await callTool(alice))).toBe('link_required');
  expect([hosted.calls.length, hosted.refreshes()]).toEqual([2, 1]);
  hosted.refuses = false;
  gateway.clock.advance(61_000);
  expect(await whoami(alice)).toBe('a-cat');
});

test('a missing scope is asked for at the next link, and other tools work meanwhile', async () => {
  const { gateway, alice } = await linked();
  expect(reasonOf(await callTool(alice, 'publish'))).toBe('link_required');
  expect(await whoami(alice)).toBe('a-cat');
  await gateway.link('alice');
  expect(await whoami(alice, 'publish')).toBe('a-cat');
});

test("an app of the operator's own links, and its scopes are a ceiling", async () => {
  const link = { clientId: 'own', clientSecret: 'own-secret', scopes: ['mcp'] };
  const own = {
    client_id: 'own',
    client_secret: 'own-secret',
    grant_types: ['authorization_code', 'refresh_token'],
  };
  const provider = (url) => ({
    registration: false,
    clients: [{ ...own, redirect_uris: [`${url}/connect/link/hub/callback`] }],
  });
  const { gateway, alice } = await linked({ link }, { provider });
  gateway.clock.advance(EXPIRY);
  expect(await whoami(alice)).toBe('a-cat');
  expect(reasonOf(await callTool(alice, 'publish'))).toBe('no_upstream_credential');
});

test('links survive a rotation of the secret, and never go to another URL', async () => {
  const [old, next] = [randomUUID(), randomUUID()];
  const { gateway, hosted, alice } = await linked({ secret: old });
  await gateway.close();
  await (await gateway.start({ secret: [next, old] })).close();
  const rotated = await gateway.start({ secret: next });
  gateway.clock.advance(EXPIRY);
  expect(await whoami(alice)).toBe('a-cat');
  await rotated.close();
  await gateway.start({ secret: next, hub: { url: `${hosted.url}/other` } });
  expect(reasonOf(await callTool(alice))).toBe('link_required');
  expect(hosted.calls).toHaveLength(1);
});

test.each(['http://127.0.0.1', 'https://127.0.0.1', 'https://localhost'])(
  'metadata that leads to %s is refused, and nothing connects there',
  async (origin) => {
    const gateway = await startLinking({ link: { issuer: undefined } }, { pinned: false });
    let connections = 0;
    const { port } = new URL(await listen(createServer().on('connection', () => connections++)));
    gateway.hosted.metadata.authorization_servers = [`${origin}:${port}`];
    expect((await gateway.link('alice')).text).toMatch(/is not at a public address|is not https/);
    expect(connections).toBe(0);
  },
);

test('metadata that names another issuer than it did at linking, or another resource, is refused', async () => {
  const { gateway, hosted, alice } = await linked();
  const other = await startOidc();
  hosted.metadata.authorization_servers = [other.url];
  gateway.clock.advance(EXPIRY);
  expect(reasonOf(await callTool(alice))).toBe('upstream_token_unavailable');
  expect((await gateway.link('bob')).status).toBe(502);
  expect([other.requests, hosted.calls]).toEqual([[], []]);

  Object.assign(hosted.metadata, {
    authorization_servers: [hosted.provider.url],
    resource: `${other.url}/mcp`,
  });
  expect((await gateway.link('bob')).text).toContain('another resource');
  await gateway.close();
  hosted.metadata.resource = hosted.url;
  hosted.metadata.authorization_servers = [other.url];
  await gateway.start({ hub: { auth: { link: { issuer: other.url } } } });
  expect(reasonOf(await callTool(alice))).toBe('link_required');
  expect(other.requests).not.toContain('/token');
});

test('without a configured issuer, the first one that a server names stays the only one', async () => {
  const gateway = await startLinking({ link: { issuer: undefined } }, { pinned: false });
  const { hosted } = gateway;
  const { origin } = new URL(hosted.url);
  const name = (issuer) => {
    const endpoints = { authorization_endpoint: `${origin}/auth`, token_endpoint: `${origin}/token` };
    const offers = { response_types_supported: ['code'], code_challenge_methods_supported: ['S256'] };
    hosted.ownMetadata = { issuer, ...endpoints, ...offers };
    hosted.metadata.authorization_servers = [issuer];
  };
  name(`${origin}/first`);
  expect((await gateway.link('alice')).text).toContain('auth.link.clientId');
  name(`${origin}/second`);
  expect((await gateway.link('alice')).text).toContain('another issuer');
});

test("an app's secret is refused without the issuer that it belongs to, which the server could otherwise choose", async () => {
  const link = { clientId: 'own', clientSecret: 'own-secret', issuer: undefined };
  await expect(startLinking({ link }, { pinned: false })).rejects.toThrow('clientSecret needs issuer');
});

test("a provider cannot fill a person's browser with cookies", async () => {
  const gateway = await startLinking({}, { pinned: false });
  const browser = gateway.browser();
  gateway.hosted.provider.provider.use(async (context, next) => {
    await next();
    if (context.path === '/reg') context.body.client_id = randomBytes(6000).toString('base64url');
  });
  const page = await browser.openAs('alice', gateway.address);
  const answer = await page.press('Link', {}, { stopAt: () => true });
  expect([...browser.jar.keys()].filter((name) => name.includes('gatehouse-link'))).toEqual([]);
  expect(answer.status).toBe(502);
});
