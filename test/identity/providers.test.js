import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { identityOf } from '../../src/identity/claims.ts';
import { issuerOptions } from '../../src/identity/options.ts';
import { adminClient } from '../support/admin.js';
import { callerOf, reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { inSeconds, makeKey, startIssuer } from '../support/issuer.js';
import { listen } from '../support/servers.js';

const PAGE = readFileSync(new URL('../../docs/providers.md', import.meta.url), 'utf8');
const RESOURCE = 'https://mcp.acme.com/mcp';

/** A gateway on the recipe under a heading, with a local issuer in the place of each real one. */
async function startRecipe(heading, change = () => {}) {
  let [, text] = /```yaml([^]*?)```/.exec(PAGE.slice(PAGE.indexOf(`### ${heading}`)));
  const issuers = [];
  for (const { issuer, introspection } of parse(text).issuers) {
    const local = await startIssuer({ path: issuer.slice(new URL(issuer).origin.length) });
    text = text.replaceAll(issuer, local.url);
    if (introspection) text = text.replace(introspection.endpoint, local.tokeninfo);
    issuers.push(local);
  }
  const { upstreams, ...recipe } = parse(text);
  const { url: _url, ...cases } = upstreams.cases;
  const config = { ...recipe, cases: { ...cases, prompts: {}, resources: {} } };
  change(config);
  const gateway = await startGateway(config, { issuer: issuers[0] });
  const send = (token) => callerOf(`${gateway.url}/mcp`, token).call('list_cases');
  const call = async (claims, header) => send(await issuers[0].token(claims, undefined, header));
  return {
    ...gateway,
    issuers,
    send,
    call,
    /** Who the call was recorded for. */
    async actorOf(claims, header) {
      expect((await call(claims, header)).status).toBe(200);
      return gateway.records('attempt').at(-1);
    },
    async refusalOf(claims) {
      const before = gateway.upstream.received.length;
      const answer = await call(claims);
      expect(gateway.upstream.received).toHaveLength(before);
      return reasonOf(answer);
    },
  };
}

test('Keycloak', async () => {
  const { actorOf, refusalOf } = await startRecipe('Keycloak');
  const user = { sub: 'f3a1', azp: 'agent', sid: 's', email: 'alice@acme.com', email_verified: true };
  const access = {
    ...user,
    typ: 'Bearer',
    aud: [RESOURCE, 'account'],
    scope: 'openid email mcp',
    realm_access: { roles: ['offline_access', 'support'] },
  };
  expect(await actorOf(access, { typ: 'JWT' })).toMatchObject({
    sub: 'f3a1',
    client: 'agent',
    email: user.email,
  });
  expect(await refusalOf({ ...access, aud: 'account' })).toBe('invalid_token');
  expect(await refusalOf({ ...access, typ: 'ID' })).toBe('invalid_token');
  expect(await refusalOf({ ...access, realm_access: { roles: ['sales'] } })).toBe('policy_denied');
});

test('Auth0', async () => {
  const { actorOf, refusalOf } = await startRecipe('Auth0');
  const access = {
    sub: 'auth0|64f1',
    aud: [RESOURCE, 'https://acme.eu.auth0.com/userinfo'],
    azp: 'agent',
    scope: 'openid',
    'https://acme.com/roles': ['support'],
    'https://acme.com/email': 'alice@acme.com',
    'https://acme.com/email_verified': true,
  };
  expect(await actorOf(access)).toMatchObject({
    sub: 'auth0|64f1',
    client: 'agent',
    email: 'alice@acme.com',
  });
  expect(await actorOf({ ...access, 'https://acme.com/email_verified': false })).not.toHaveProperty('email');
  expect(await refusalOf({ ...access, aud: access.aud[1] })).toBe('invalid_token');
});

describe('Okta', () => {
  const machine = {
    ver: 1,
    aud: RESOURCE,
    cid: '0oa1agent',
    sub: '0oa1agent',
    scp: ['mcp'],
    groups: ['Support'],
  };
  const access = { ...machine, uid: '00u1', sub: 'alice@acme.com', email: 'alice@acme.com' };

  test('people and machines', async () => {
    const { actorOf } = await startRecipe('Okta');
    expect(await actorOf(access)).toMatchObject({
      sub: '00u1',
      client: '0oa1agent',
      email: 'alice@acme.com',
    });
    expect(await actorOf(machine)).toMatchObject({ sub: '0oa1agent' });
  });

  test("nobody approves their own call through the console's issuer", async () => {
    const { url, issuers, upstream, call } = await startRecipe('Okta', ({ cases }) => {
      cases.tools = { 'list_*': { permission: 'cases:read', approval: true } };
    });
    const lead = async (uid) => {
      const claims = {
        ...access,
        uid,
        aud: 'https://mcp.acme.com/admin',
        cid: '0oa3console',
        groups: ['Leads'],
      };
      return adminClient(url, await issuers[1].token(claims));
    };
    const [alice, lena] = [await lead('00u1'), await lead('00u2')];
    const answer = call(access);
    const approval = await lena.held();
    expect((await alice.approve(approval)).status).toBe(403);
    expect(upstream.received).toEqual([]);
    expect((await lena.approve(approval)).status).toBe(200);
    expect(reasonOf(await answer)).toBeUndefined();
  });

  test('a slip in samePeopleAs stops the start', async () => {
    const slip = ({ issuers }) => (issuers[1].samePeopleAs += '/');
    await expect(startRecipe('Okta', slip)).rejects.toThrow(/expected another listed issuer/);
  });
});

describe('Entra ID', () => {
  const common = {
    ver: '2.0',
    aud: '22222222-2222-4222-8222-222222222222',
    tid: 'tenant',
    azp: 'agent',
    azpacr: '0',
  };
  const access = {
    ...common,
    oid: 'object',
    sub: 'pairwise',
    scp: 'access',
    roles: ['Support'],
    email: 'alice@acme.com',
  };

  test('people, machines and ID tokens', async () => {
    const { actorOf, refusalOf } = await startRecipe('Entra ID');
    expect(await actorOf({ ...access, xms_edov: true })).toMatchObject({
      sub: 'object',
      domain: 'tenant',
      email: access.email,
    });
    expect(await actorOf(access)).not.toHaveProperty('email');
    expect(
      await actorOf({ ...common, azpacr: '1', oid: 'robot', sub: 'robot', roles: ['Cases.Machine'] }),
    ).toMatchObject({ sub: 'robot' });
    expect(await refusalOf({ ...access, scp: 'other', roles: ['Cases.Machine'] })).toBe('insufficient_scope');
    const idToken = {
      ...access,
      scp: undefined,
      azp: undefined,
      azpacr: undefined,
      roles: ['Cases.Machine'],
    };
    expect(await refusalOf(idToken)).toBe('invalid_token');
  });

  test('a challenge names scopes as they must be asked for', async () => {
    const { call } = await startRecipe('Entra ID');
    const { headers } = await call({ ...access, scp: 'openid other' });
    expect(headers['www-authenticate']).toContain(`scope="openid ${RESOURCE}/other ${RESOURCE}/access"`);
  });

  test('an overage marker cannot lift a denial by group', async () => {
    const { actorOf, refusalOf } = await startRecipe('Entra ID', ({ rules }) =>
      rules.push({ match: { claim: { groups: 'contractors' } }, deny: true }),
    );
    await actorOf({ ...access, groups: ['staff'] });
    expect(await refusalOf({ ...access, _claim_names: { groups: 'src1' } })).toBe('policy_denied');
    expect(await refusalOf({ ...access, hasgroups: true })).toBe('policy_denied');
  });
});

test('Cognito', async () => {
  const { actorOf, refusalOf } = await startRecipe('Cognito');
  const access = {
    sub: 'a1b2',
    token_use: 'access',
    client_id: '3appclientid',
    scope: `${RESOURCE}/access`,
    'cognito:groups': ['support'],
  };
  expect(await actorOf(access)).toMatchObject({ sub: 'a1b2', client: '3appclientid' });
  expect(await actorOf({ ...access, client_id: 'other', aud: RESOURCE })).toMatchObject({ client: 'other' });
  expect(await refusalOf({ ...access, client_id: 'other' })).toBe('invalid_token');
  expect(await refusalOf({ ...access, aud: 'https://other.acme.com' })).toBe('invalid_token');
  expect(await refusalOf({ ...access, token_use: 'id', aud: '3appclientid' })).toBe('invalid_token');
});

test('WorkOS', async () => {
  const { actorOf, refusalOf } = await startRecipe('WorkOS');
  const access = { sub: 'user_01', aud: RESOURCE, org_id: 'org_01ACME', sid: 'app_consent_01' };
  expect(await actorOf(access)).toMatchObject({ sub: 'user_01' });
  expect(await refusalOf({ ...access, org_id: 'org_02' })).toBe('policy_denied');
});

test('Dex', async () => {
  const { url, actorOf, refusalOf } = await startRecipe('Dex');
  const access = { sub: 'CgVhbGljZQ', aud: 'cases-mcp', at_hash: 'h', groups: ['support'] };
  expect(await actorOf(access)).toMatchObject({ sub: access.sub, client: 'cases-mcp' });
  expect(await refusalOf({ ...access, aud: 'grafana' })).toBe('invalid_token');
  const { headers } = await callerOf(`${url}/mcp`).call('list_cases');
  expect(headers['www-authenticate']).toContain('scope="openid email groups"');
  const strict = await startRecipe('Dex', ({ issuers }) => delete issuers[0].acceptIdTokens);
  expect(await strict.refusalOf(access)).toBe('invalid_token');
});

test('Kubernetes, whose keys have a media type of their own', async () => {
  const keys = await listen(
    createServer(({ headers }, response) => {
      if (!headers.accept.includes('application/jwk-set+json')) return response.writeHead(406).end();
      response.setHeader('content-type', 'application/jwk-set+json').end(JSON.stringify({ keys: [key.jwk] }));
    }),
  );
  const key = await makeKey('RS256');
  const { issuer, send } = await startRecipe('Kubernetes', ({ issuers }) => (issuers[0].jwksUri = keys));
  const statusOf = async (name, aud) =>
    (await send(await issuer.token({ sub: `system:serviceaccount:agents:${name}`, aud: [aud] }, key))).status;
  expect(await statusOf('triage', RESOURCE)).toBe(200);
  expect(await statusOf('default', RESOURCE)).toBe(403);
  expect(await statusOf('triage', issuer.url)).toBe(401);
});

test('GitHub Actions', async () => {
  const { actorOf, refusalOf } = await startRecipe('GitHub Actions');
  const job = {
    sub: 'repo:acme/cases:ref:refs/heads/main',
    aud: RESOURCE,
    repository_id: '74',
    ref: 'refs/heads/main',
  };
  expect(await actorOf(job, { typ: 'JWT' })).toMatchObject({ sub: job.sub });
  expect(await refusalOf({ ...job, repository_id: '75' })).toBe('policy_denied');
  expect(await refusalOf({ ...job, ref: 'refs/pull/1/merge' })).toBe('policy_denied');
  expect(await refusalOf({ ...job, aud: 'https://github.com/acme' })).toBe('invalid_token');
});

test('Google Workspace', async () => {
  const { issuer, upstream, records, send, refusalOf } = await startRecipe('Google Workspace');
  const client = '1234-abcd.apps.googleusercontent.com';
  const user = { aud: client, azp: client, sub: '1044', email: 'alice@acme.com', email_verified: 'true' };
  const info = {
    ...user,
    scope: 'https://www.googleapis.com/auth/userinfo.email openid',
    exp: `${inSeconds(3599)}`,
  };
  issuer.answers.set('ya29.own', info).set('ya29.foreign', { ...info, aud: 'other' });

  expect((await send('ya29.own')).status).toBe(200);
  expect(records('attempt')).toMatchObject([{ sub: '1044', email: 'alice@acme.com', client }]);
  for (const token of ['ya29.foreign', 'ya29.revoked', '1//refresh'])
    expect((await send(token)).status).toBe(401);
  expect(issuer.asked).not.toContainEqual({ token: '1//refresh' });
  expect(await refusalOf(user)).toBe('invalid_token');
  expect(upstream.received).toHaveLength(1);
});

test.each([
  [{}, {}, undefined, 'acme.com'],
  [{ trustEmail: true }, {}, 'a@acme.com', 'acme.com'],
  [{ trustEmail: true }, { email_verified: 'False' }, undefined, undefined],
  [{ trustEmail: true }, { email_verified: 0 }, undefined, 'acme.com'],
  [{}, { email_verified: ['true'] }, undefined, 'acme.com'],
  [{ claims: { emailVerified: 'a.b' } }, { a: { b: true } }, 'a@acme.com', 'acme.com'],
  [{ claims: { emailVerified: 'ok' } }, { ok: true, email_verified: false }, undefined, undefined],
])('under %j, the claims %j vouch for %s and %s', (settings, claims, email, domain) => {
  const options = issuerOptions.parse({ issuer: 'https://auth.test', ...settings });
  const identity = identityOf({ sub: 'a', email: 'a@acme.com', hd: 'acme.com', ...claims }, options);
  expect(identity).toMatchObject({ email, domain, unverified: { email: 'a@acme.com', domain: 'acme.com' } });
});
