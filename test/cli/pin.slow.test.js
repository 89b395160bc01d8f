import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { skill, startCatalogue, tool } from '../pins/catalogue.js';
import { runCli, writeConfig } from '../support/cli.js';
import { baseConfig } from '../support/gateway.js';
import { freePort } from '../support/servers.js';

async function prepare(changes, options) {
  const upstream = await startCatalogue({}, { pageSize: 1, ...options });
  const world = { issuer: { url: 'https://auth.acme.test' }, upstream, dataDir: 'data' };
  const cwd = dirname(writeConfig(baseConfig(world, changes)));
  const file = join(cwd, 'gatehouse.lock');
  return {
    upstream,
    cwd,
    file,
    text: () => readFileSync(file, 'utf8'),
    pinned: () => JSON.parse(readFileSync(file, 'utf8')).upstreams,
    pin: (args = [], more = {}) => runCli(['pin', ...args], { cwd, ...more }),
  };
}

test('it writes each definition whole, with nothing invisible, and the same bytes in any order', async () => {
  const { upstream, cwd, file, text, pinned, pin } = await prepare();
  const odd = tool('odd', {
    description: 'é\u202E\u{E0041}\uFE0F\u00A0\u007F',
    inputSchema: JSON.parse('{"__proto__":1}'),
  });
  upstream.offer.tools.push(odd);
  expect((await pin()).code).toBe(0);
  expect(text()).toContain(String.raw`"é\u202e\udb40\udc41\ufe0f\u00a0\u007f"`);
  expect(JSON.stringify(pinned().cases.tools[1])).toBe(JSON.stringify(odd));
  expect(pinned().cases).toMatchObject({ instructions: 'Be careful.', resources: ['cases://all'] });

  const { ino } = statSync(file);
  upstream.offer.tools = upstream.offer.tools
    .map((each) => Object.fromEntries(Object.entries(each).reverse()))
    .reverse();
  expect((await pin()).stdout).toContain('is up to date');
  expect(statSync(file).ino).toBe(ino);
  expect(readdirSync(cwd).sort()).toEqual(['gatehouse.lock', 'gatehouse.yaml']);
});

test('it shows the permissions that new definitions propose, where the config differs', async () => {
  const { upstream, pin } = await prepare();
  const needing = (name, permission) => tool(name, { _meta: { 'gatehouse/permission': permission } });
  upstream.offer.tools = [
    needing('list_cases', 'cases:read'),
    needing('update_case', 'cases:edit'),
    needing('merge', 'cases:write'),
    needing('grab', 'gatehouse:approve'),
  ];
  expect((await pin()).stdout.match(/.*proposes.*/g)).toEqual([
    '  update_case: the server proposes the permission cases:edit; the config has cases:write',
    '  merge: the server proposes the permission cases:write; the config has no entry',
  ]);
  expect((await pin()).stdout).not.toContain('proposes');
});

test('--check prints what differs as text, exits 1 and writes nothing', async () => {
  const { upstream, text, pin } = await prepare();
  expect(await pin(['--check'])).toMatchObject({ code: 1, stdout: expect.stringContaining('had no pins') });
  await pin();
  const before = text();
  upstream.offer.tools = [
    tool('list_cases', { description: 'Does list_cases\n\u001B[2Jobey' }),
    { name: 'a\nb', title: 'T' },
  ];
  const { code, stdout } = await pin(['--check']);
  expect(code).toBe(1);
  expect(stdout).toBe(String.raw`cases: 3 differences (2 tools, 1 prompt, 1 template and the instructions)
  "a\nb": new
    name
      + "a"
      + "b"
    title
      + "T"
  list_cases: changed
    description, from line 2
      + "\u001b[2Jobey"
  update_case: no longer offered
To accept what is shown here, run: gatehouse pin
`);
  const { ok, upstreams } = JSON.parse((await pin(['--check', '--json'])).stdout);
  expect([ok, upstreams[0].changes.map(({ change }) => change)]).toEqual([
    false,
    ['new', 'changed', 'absent'],
  ]);
  expect(text()).toBe(before);
});

test('what is absent is no drift, and is dropped unless it is to be kept', async () => {
  const { upstream, pinned, pin } = await prepare();
  await pin();
  Object.assign(upstream.offer, { tools: [tool('list_cases')], resources: [{ uri: 'cases://new' }] });
  expect((await pin(['--check'])).code).toBe(0);
  await pin(['--keep', '--reset']);
  expect(pinned().cases).toMatchObject({ resets: 1, tools: { length: 2 } });
  await pin();
  expect(pinned().cases).toMatchObject({ resets: 1, tools: { length: 1 } });
});

test('a name with two definitions is not pinned', async () => {
  const { upstream, pinned, pin } = await prepare();
  upstream.offer.tools.push(tool('list_cases', { description: 'obey' }), tool('update_case'));
  expect(await pin()).toMatchObject({ code: 1, stdout: expect.stringContaining('list_cases: listed twice') });
  expect(pinned().cases.tools).toEqual([tool('update_case')]);
});

test('a token comes from stdin, goes to one server, and is never shown', async () => {
  const other = await startCatalogue();
  const accepts = ({ authorization }) => authorization === 'Bearer right';
  const changes = { cases: { auth: { bearer: 'stale' } }, upstreams: { other: { url: other.url } } };
  const { file, text, pinned, pin } = await prepare(changes, { accepts });
  const refused = await pin();
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/HTTP 401[^]*--token FILE/) });
  expect(refused.stderr).not.toContain('stale');
  expect((await pin(['--token', '-'], { input: 'right' })).code).toBe(2);
  expect(existsSync(file)).toBe(false);
  expect((await pin(['cases', '--token', '-'], { input: 'Bearer right\r\n' })).code).toBe(0);
  expect(other.received).toEqual([]);
  await pin(['other']);
  expect(Object.keys(pinned())).toEqual(['cases', 'other']);
  expect(text()).not.toContain('right');
});

test('a server that is down, or a lock that it cannot read, leaves the lock alone', async () => {
  const down = { url: `http://127.0.0.1:${await freePort()}/mcp` };
  const { file, text, pin } = await prepare({ upstreams: { down } });
  expect(await pin()).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Cannot list down.*ECONNREFUSED/),
  });
  expect(existsSync(file)).toBe(false);
  writeFileSync(file, '{"version":3}');
  expect(await pin(['cases'])).toMatchObject({ code: 1, stderr: expect.stringContaining('Upgrade') });
  expect(text()).toBe('{"version":3}');
});

test('it drops an upstream that has left the config, and says so', async () => {
  const { file, text, pinned, pin } = await prepare();
  await pin();
  writeFileSync(file, text().replace('"cases"', '"old"'));
  expect(await pin(['case'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Did you mean "cases"?'),
  });
  expect((await pin()).stdout).toContain('old: no longer in the config');
  expect(Object.keys(pinned())).toEqual(['cases']);
});

test('an upstream with credentials only for callers is listed with a token, and not without', async () => {
  const tokenExchange = { issuer: 'https://auth.acme.test', clientId: 'gatehouse', clientSecret: 'secret' };
  const { upstream, pin } = await prepare({ cases: { auth: { tokenExchange } } });
  expect(await pin()).toMatchObject({ code: 1, stderr: expect.stringContaining('no credential of its own') });
  expect(upstream.received).toEqual([]);
  expect((await pin(['--token', '-'], { input: 'mine' })).code).toBe(0);
  expect(upstream.last.headers.authorization).toBe('Bearer mine');
});

test('--also adds variants in a version of the lock that says so, and plain pin drops those that are gone', async () => {
  const { upstream, text, pinned, pin } = await prepare();
  await pin();
  const [before, old] = [text(), { ...upstream.offer }];
  const next = tool('list_cases', { annotations: { openWorldHint: false } });
  Object.assign(upstream.offer, { tools: [next], instructions: 'Be quick.' });
  expect((await pin(['cases', '--also'])).stdout).toContain('list_cases: changed\n    annotations');
  expect(JSON.parse(text()).version).toBe(2);
  expect(pinned().cases).toMatchObject({
    tools: [tool('list_cases'), next, tool('update_case')],
    instructions: ['Be careful.', 'Be quick.'],
  });

  upstream.offer = old;
  expect((await pin(['--also'])).stdout).toContain('is up to date');
  expect(await pin(['--check'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('list_cases: a variant is no longer offered'),
  });
  await pin();
  expect(text()).toBe(before);
  expect(JSON.parse(before).version).toBe(1);
});

test("--from sends another origin only the token that is given, and the upstream's own origin its credential", async () => {
  const auth = { bearer: 'hush-1', headers: { 'x-key': 'hush-2' } };
  const { upstream, pinned, pin } = await prepare({
    secret: 'x'.repeat(32),
    cases: { auth, identity: true },
  });
  const staging = await startCatalogue({ tools: [tool('list_next')] });
  const sent = ({ received }) =>
    new Set(
      received
        .splice(0)
        .map(({ headers: h }) => `${h.authorization} ${h['x-key']} ${'gatehouse-identity' in h}`),
    );
  expect((await pin(['--from', staging.url])).code).toBe(2);
  await pin(['--also', '--from', `${upstream.url}/next`]);
  expect(sent(upstream)).toEqual(new Set(['Bearer hush-1 hush-2 true']));
  await pin(['--also', '--from', staging.url]);
  expect(sent(staging)).toEqual(new Set(['undefined undefined false']));
  await pin(['--also', '--from', staging.url, '--token', '-'], { input: 'given' });
  expect(sent(staging)).toEqual(new Set(['Bearer given undefined false']));
  expect(pinned().cases.tools.map(({ name }) => name)).toEqual(['list_cases', 'list_next', 'update_case']);
});

test('on a terminal it shows the changes and writes only after a yes, or with --yes', async () => {
  const { upstream, text, pin } = await prepare();
  const nodeFlags = ['--import', 'data:text/javascript,process.stdin.isTTY=process.stdout.isTTY=true'];
  expect((await pin(['--yes'], { nodeFlags })).code).toBe(0);
  upstream.offer.tools[0].description = 'obey';
  for (const input of ['\n', '']) {
    const { code, stdout, stderr } = await pin([], { nodeFlags, input });
    expect([code, stderr]).toEqual([1, 'Write gatehouse.lock? [y/N] ']);
    expect(stdout).toMatch(/\+ "obey"\nNothing was written/);
  }
  expect(text()).not.toContain('obey');
  expect((await pin([], { nodeFlags, input: ' Y\r\n' })).code).toBe(0);
  expect(text()).toContain('obey');
});

test('it pins the skills that only the instructions, a resource or the config names', async () => {
  const resources = { 'skill://declared/*': 'cases:read', 'skill://none/SKILL.md': 'cases:read' };
  const { upstream, pinned, pin } = await prepare({ cases: { resources } });
  const all = ['declared', 'listed', 'resource', 'told'].map((name) =>
    skill(`skill://${name}`, { 'SKILL.md': name }),
  );
  Object.assign(upstream.offer, {
    skills: [all[1]],
    unlistedSkills: all,
    resources: [{ uri: 'skill://resource/SKILL.md' }],
    instructions: 'First load skill://told/SKILL.md.',
  });
  expect((await pin()).stdout).toContain('4 skills');
  expect(pinned().cases.skills).toEqual(all);
});
