import { describe, expect, test } from 'vitest';
import { callerOf, reasonOf } from '../support/caller.js';
import { PEOPLE, PUBLIC_URL, startGateway } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { manualClock } from './clock.js';

const WELL_KNOWN = '/.well-known/oauth-protected-resource';
const POINTER = `resource_metadata="${PUBLIC_URL}${WELL_KNOWN}/mcp"`;
const APP = 'https://app.acme.test';

const metadataAt = (gateway, path, headers) => fetch(gateway.url + WELL_KNOWN + path, { headers });
const withSecondUpstream = ({ upstream }) => ({
  upstreams: { files: { url: upstream.url, tools: { '*': 'cases:read' } } },
});

describe('metadata', () => {
  test('is at the path and, with one upstream, at the root; offline_access is never advertised', async () => {
    const gateway = await startGateway({ cases: { scopes: ['mcp', 'offline_access'] } });
    for (const path of ['/mcp', '/mcp/', '', '/', '/mcp?x=1']) {
      expect(await (await metadataAt(gateway, path, { 'x-forwarded-host': 'other.test' })).json()).toEqual({
        resource: `${PUBLIC_URL}/mcp`,
        resource_name: 'cases',
        authorization_servers: [gateway.issuer.url],
        bearer_methods_supported: ['header'],
        scopes_supported: ['mcp'],
      });
    }
    for (const path of ['/other', 'x', '/mcp//']) expect((await metadataAt(gateway, path)).status).toBe(404);
  });

  test('with several upstreams, each has its own and the root has none', async () => {
    const gateway = await startGateway(withSecondUpstream);
    expect((await (await metadataAt(gateway, '/files/mcp')).json()).resource).toBe(`${PUBLIC_URL}/files/mcp`);
    expect((await metadataAt(gateway, '')).status).toBe(404);
  });

  test.each(['/', '/realms/Acme', '/tenant/v2.0/'])(
    'an issuer at %s is found and advertised as written',
    async (path) => {
      const gateway = await startGateway({}, { issuer: await startIssuer({ path }) });
      expect((await (await metadataAt(gateway, '/mcp')).json()).authorization_servers).toEqual([
        gateway.issuer.url,
      ]);
      expect((await gateway.alice.call('list_cases')).status).toBe(200);
    },
  );
});

describe('challenges', () => {
  test.each([undefined, 'Basic YTpi', 'Bearer', 'DPoP abc'])(
    '%s gets one with no error code',
    async (authorization) => {
      const gateway = await startGateway({ cases: { scopes: ['mcp', 'offline_access'] } });
      for (const method of ['POST', 'GET', 'DELETE']) {
        const answer = await callerOf(`${gateway.url}/mcp`).send(method, undefined, { authorization });
        expect([answer.status, reasonOf(answer)]).toEqual([401, 'missing_token']);
        expect(answer.headers['www-authenticate']).toBe(`Bearer scope="mcp", ${POINTER}`);
      }
      expect(gateway.upstream.received).toEqual([]);
    },
  );

  test("a token that works at one upstream gets the other's own challenge there", async () => {
    const gateway = await startGateway(withSecondUpstream);
    expect((await gateway.alice.call('list_cases')).status).toBe(200);
    const answer = await callerOf(`${gateway.url}/files/mcp`, gateway.alice.token).call('list_cases');
    expect(answer.status).toBe(401);
    expect(answer.headers['www-authenticate']).toMatch(/error="invalid_token".*-resource\/files\/mcp"$/);
    expect(gateway.upstream.received).toHaveLength(1);
  });

  test('the scheme may be in any case', async () => {
    const { alice } = await startGateway();
    expect((await alice.call('list_cases', {}, { authorization: `bEARER  ${alice.token}` })).status).toBe(
      200,
    );
  });
});

describe('scopes', () => {
  const tools = { 'list_*': 'cases:read', update_case: { permission: 'cases:write', scopes: ['write'] } };
  const start = () => startGateway({ cases: { scopes: ['mcp'], tools } });

  test('the baseline is needed for every message', async () => {
    const gateway = await start();
    for (const method of ['initialize', 'ping', 'tools/list']) {
      const answer = await gateway.alice.ask(method, { protocolVersion: '2025-11-25', capabilities: {} });
      expect(answer.status).toBe(403);
      expect(answer.headers['www-authenticate']).toMatch(
        /^Bearer error="insufficient_scope".* scope="mcp", /,
      );
    }
    expect(gateway.upstream.received).toEqual([]);
  });

  test.each([
    { scope: 'mcp  write' },
    { scp: 'mcp write' },
    { scp: ['mcp', 'write'] },
    { scope: 'mcp', scp: ['write'] },
  ])('they are read from %j', async (claims) => {
    const gateway = await start();
    expect((await (await gateway.as({ ...PEOPLE.alice, ...claims })).call('update_case')).status).toBe(200);
  });

  test('a step-up names the scopes held and needed, and none that would break the header', async () => {
    const gateway = await start();
    const alice = await gateway.as({ ...PEOPLE.alice, scope: 'openid mcp offline_access a"b x\r\ny' });
    const answer = await alice.call('update_case');
    expect([answer.status, reasonOf(answer)]).toEqual([403, 'insufficient_scope']);
    expect(answer.headers['www-authenticate']).toContain(`scope="openid mcp write", ${POINTER}`);
    expect(gateway.upstream.received).toEqual([]);
  });

  test('nobody is asked to step up for what their roles forbid', async () => {
    const gateway = await start();
    const answer = await (await gateway.as({ ...PEOPLE.bob, scope: 'mcp' })).call('update_case');
    expect([answer.status, reasonOf(answer)]).toEqual([403, 'policy_denied']);
    expect(answer.headers['www-authenticate']).toBeUndefined();
    expect(gateway.upstream.received).toEqual([]);
  });
});

describe('origins', () => {
  const preflight = (gateway, origin) =>
    callerOf(`${gateway.url}/mcp`).open('OPTIONS', undefined, {
      origin,
      'access-control-request-method': 'POST',
      'access-control-request-headers': 'authorization,mcp-protocol-version',
    });

  test('an allowed one needs no token for a preflight, and can read the challenge and the session', async () => {
    const gateway = await startGateway({ allowedOrigins: [APP] });
    expect(await preflight(gateway, APP)).toMatchObject({
      status: 204,
      headers: {
        'access-control-allow-origin': APP,
        'access-control-allow-headers': 'authorization,mcp-protocol-version',
      },
    });
    for (const [caller, status] of [
      [callerOf(`${gateway.url}/mcp`), 401],
      [gateway.alice, 200],
    ]) {
      const answer = await caller.call('list_cases', {}, { origin: APP });
      expect(answer).toMatchObject({ status, headers: { 'access-control-allow-origin': APP } });
      expect(answer.headers['access-control-expose-headers']).toMatch(/WWW-Authenticate, Mcp-Session-Id/);
      expect(answer.headers['access-control-allow-credentials']).toBeUndefined();
    }
    expect(
      (await metadataAt(gateway, '/mcp', { origin: APP })).headers.get('access-control-allow-origin'),
    ).toBe(APP);
    expect((await gateway.alice.call('list_cases', {}, { origin: PUBLIC_URL })).status).toBe(200);
  });

  test('any other is refused, even with a good token', async () => {
    const gateway = await startGateway({ allowedOrigins: [APP] });
    for (const origin of [
      'https://other.test',
      'null',
      `${APP}.other.test`,
      `${APP}:444`,
      'http://app.acme.test',
    ]) {
      const answer = await gateway.alice.call('list_cases', {}, { origin });
      expect([answer.status, reasonOf(answer)]).toEqual([403, 'origin_denied']);
      expect(answer.headers['access-control-allow-origin']).toBeUndefined();
      expect((await preflight(gateway, origin)).headers['access-control-allow-origin']).toBeUndefined();
    }
    expect(gateway.upstream.received).toEqual([]);
  });
});

test('a client that opens a session for every call, or names none, is served and counted', async () => {
  const gateway = await startGateway(
    { guards: [{ budgets: [{ calls: 3, per: '1d' }] }] },
    { clock: manualClock() },
  );
  const callers = [await gateway.alice.inSession(), await gateway.alice.inSession(), gateway.alice];
  for (const caller of callers) expect(reasonOf(await caller.call('list_cases'))).toBeUndefined();
  expect(reasonOf(await (await gateway.alice.inSession()).call('list_cases'))).toBe('budget_exhausted');
  expect(gateway.upstream.calls).toHaveLength(3);
});

test("a hosted client's Origin is refused in words that name the setting, and passes once it is listed", async () => {
  const { alice, upstream, reload } = await startGateway();
  const call = () => alice.call('list_cases', {}, { origin: 'https://claude.ai' });
  expect(await call()).toMatchObject({ status: 403, text: expect.stringContaining('allowedOrigins') });
  expect(upstream.received).toEqual([]);
  await reload({ allowedOrigins: ['https://claude.ai'] });
  expect((await call()).status).toBe(200);
});
