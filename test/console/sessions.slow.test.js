import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { request } from 'undici';
import { describe, expect, test, vi } from 'vitest';
import { stoppedClock } from '../bounds/world.js';
import { ADMIN, CONSOLE_CLIENT, STAFF, startWithAdmin } from '../support/admin.js';
import { PUBLIC_URL } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { atEnd, listen } from '../support/servers.js';
import { startTokenEndpoint } from '../upstream/fixtures.js';
import { startWithProvider } from './provider.js';

/** Keeps cookies as a browser does, and sends the console's headers unless told otherwise. */
function visitorOf({ url, config }, jar = new Map()) {
  const send = async (method, path, extra) => {
    const cookie = [...jar].map((pair) => pair.join('=')).join('; ');
    const headers = { cookie, origin: config.publicUrl, 'gatehouse-console': '1', ...extra };
    const response = await request(`${url}/admin${path}`, { method, headers });
    const cookies = [response.headers['set-cookie'] ?? []].flat();
    for (const [, name, value] of cookies.map((line) => /^(.*?)=(.*?);/.exec(line))) {
      if (value) jar.set(name, value);
      else jar.delete(name);
    }
    const text = await response.body.text();
    return {
      status: response.statusCode,
      location: response.headers.location,
      cookies,
      json: text && JSON.parse(text),
    };
  };
  return {
    jar,
    send,
    paste: ({ token }, query = '') => send('POST', `/session${query}`, { authorization: `Bearer ${token}` }),
    who: async () => (await send('GET', '/api/me')).json.principal?.sub,
    failure: async () => (await send('GET', '/session')).json.failure,
  };
}

async function signIn(gateway, { to = '/runs', change = () => {} } = {}) {
  const visitor = visitorOf(gateway);
  const asked = new URL((await visitor.send('GET', `/sign-in?to=${encodeURIComponent(to)}`)).location);
  change(asked.searchParams);
  const { search } = await gateway.oidc.signIn(asked, 'lena');
  const { location } = await visitor.send('GET', `/callback${search}`);
  return { ...visitor, asked: Object.fromEntries(asked.searchParams), location };
}

describe('a session', () => {
  test('lives in cookies that scripts cannot read and any replica can', async () => {
    const secret = randomBytes(32).toString('hex');
    const gateway = await startWithAdmin({ secret });
    const visitor = visitorOf(gateway);
    const { cookies } = await visitor.paste(gateway.admin.lena);
    expect(cookies).toEqual([
      expect.stringMatching(/^__Host-.*; Path=\/; HttpOnly; Secure; SameSite=Strict$/),
    ]);
    expect(cookies[0]).not.toContain(gateway.admin.lena.token.slice(0, 20));

    const { issuer } = gateway;
    expect(await visitorOf(await startWithAdmin({ secret }, { issuer }), visitor.jar).who()).toBe('lena');
    expect(await visitorOf(await startWithAdmin({}, { issuer }), visitor.jar).who()).toBeUndefined();
    await visitor.send('DELETE', '/session');
    expect(visitor.jar.size).toBe(0);
  });

  test('holds a large token in several cookies, and leaves none behind', async () => {
    const gateway = await startWithAdmin();
    const withGroups = (length) =>
      gateway.admin.as({ ...STAFF.lena, groups: Array.from({ length }, () => crypto.randomUUID()) });
    const visitor = visitorOf(gateway);
    const { cookies } = await visitor.paste(await withGroups(200));
    expect(cookies.length).toBeGreaterThan(2);
    expect(Math.max(...cookies.map(({ length }) => length))).toBeLessThan(4096);
    expect(await visitor.who()).toBe('lena');
    await visitor.paste(gateway.admin.vera, '?replace=true');
    expect([visitor.jar.size, await visitor.who()]).toEqual([1, 'vera']);
    expect((await visitorOf(gateway).paste(await withGroups(900))).status).toBe(413);
  });

  test("is not begun by an agent's token, nor replaced unasked", async () => {
    const gateway = await startWithAdmin();
    const visitor = visitorOf(gateway);
    expect((await visitor.paste(gateway.root)).status).toBe(401);
    await visitor.paste(gateway.admin.lena);
    expect((await visitor.paste(gateway.admin.otto)).json.error).toBe('already_signed_in');
    expect(await visitor.who()).toBe('lena');
  });

  test('lasts while the issuer vouches for an opaque token without exp', async () => {
    const time = stoppedClock();
    const gateway = await startWithAdmin(
      ({ issuer }) => ({ issuers: [{ issuer: issuer.url, introspection: issuer.introspection }] }),
      time,
    );
    const claims = { ...STAFF.lena, aud: `${PUBLIC_URL}/admin`, client_id: CONSOLE_CLIENT, exp: undefined };
    const visitor = visitorOf(gateway);
    await visitor.paste({ token: gateway.issuer.opaque(claims) });
    time.now += 3_600_000;
    expect(await visitor.who()).toBe('lena');
    time.now += 11 * 3_600_000;
    expect(await visitor.who()).toBeUndefined();
  });

  test('whose token has expired lets nobody in, and gives way to a link', async () => {
    const time = stoppedClock();
    const gateway = await startWithAdmin({}, time);
    const visitor = visitorOf(gateway);
    await visitor.paste(await gateway.admin.as({ ...STAFF.lena, exp: time.now / 1000 + 90 }));
    time.now += 120_000;
    expect(await visitor.who()).toBeUndefined();
    await visitor.paste(gateway.admin.otto);
    expect(await visitor.who()).toBe('otto');
  });

  test('cannot be used or ended from another site', async () => {
    const gateway = await startWithAdmin();
    await gateway.admin.otto.control('halt', { paused: true });
    const visitor = visitorOf(gateway);
    await visitor.paste(gateway.admin.otto);
    const forged = [
      { origin: 'https://other.test' },
      { origin: 'null' },
      { origin: undefined },
      { 'gatehouse-console': undefined },
    ];
    for (const headers of forged) {
      expect((await visitor.send('DELETE', '/api/controls/halt', headers)).status).toBe(403);
      expect((await visitor.send('DELETE', '/session', headers)).status).toBe(403);
    }
    expect((await visitor.send('DELETE', '/api/controls/halt')).status).toBe(204);
  });
});

describe('OpenID Connect', () => {
  test.each([{}, { clientSecret: 's3cret +/' }, { clientSecret: 's3cret +/', clientAuth: 'basic' }])(
    'signs in with PKCE and comes back to the page, with %j',
    async (settings) => {
      const gateway = await startWithProvider({ signIn: settings });
      const visitor = await signIn(gateway);
      expect(visitor.asked).toMatchObject({
        code_challenge_method: 'S256',
        resource: `${gateway.url}/admin`,
      });
      expect([visitor.location, await visitor.who()]).toEqual([`${gateway.url}/admin#/runs`, 'lena']);
    },
  );

  test.each(['state', 'nonce', 'code_challenge'])('refuses an answer to another %s', async (name) => {
    const visitor = await signIn(await startWithProvider(), {
      change: (query) => query.set(name, 'x'.repeat(43)),
    });
    expect(await visitor.who()).toBeUndefined();
    expect(await visitor.failure()).toContain(name === 'state' ? 'another browser' : 'did not sign you in');
    expect(await visitor.failure()).toBeUndefined();
  });

  test('checks the access token as a pasted one, and redirects only to the console', async () => {
    const signInAs = { parameters: { resource: 'https://other.test', ui_locales: 'de' }, scopes: 'profile' };
    const gateway = await startWithProvider({ signIn: signInAs });
    const visitor = await signIn(gateway, { to: '//other.test/\r\nx' });
    expect(visitor.asked).toMatchObject({ scope: 'openid profile', ui_locales: 'de' });
    expect([visitor.location, await visitor.who()]).toEqual([`${gateway.url}/admin#/`, undefined]);
    expect(await visitor.failure()).toContain('audience');
  });

  test('renews an expired token, but not for ever', async () => {
    let ahead = 0;
    const gateway = await startWithProvider({}, { clock: () => Date.now() + ahead });
    const visitor = await signIn(gateway);
    [ahead, gateway.oidc.ttl] = [700_000, 100_000];
    expect(await visitor.who()).toBeUndefined();
    await visitor.send('POST', '/session/renewal');
    await visitor.send('POST', '/session/renewal');
    expect([await visitor.who(), gateway.oidc.grants]).toEqual([
      'lena',
      ['authorization_code', 'refresh_token'],
    ]);
    ahead = 12 * 3_600_000;
    expect((await visitor.send('POST', '/session/renewal')).status).toBe(401);
    expect(await visitor.who()).toBeUndefined();
  });

  test('asks the issuer once for each sign-in, and never for a foreign callback', async () => {
    const endpoint = await startTokenEndpoint(() => [400, { error: 'invalid_grant' }]);
    const issuer = await startIssuer();
    Object.assign(issuer.metadata, {
      token_endpoint: endpoint.client.tokenUrl,
      authorization_endpoint: `${issuer.url}/auth`,
    });
    const admin = { ...ADMIN.admin, signIn: { clientId: CONSOLE_CLIENT } };
    const gateway = await startWithAdmin({ admin }, { issuer });
    const fail = async (replays = 0) => {
      const visitor = visitorOf(gateway);
      const state = new URL((await visitor.send('GET', '/sign-in')).location).searchParams.get('state');
      const copies = Array.from({ length: replays }, () => visitorOf(gateway, new Map(visitor.jar)));
      await Promise.all(
        [visitor, ...copies].map(({ send }) => send('GET', `/callback?code=x&state=${state}`)),
      );
      return visitor.failure();
    };
    await fail(5);
    expect(endpoint.forms).toHaveLength(1);
    const visitor = visitorOf(gateway);
    await visitor.send('GET', '/callback?code=x&state=y');
    await visitor.send('GET', '/sign-in');
    await visitor.send('GET', '/callback?code=x&state=y');
    expect(endpoint.forms).toHaveLength(1);
  });

  test('signs someone in among many failed sign-ins from the same address', async () => {
    const gateway = await startWithProvider();
    const fail = async () => {
      const visitor = visitorOf(gateway);
      const state = new URL((await visitor.send('GET', '/sign-in')).location).searchParams.get('state');
      await visitor.send('GET', `/callback?code=x&state=${state}&iss=${gateway.oidc.url}`);
      return visitor.failure();
    };
    for (const failure of await Promise.all(Array.from({ length: 40 }, fail)))
      expect(failure).toContain('invalid_grant');
    expect(await (await signIn(gateway)).who()).toBe('lena');
  });

  test('renews from one refresh token only so often', async () => {
    let ahead = 0;
    const gateway = await startWithProvider({}, { clock: () => Date.now() + ahead });
    const { jar } = await signIn(gateway);
    ahead = 700_000;
    const statuses = [];
    for (let count = 0; count < 12; count++)
      statuses.push((await visitorOf(gateway, new Map(jar)).send('POST', '/session/renewal')).status);
    expect(statuses.indexOf(429)).toBe(10);
    expect(gateway.oidc.grants.length).toBeLessThanOrEqual(11);
  });

  test('keeps its issuer through a reload, which names the change', async () => {
    const admin = { ...ADMIN.admin, signIn: { clientId: CONSOLE_CLIENT } };
    const [gateway, other] = [await startWithAdmin({ admin }), await startIssuer()];
    expect(await gateway.reload({ admin })).toEqual({ needRestart: [] });
    expect(await gateway.reload({ admin, issuers: [{ issuer: other.url }] })).toEqual({
      needRestart: ['admin.signIn.issuer'],
    });
    expect((await visitorOf(gateway).send('GET', '/session')).json.issuer).toBe(gateway.issuer.url);
  });

  test('says so when the issuer is down, and recovers', async () => {
    let ahead = 0;
    const gateway = await startWithProvider({}, { clock: () => Date.now() + ahead });
    gateway.oidc.down = true;
    const visitor = visitorOf(gateway);
    await visitor.send('GET', '/sign-in');
    expect(await visitor.failure()).toContain(gateway.oidc.url);
    [ahead, gateway.oidc.down] = [3000, false];
    expect(await (await signIn(gateway)).who()).toBe('lena');
  });

  test('reaches the issuer through the proxy that the environment names', async () => {
    const asked = [];
    const proxy = createServer().on('connect', ({ url }, socket) => {
      asked.push(url);
      socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
    });
    vi.stubEnv('https_proxy', await listen(proxy)).stubEnv('no_proxy', '');
    atEnd(() => vi.unstubAllEnvs());
    const gateway = await startWithAdmin(({ issuer }) => ({
      issuers: [{ issuer: 'https://auth.acme.test', jwksUri: issuer.jwksUri }],
      admin: { ...ADMIN.admin, signIn: { clientId: CONSOLE_CLIENT } },
    }));
    await visitorOf(gateway).send('GET', '/sign-in');
    expect(asked).toEqual(['auth.acme.test:443']);
  });

  test('does not start with settings under which nobody could sign in', async () => {
    const start = (settings) =>
      startWithAdmin({ admin: { ...ADMIN.admin, signIn: { clientId: CONSOLE_CLIENT, ...settings } } });
    await expect(start({ clientId: 'other' })).rejects.toThrow('admin.clients');
    await expect(start({ issuer: 'https://other.test' })).rejects.toThrow('not one of issuers');
    await expect(start({ parameters: { state: 'x' } })).rejects.toThrow('sets this parameter itself');
  });
});

test('the page and its files come under a policy that allows nothing inline', async () => {
  const { url } = await startWithAdmin();
  const page = await fetch(`${url}/admin`);
  const policy = page.headers.get('content-security-policy');
  expect(policy).toContain("default-src 'none';script-src 'self';style-src 'self'");
  expect(policy).toContain("frame-ancestors 'none'");
  const files = [...(await page.text()).matchAll(/(?:src|href)="(.*?)"/g)];
  const statuses = await Promise.all(files.map(async ([, path]) => (await fetch(url + path)).status));
  expect(statuses).toEqual([200, 200, 200]);
});
