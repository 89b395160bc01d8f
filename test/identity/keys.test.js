import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { generateKey } from '../../src/identity/keys/keys.ts';
import { ADMIN, adminClient, startWithAdmin } from '../support/admin.js';
import { callerOf, reasonOf } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PUBLIC_URL, startGateway } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { scratchFolder } from '../support/servers.js';
import { startTokenEndpoint } from '../upstream/fixtures.js';

const [FIRST, SECOND] = [generateKey(), generateKey()];
const keysWith = (entry) => ({ 'ci-bot': { sha256: FIRST.sha256, role: 'reader', ...entry } });
const botOf = ({ url }, { key } = FIRST, path = '/mcp') => callerOf(url + path, key);
const statusOf = async (caller, tool = 'list_cases') => (await caller.call(tool)).status;

function movableClock() {
  const clock = () => Date.now() + clock.ahead;
  return Object.assign(clock, { ahead: 0 });
}

test('a key serves the official client with no issuer and no rules, and is written nowhere', async () => {
  const gateway = await startGateway({ issuers: undefined, rules: undefined, keys: keysWith() });
  const client = await connect(SDK_1, botOf(gateway));
  expect((await client.callTool({ name: 'list_cases' })).content[0].text).toBe('done');
  expect(gateway.records('attempt')).toMatchObject([
    { issuer: 'gatehouse:key', sub: 'ci-bot', client: 'ci-bot', tokenId: FIRST.sha256.slice(0, 16) },
  ]);
  expect((await fetch(`${gateway.opsUrl}/readyz`)).status).toBe(200);
  const metadata = await fetch(`${gateway.url}/.well-known/oauth-protected-resource/mcp`);
  expect(await metadata.json()).toEqual({
    resource: `${PUBLIC_URL}/mcp`,
    resource_name: 'cases',
    bearer_methods_supported: ['header'],
  });
  expect((await gateway.alice.call('list_cases')).json.error.message).toContain(
    "not one of this gateway's keys",
  );

  const files = readdirSync(gateway.dataDir, { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  );
  const stored = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'));
  const written = JSON.stringify([
    stored,
    gateway.logs,
    gateway.upstream.received.map(({ headers }) => headers),
  ]);
  for (const secret of Object.values(FIRST)) expect(written).not.toContain(secret);
});

test('an unknown, changed or quoted key is refused, and shown to no issuer', async () => {
  const gateway = await startGateway(({ issuer }) => ({
    issuers: [{ issuer: issuer.url, introspection: issuer.introspection }],
    keys: keysWith(),
  }));
  for (const key of [SECOND.key, `${FIRST.key}x`, `"${FIRST.key}"`, `Bearer ${FIRST.key}`])
    expect(reasonOf(await botOf(gateway, { key }).call('list_cases'))).toBe('invalid_token');
  expect(gateway.issuer.asked).toEqual([]);
  expect(await statusOf(botOf(gateway, { key: FIRST.sha256 }))).toBe(401);
  expect(gateway.upstream.received).toEqual([]);
});

test('a key holds its own role and every scope, and nothing from rules', async () => {
  const gateway = await startGateway({
    keys: keysWith(),
    rules: [{ match: { sub: 'ci-bot' }, role: 'admin' }],
    cases: {
      scopes: ['mcp'],
      tools: { list_cases: { permission: 'cases:read', scopes: ['more'] }, update_case: 'cases:write' },
    },
  });
  expect(await statusOf(botOf(gateway), 'update_case')).toBe(403);
  expect(gateway.upstream.received).toEqual([]);
  expect(await statusOf(botOf(gateway))).toBe(200);
});

test.each([
  [{ rules: [{ match: { issuer: 'gatehouse:key', sub: 'ci-bot' }, deny: true }] }, 'policy_denied'],
  [{ rules: [{ match: { tokenId: FIRST.sha256.slice(0, 16) }, deny: true }] }, 'policy_denied'],
  [{ guards: [{ match: { client: 'ci-bot' }, denyTools: ['list_*'] }] }, 'tool_denied'],
  [{ guards: [{ match: { role: 'reader' }, denyTools: ['list_*'] }] }, 'tool_denied'],
])('%j narrows a key', async (changes, reason) => {
  const gateway = await startGateway({ keys: keysWith(), ...changes });
  expect(reasonOf(await botOf(gateway).call('list_cases'))).toBe(reason);
  expect(gateway.upstream.received).toEqual([]);
});

test('a key reaches only the upstreams that it lists', async () => {
  const gateway = await startGateway(({ upstream }) => ({
    keys: keysWith({ upstreams: ['other'] }),
    upstreams: { other: { url: upstream.url, tools: { list_cases: 'cases:read' } } },
  }));
  expect(await statusOf(botOf(gateway))).toBe(403);
  expect((await botOf(gateway).ask('ping')).status).toBe(403);
  expect(gateway.upstream.received).toEqual([]);
  expect(await statusOf(botOf(gateway, FIRST, '/other/mcp'))).toBe(200);
});

test('a list of digests rotates a key within one session, and a reload forgets no other token', async () => {
  const withKeys =
    (...keys) =>
    ({ issuer }) => ({
      issuers: [{ issuer: issuer.url, introspection: issuer.introspection }],
      keys: keysWith({ sha256: keys.map(({ sha256 }) => sha256.toUpperCase()) }),
    });
  const gateway = await startGateway(withKeys(FIRST, SECOND));
  const person = botOf(gateway, { key: gateway.issuer.opaque({ sub: 'root', aud: `${PUBLIC_URL}/mcp` }) });
  const before = await botOf(gateway).inSession();
  const after = botOf(gateway, SECOND).with({ 'mcp-session-id': before.session });
  const [ending, lasting] = [await before.open('GET'), await after.open('GET')];
  expect(await statusOf(person)).toBe(200);
  await gateway.reload(withKeys(SECOND));
  await expect.poll(() => ending.ended).toBe(true);
  expect([await statusOf(before), await statusOf(after), await statusOf(person)]).toEqual([401, 200, 200]);
  expect([lasting.ended, gateway.issuer.asked.length]).toEqual([false, 1]);
});

test.each([
  ['2040-06-30', '2040-07-01T00:00:00Z'],
  ['2040-06-30T17:00+02:00', '2040-06-30T15:00:00Z'],
])('a key until %s ends at %s', async (until, end) => {
  let now = Date.parse(end) - 1;
  const gateway = await startGateway({ keys: keysWith({ until }) }, { clock: () => now });
  expect(await statusOf(botOf(gateway))).toBe(200);
  now++;
  expect((await botOf(gateway).call('list_cases')).json.error.message).toContain('the key has expired');
  expect(gateway.upstream.calls).toHaveLength(1);
});

test('an issuer that is down does not take the gateway from its keys', async () => {
  const issuer = Object.assign(await startIssuer(), { down: true });
  const gateway = await startGateway({ keys: keysWith() }, { issuer });
  expect([(await fetch(`${gateway.opsUrl}/readyz`)).status, await statusOf(botOf(gateway))]).toEqual([
    200, 200,
  ]);
});

test("a key is never exchanged, but can have a credential in a callers' file", async () => {
  const endpoint = await startTokenEndpoint();
  const gateway = await startGateway(({ issuer }) => ({
    keys: keysWith(),
    cases: { auth: { tokenExchange: { issuer: issuer.url, ...endpoint.client } } },
  }));
  expect(reasonOf(await botOf(gateway).call('list_cases'))).toBe('no_upstream_credential');
  expect([endpoint.forms, gateway.upstream.received]).toEqual([[], []]);

  const file = join(scratchFolder(), 'callers.yaml');
  writeFileSync(file, "'gatehouse:key': { sub: { ci-bot: own-credential } }");
  await gateway.reload({ keys: keysWith(), cases: { auth: { perCaller: { file } } } });
  expect(await statusOf(botOf(gateway))).toBe(200);
  expect(gateway.upstream.last.headers.authorization).toBe('Bearer own-credential');
});

describe('with the admin API', () => {
  const holding = (approvers) => ({
    tools: { list_cases: { permission: 'cases:read', approval: true, approvers } },
  });

  test('a key is never an admin token, and the API can explain it', async () => {
    const admin = { clients: [...ADMIN.admin.clients, 'ci-bot'] };
    const gateway = await startWithAdmin({ keys: keysWith({ role: 'admin' }), admin });
    const asKey = await adminClient(gateway.url, FIRST.key).get('/runs');
    expect(asKey).toMatchObject({ status: 401, text: expect.stringContaining('never an admin token') });
    const { vera } = gateway.admin;
    expect((await vera.get('/me')).json.issuers).toContain('gatehouse:key');
    const ask = (sub) =>
      vera.post('/explain', {
        identity: { issuer: 'gatehouse:key', sub },
        call: { capability: 'update_case' },
      });
    expect((await ask('ci-bot')).json).toMatchObject({
      rules: [{ path: 'keys.ci-bot' }],
      call: { outcome: 'allowed' },
    });
    expect((await ask('ci-bo')).json.problems).toMatchObject([{ fix: expect.stringContaining('ci-bot') }]);
  });

  test.each([
    ['lena', undefined, 'lena', 'root'],
    ['bob', ['self'], 'lena', 'bob'],
  ])(
    "with the owner %s and the approvers %j, %s may not approve a key's call and %s may",
    async (sub, approvers, barred, decider) => {
      const gateway = await startWithAdmin(({ issuer }) => ({
        keys: keysWith({ owner: { issuer: issuer.url, sub } }),
        cases: holding(approvers),
      }));
      const answer = botOf(gateway).call('list_cases');
      const approval = await gateway.admin[decider].held();
      expect([403, 404]).toContain((await gateway.admin[barred].approve(approval)).status);
      expect(gateway.upstream.received).toEqual([]);
      expect((await gateway.admin[decider].approve(approval)).status).toBe(200);
      expect((await answer).json.result.content[0].text).toBe('done');
    },
  );

  test.each([
    ['is removed', ({ reload }) => reload({ cases: holding() })],
    ['expires', (_, clock) => (clock.ahead = 20_000)],
  ])('a key that %s ends its stream and its held call', async (_, end) => {
    const clock = movableClock();
    const until = new Date(Date.now() + 20_000).toISOString();
    const gateway = await startWithAdmin({ keys: keysWith({ until }), cases: holding() }, { clock });
    const bot = await botOf(gateway).inSession();
    const [stream, answer] = [await bot.open('GET'), bot.call('list_cases')];
    const approval = await gateway.admin.lena.held();
    await end(gateway, clock);
    expect(reasonOf(await answer)).toBe('invalid_token');
    await stream.finished;
    await gateway.admin.lena.approve(approval);
    expect([await statusOf(bot), gateway.upstream.calls]).toEqual([401, []]);
  });
});

test.each([
  [{ keys: keysWith({ sha256: FIRST.key }) }, /64 hex digits/],
  [{ keys: keysWith({ role: 'raeder' }) }, /no role "raeder"[^]*reader/],
  [{ keys: keysWith({ upstreams: 'case' }) }, /no upstream "case"/],
  [{ keys: keysWith({ owner: { issuer: 'https://other.test', sub: 'a' } }) }, /no issuer/],
  [{ keys: keysWith({ until: '2040-06-30T17:00:00' }) }, /time with a zone/],
  [{ keys: keysWith({ until: '2040-02-30' }) }, /expected a date/],
  [{ keys: { ...keysWith(), twin: keysWith()['ci-bot'] } }, /ci-bot has this digest too/],
  [{ rules: [{ match: { issuer: 'gatehouse:key' }, role: 'admin' }] }, /no rule grants to a key/],
  [{ issuers: undefined }, /at least one issuer or key/],
  [{ issuers: undefined, keys: keysWith(), admin: ADMIN.admin }, /needs an issuer/],
])('%j does not start', async (changes, words) => {
  const { message } = await startGateway(changes).catch((error) => error);
  expect(message).toMatch(words);
  expect(message).not.toContain(FIRST.key);
});
