import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { diagnose } from '../../src/cli/doctor/diagnose.ts';
import { countOf } from '../../src/cli/doctor/report.ts';
import { loadConfigFile } from '../../src/config/load.ts';
import { createUpstream } from '../conformance/upstream.js';
import { ADMIN, adminClient, CONSOLE_CLIENT } from '../support/admin.js';
import { runCli, writeConfig } from '../support/cli.js';
import { baseConfig, PEOPLE, startGateway, surroundings } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { startOidc } from '../support/oidc.js';
import { freePort, listen, scratchFolder } from '../support/servers.js';

const serverThat = (answer) => listen(createServer(answer));
const silence = () => serverThat((request) => request.destroy());

async function ownAddress() {
  const port = await freePort();
  return { publicUrl: `http://127.0.0.1:${port}`, listen: { port } };
}

/** A config with no gateway behind its public URL. */
async function unserved(changes = () => ({})) {
  const world = await surroundings();
  return { ...world, config: baseConfig(world, { publicUrl: await silence(), ...changes(world) }) };
}

const run = (config, args, input) => runCli(['doctor', '--config', writeConfig(config), ...args], { input });

/** A report, with a way to find one check in it by the start of its subject. */
function searchable(report) {
  const section = (subject) => report.sections.find((each) => each.subject.startsWith(subject));
  const find = (subject, check) => section(subject).findings.find((each) => each.check === check);
  return { ...report, find };
}

async function runJson(config, args = [], input) {
  const { stdout, stderr, code } = await run(config, ['--json', ...args], input);
  expect(stderr).toBe('');
  return { ...searchable(JSON.parse(stdout)), code, stdout };
}

/** The command's work in this process, which is quicker. */
async function examine(config, token) {
  const report = await diagnose(loadConfigFile(writeConfig(config)), token);
  return { ...searchable(report), ok: countOf(report, 'fail') === 0 };
}

test('a sound set-up passes beside a running server, with no secret printed', async () => {
  const oidc = await startOidc({ format: 'opaque' });
  const gateway = await startGateway(
    {
      ...(await ownAddress()),
      issuers: [{ issuer: oidc.url, introspection: oidc.introspection }],
      cases: { scopes: ['mcp'], auth: { bearer: 'upstream-secret' }, tools: { '*': 'cases:write' } },
    },
    { upstream: { url: `${await listen(createUpstream())}/mcp?key=query-secret` } },
  );
  const { access_token: token } = await oidc.tokensFor('alice', { resource: `${gateway.url}/mcp` });
  const { stdout, stderr, code } = await run(gateway.config, ['--token', '-'], `\uFEFF"Bearer ${token}"\r\n`);

  expect([code, stderr]).toEqual([0, '']);
  for (const line of [
    'ok    client registration: dynamic registration',
    'ok    keys: 1 published',
    'ok    introspection: a made-up token is not active',
    `ok    challenge of cases: 401 at ${gateway.url}/mcp`,
    'ok    era: 2026-07-28, stateless',
    'ok    store: SQLite at',
    `ok    audience: ${gateway.url}/mcp`,
    'ok    scopes: mcp',
    'roles        editor, reader',
    '0 warnings, 0 failed',
  ])
    expect(stdout).toContain(line);
  for (const secret of [token, oidc.introspection.clientSecret, 'upstream-secret', 'query-secret'])
    expect(stdout).not.toContain(secret);
  expect((await fetch(`${gateway.opsUrl}/readyz`)).status).toBe(200);
});

test('before the first start there are only warnings, and nothing is created', async () => {
  const dataDir = join(scratchFolder(), 'data');
  const { ok, find } = await examine((await unserved(() => ({ dataDir }))).config);
  expect([ok, existsSync(dataDir)]).toEqual([true, false]);
  expect(find('public URL', 'reachable').status).toBe('warn');
  expect(find('issuer', 'client registration').status).toBe('warn');
  expect(find('issuer', 'PKCE').status).toBe('warn');
  expect(find('upstream', 'era').seen).toBe('2025-11-25, with initialize');
});

test('everything that is wrong is reported at once, each with its cause', async () => {
  const [slashed, keyless, locked] = [
    await startIssuer({ path: '/' }),
    await startIssuer(),
    await startIssuer(),
  ];
  keyless.keys = [{ jwk: { kty: 'oct', k: 'c2hhcmVkLXNlY3JldA', kid: 'shared' } }];
  const echo = (status) =>
    serverThat(({ headers }, response) => response.writeHead(status).end(headers.authorization));
  const upstreamAt = (url) => ({ url, auth: { bearer: 'upstream-secret' }, tools: { '*': 'cases:read' } });
  const upstreams = {
    gone: upstreamAt(await silence()),
    strict: upstreamAt(await echo(401)),
    site: upstreamAt(await echo(404)),
    moved: upstreamAt(
      await serverThat((_, response) =>
        response.writeHead(307, { location: '/mcp/?key=upstream-secret' }).end(),
      ),
    ),
  };
  const publicUrl = await echo(200);
  const dataDir = scratchFolder();
  writeFileSync(join(dataDir, 'audit'), '');
  const { config } = await unserved(() => ({
    publicUrl,
    dataDir,
    upstreams,
    secret: 'x'.repeat(32),
    store: { redis: publicUrl.replace('http://', 'redis://:redis-secret@') },
    admin: ADMIN.admin,
    issuers: [
      { issuer: slashed.url.slice(0, -1) },
      { issuer: keyless.url },
      { issuer: locked.url, introspection: { clientId: 'a', clientSecret: 'wrong-secret', prefix: '*' } },
    ],
    rules: [{ match: { issuer: locked.url }, role: 'admin' }],
  }));
  const { ok, code, stdout, find } = await runJson(config);

  expect([ok, code]).toEqual([false, 1]);
  for (const [subject, check, seen] of [
    ['issuer', 'discovery', `names the issuer \\"${slashed.url}\\"`],
    [`issuer ${keyless.url}`, 'keys', '"kty":"oct"'],
    [`issuer ${locked.url}`, 'introspection', 'answered 401'],
    ['public URL', 'metadata of cases', 'not with a JSON object'],
    ['public URL', 'challenge of cases', '200 with no WWW-Authenticate'],
    ['upstream gone', 'reachable', 'fetch failed'],
    ['upstream strict', 'credentials', 'status 401'],
    ['upstream moved', 'reachable', `HTTP 307, a redirect to ${upstreams.moved.url}/mcp/`],
    ['upstream site', 'protocol', 'status 404'],
    ['storage', 'store', 'Redis'],
    ['storage', 'audit', 'is not a folder'],
  ]) {
    expect(find(subject, check), `${subject}: ${check}`).toMatchObject({
      status: 'fail',
      fix: expect.any(String),
    });
    expect(JSON.stringify(find(subject, check).seen)).toContain(seen);
  }
  expect(find('approvals', 'people').status).toBe('warn');
  expect(stdout).not.toMatch(/(upstream|redis|wrong)-secret|c2hhcmVk/);
});

test("an upstream with only callers' credentials is tried with none of them", async () => {
  const file = join(scratchFolder(), 'callers.yaml');
  writeFileSync(file, '{}');
  const { config, upstream } = await unserved(() => ({ cases: { auth: { perCaller: file } } }));
  upstream.answer = ({ response }) => response.writeHead(401).end();
  const { find } = await examine(config);
  expect(find('upstream', 'reachable')).toMatchObject({
    status: 'pass',
    seen: expect.stringContaining("caller's own"),
  });
  expect(upstream.last.headers.authorization).toBeUndefined();
});

test('a gateway that runs another config is noticed', async () => {
  const { config } = await startGateway(await ownAddress());
  const other = await startIssuer();
  const { find } = await examine({ ...config, issuers: [{ issuer: other.url }] });
  expect(find('public URL', 'metadata of cases')).toMatchObject({
    status: 'fail',
    seen: { authorization_servers: [config.issuers[0].issuer] },
    expected: { authorization_servers: [other.url] },
  });
});

test('a refused token shows the values and the fix, and its claims stay text', async () => {
  const { config, issuer } = await unserved();
  const file = join(scratchFolder(), 'token');
  writeFileSync(file, await issuer.token({ ...PEOPLE.bob, aud: 'account\n  ok    forged\u001B[2J' }));
  const { stdout, code } = await run(config, ['--token', file]);
  expect(code).toBe(1);
  expect(stdout).toContain(
    [
      '  FAIL  audience: it is meant for another audience',
      '        seen:     "account\\n  ok    forged\\u001b[2J"',
      `        expected: ${config.publicUrl}/mcp`,
      '        fix:      Have the issuer',
    ].join('\n'),
  );
});

test('a good token that gets nowhere shows what the rules and scopes miss', async () => {
  const rules = [...ADMIN.rules, { match: { claim: { groups: 'contractors' } }, deny: true }];
  const { config, issuer } = await unserved(() => ({ ...ADMIN, rules, cases: { scopes: ['api://x/mcp'] } }));
  const claims = { aud: `${config.publicUrl}/mcp`, sub: 'alice', email: 'alice@acme.test', scp: 'mcp' };

  const { find, principal } = await examine(config, await issuer.token(claims));
  expect(find('token', 'email')).toMatchObject({
    status: 'warn',
    fix: expect.stringContaining('trustEmail'),
  });
  expect(find('token', 'domain').status).toBe('warn');
  expect(find('token at upstream cases', 'permission')).toMatchObject({
    status: 'fail',
    seen: { roles: [] },
  });
  expect(find('token at upstream cases', 'scopes')).toMatchObject({
    seen: ['mcp'],
    expected: ['api://x/mcp'],
  });
  expect(principal).toMatchObject({ sub: 'alice', roles: [] });

  const crowded = await examine(config, await issuer.token({ ...claims, hasgroups: true }));
  expect(crowded.find('token', 'claim groups').seen).toBe('an overage marker');
  expect(crowded.find('token at', 'permission').seen).toMatch(/denied by the rule at .*gatehouse\.yaml:\d+/);
});

test.each([
  ['nothing', {}],
  ['client', { client_id: 'agent' }],
  ['audience', { alsoFor: '/mcp' }],
])('an admin token fails on %s, as at the admin API', async (check, { alsoFor, ...claims }) => {
  const { config, issuer, url } = await startGateway({ ...ADMIN, ...(await ownAddress()) });
  const aud = [`${url}/admin`, ...(alsoFor ? [url + alsoFor] : [])];
  const token = await issuer.token({ ...PEOPLE.root, client_id: CONSOLE_CLIENT, aud, ...claims });
  const { ok, find } = await examine(config, token);
  expect((await adminClient(url, token).get('/runs')).status).toBe(ok ? 200 : 401);
  expect(find('token at the admin API', check)?.status).toBe(ok ? undefined : 'fail');
  expect(ok).toBe(check === 'nothing');
});

test('--upstream narrows the checks and the audience, and must name one', async () => {
  const { config, issuer } = await unserved(({ upstream }) => ({
    upstreams: { files: { url: upstream.url, tools: { '*': 'cases:read' } } },
  }));
  const token = await issuer.token({ ...PEOPLE.bob, aud: `${config.publicUrl}/mcp` });
  const { stdout, find } = await runJson(config, ['--token', '-', '--upstream', 'files'], token);
  expect(find('token', 'audience')).toMatchObject({
    status: 'fail',
    expected: [`${config.publicUrl}/files/mcp`],
  });
  expect(stdout).not.toContain('upstream cases');
  expect(await run(config, ['--upstream', 'file'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Did you mean "files"?'),
  });
});
