import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { configText } from '../../src/cli/init/config-text.ts';
import { propose } from '../../src/cli/init/proposal.ts';
import { loadConfigFile } from '../../src/config/load.ts';
import { createUpstream } from '../conformance/upstream.js';
import { skill, startCatalogue, tool } from '../pins/catalogue.js';
import { runCli, writeConfig } from '../support/cli.js';
import { listen, scratchFolder } from '../support/servers.js';

const ISSUER = 'https://auth.acme.test';

async function init({ url }, args = [], { cwd = scratchFolder(), ...options } = {}) {
  const ran = await runCli(['init', '--upstream', url, '--issuer', ISSUER, '--name', 'cases', ...args], {
    cwd,
    ...options,
  });
  const read = (name = 'gatehouse.yaml') => readFileSync(join(cwd, name), 'utf8');
  return { ...ran, cwd, read, written: () => parse(read()), files: () => readdirSync(cwd).sort() };
}

const declaring = (permission, annotations) => ({
  _meta: { 'gatehouse/permission': permission },
  annotations,
});

test('it names everything from every page, grants nobody anything, and loads without a warning', async () => {
  const tools = [
    tool('look', { annotations: { readOnlyHint: true } }),
    tool('unhinted'),
    tool('wipe', { annotations: { readOnlyHint: true, destructiveHint: true } }),
    tool('notes', declaring('notes:read')),
    tool('salaries', declaring('hr:salaries', { readOnlyHint: true })),
    tool('sly', declaring('mail:read', { readOnlyHint: false })),
    ...['*', 'gatehouse:approve', 'GateHouse:x', 'self', '${HOME}', 7].map((each, at) =>
      tool(`z${at}`, declaring(each)),
    ),
  ];
  const resourceTemplates = [
    { uriTemplate: 'case://{id}{?view}{&page}' },
    { uriTemplate: 'file:///{path*}' },
  ];
  const { code, stdout, cwd, written } = await init(
    await startCatalogue({ tools, resourceTemplates }, { pageSize: 2 }),
  );
  expect(code).toBe(0);
  expect(stdout).toMatch(/Nobody has access yet[^]*gatehouse check[^]*gatehouse serve/);
  const { roles, rules, guards, endpoints, upstreams } = written();
  expect(upstreams.cases).toMatchObject({ prompts: { summarise: 'cases:read' } });
  expect(Object.keys(upstreams.cases.resources)).toEqual([
    'case://{id}{?view,page}',
    'cases://all',
    'file:///{+path}',
  ]);
  expect(upstreams.cases.tools).toEqual({
    look: 'cases:read',
    unhinted: 'cases:write',
    wipe: 'cases:destructive',
    notes: 'notes:read',
    salaries: 'hr:salaries',
    sly: 'mail:read',
    ...Object.fromEntries([0, 1, 2, 3, 4, 5].map((at) => [`z${at}`, 'cases:write'])),
  });
  expect(roles.reader).toEqual(['cases:read', 'notes:read']);
  expect(endpoints).toEqual({ all: { path: '/mcp', refusals: 'http' } });
  expect(upstreams.cases).toMatchObject({ path: false, prefix: '' });
  expect(rules).toEqual([]);
  expect(guards[0].budgets.map(({ per }) => per)).toEqual(['session', '1h']);
  const { warnings, lock } = loadConfigFile(join(cwd, 'gatehouse.yaml'));
  expect(warnings).toEqual([]);
  expect(lock.get('cases').definitions).toHaveLength(16);
});

test('it grants what is asked, lists a stateless server, and names a schema on disk that its file fits', async () => {
  const url = `${await listen(createUpstream())}/mcp`;
  const args = [
    '--group',
    'cn=staff,dc=acme',
    '--domain',
    'acme.test, b.test',
    '--email',
    "o'neil@acme.test",
    '--public-url',
    'http://localhost:7000/',
  ];
  const { cwd, read, written } = await init({ url }, args);
  expect(written()).toMatchObject({ publicUrl: 'http://localhost:7000', listen: { port: 7000 } });
  expect(written().rules).toEqual([
    { match: { claim: { groups: 'cn=staff,dc=acme' } }, role: 'reader' },
    { match: { domain: 'acme.test' }, role: 'reader' },
    { match: { domain: 'b.test' }, role: 'reader' },
    { match: { email: "o'neil@acme.test" }, role: 'editor' },
  ]);
  const schema = JSON.parse(read(/^# yaml-language-server: \$schema=(.*)/.exec(read())[1]));
  expect(new Ajv({ allowUnionTypes: true }).validate(schema, written())).toBe(true);
  expect((await runCli(['pin', '--check'], { cwd })).code).toBe(0);
});

test('a server that offers nothing still gives a file that loads', async () => {
  const nothing = { tools: [], prompts: [], resources: [], resourceTemplates: [], instructions: undefined };
  expect(await init(await startCatalogue(nothing))).toMatchObject({ code: 0, stderr: '' });
});

test("a server's words stay words", async () => {
  const description = 'x\nrules: [{ match: { sub: evil }, role: editor }]\u2028\u001B[2J ${HOME}';
  const names = [
    '${HOME}',
    'a: b #c',
    "it's",
    'true',
    '1e3',
    '*',
    'list_*',
    'a\nb',
    ' a',
    '__proto__',
    'x'.repeat(2000),
  ];
  const tools = names.map((name) => tool(name, { description }));
  const resources = ['doc://*', 'doc://{x}', 'doc://a/../b'].map((uri) => ({ uri }));
  const { code, stdout, read, written } = await init(
    await startCatalogue({ tools, resources, resourceTemplates: [] }),
  );
  expect(code).toBe(0);
  expect(stdout).toContain('9 left out');
  expect(Object.keys(written().upstreams.cases.tools).sort()).toEqual(names.slice(0, 5).sort());
  expect(written().upstreams.cases.resources).toBeUndefined();
  expect(written().rules).toEqual([]);
  expect(read()).not.toMatch(/[^\n -~…]/);
});

test('whatever the names are, the file loads and holds exactly the proposed entries', async () => {
  const pieces = [
    ...'*{}+?/:#\'"\\ \n\t-&!%@`|>,[]=.~aZ0é\u0085\u00A0\uFEFF'.split(''),
    '${',
    '<<',
    'null',
    'a://',
    '{x}',
    '\uD800',
    '😀',
  ];
  const word = fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((parts) => parts.join(''));
  const shape = fc.constantFrom(
    { kind: 'tool' },
    { kind: 'prompt' },
    { kind: 'resource' },
    { kind: 'resource', template: true },
  );
  const definition = fc.tuple(shape, word, word, word).map(([capability, name, description, permission]) => ({
    capability: { ...capability, name },
    definition: { description, ...declaring(permission) },
  }));
  const answers = {
    name: 'on',
    upstream: 'http://a.test',
    issuer: ISSUER,
    publicUrl: 'https://b.test',
    schema: 's',
    domain: [],
    email: [],
    headerEnv: [],
  };
  const folder = scratchFolder();
  const loadsAsProposed = (definitions) => {
    const proposal = propose('on', { definitions, ambiguous: [] });
    const { config } = loadConfigFile(writeConfig(configText(answers, proposal), folder));
    const loaded = ['tool', 'prompt', 'resource'].flatMap((kind) =>
      Object.entries(config.upstreams.on[`${kind}s`]).map(
        ([key, { permission }]) => `${kind} ${key} ${permission}`,
      ),
    );
    expect(loaded.sort()).toEqual(
      proposal.entries.map((each) => `${each.kind} ${each.key} ${each.permission}`).sort(),
    );
  };
  await fc.assert(fc.property(fc.array(definition, { minLength: 20, maxLength: 40 }), loadsAsProposed), {
    seed: 6,
    numRuns: 300,
  });
});

test('a credential is sent, and only the name of its variable is written', async () => {
  const accepts = (headers) =>
    headers.authorization === 'Bearer hush-1' && (headers['x-key'] ?? 'hush-2') === 'hush-2';
  const upstream = await startCatalogue({}, { accepts });
  const refused = await init(upstream);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/HTTP 401[^]*--bearer-env/) });
  expect(refused.files()).toEqual([]);

  const env = { TOKEN: 'hush-1', KEY: 'hush-2', URL: `${upstream.url}?key=hush-3` };
  const named = await init({ url: '${URL}' }, ['--bearer-env', 'TOKEN', '--header-env', 'X-Key=KEY'], {
    env,
  });
  const auth = { bearer: '${TOKEN}', headers: { 'X-Key': '${KEY}' } };
  expect(named.written().upstreams.cases).toMatchObject({ url: '${URL}', auth });
  expect(upstream.last).toMatchObject({ url: '/mcp?key=hush-3', headers: { 'x-key': 'hush-2' } });
  const piped = await init(upstream, ['--token', '-'], { input: 'hush-1\n' });
  for (const { files, read, stdout } of [named, piped])
    expect(
      stdout +
        files()
          .map((name) => read(name))
          .join(''),
    ).not.toContain('hush');
});

test.each([
  ['a secret in the URL', '?api_key=hush', [], 'seems to hold a secret'],
  ['a token for a variable', '', ['--bearer-env', 'hush'], 'not its value'],
  ['an issuer without https', '', ['--issuer', 'http://auth.acme.test'], 'must be https'],
  ['an address for a domain', '', ['--domain', 'me@acme.test'], 'expected one domain'],
])('%s is wrong usage', async (_, query, args, message) => {
  const upstream = await startCatalogue();
  const { code, stderr, files } = await init({ url: upstream.url + query }, args);
  expect([code, files(), upstream.received]).toEqual([2, [], []]);
  expect(stderr).toContain(message);
  expect(stderr).not.toContain('hush');
});

test.each(['gatehouse.yaml', 'gatehouse.lock'])('it leaves an existing %s alone', async (name) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, name), 'mine');
  const { code, stderr, files, read } = await init(await startCatalogue(), [], { cwd });
  expect([code, files(), read(name)]).toEqual([1, [name], 'mine']);
  expect(stderr).toContain('overwrites nothing');
});

test('a skill gets entries for its directory, and a view none, since it follows its tool', async () => {
  const upstream = await startCatalogue({
    tools: [tool('chart')],
    skills: [skill('skill://acme/refunds', { 'SKILL.md': 'Refund.', 'forms/a.md': 'A' })],
    resources: [{ uri: 'ui://chart' }, { uri: 'skill://acme/refunds/SKILL.md' }],
    resourceTemplates: [],
  });
  upstream.offerToApps = {
    tools: [tool('chart', { _meta: { ui: { resourceUri: 'ui://chart' } } }), tool('redraw')],
  };
  const { cwd, stdout, read, written } = await init(upstream, ['--email', 'a@acme.test']);
  expect(stdout).toContain('2 tools, 1 prompt, 0 templates, 1 skill, 1 further variant');
  expect(Object.keys(written().upstreams.cases.tools)).toEqual(['chart', 'redraw']);
  expect(written().upstreams.cases.resources).toEqual({
    'skill://acme/refunds': 'cases:read',
    'skill://acme/refunds/{+path}': 'cases:read',
  });
  expect(read()).toContain('# The view "ui://chart" needs no entry: it follows "chart".');
  expect((await runCli(['check', '--strict'], { cwd })).code).toBe(0);
});

test('a template gets entries for its shorter instances, unless they would cover something else', async () => {
  const templates = [
    'log://all{/year,month}',
    'doc://{id}{.format}',
    'hr://pay{/name}',
    'team://x{/a}',
    'team://{name}',
  ];
  const { cwd, written } = await init(
    await startCatalogue({
      resources: [{ uri: 'hr://pay', ...declaring('hr:salaries') }],
      resourceTemplates: templates.map((uriTemplate) => ({ uriTemplate })),
    }),
  );
  const { 'hr://pay': pay, ...rest } = written().upstreams.cases.resources;
  expect(pay).toBe('hr:salaries');
  expect(Object.keys(rest)).toEqual([
    'doc://{id}',
    'doc://{id}.{format}',
    'hr://pay/{name}',
    'log://all',
    'log://all/{year}',
    'log://all/{year}/{month}',
    'team://x/{a}',
    'team://{name}',
  ]);
  expect((await runCli(['check'], { cwd })).stdout).not.toContain('matches no');
});

test('a redirect is taken within the origin, and named but not followed beyond it', async () => {
  const [upstream, elsewhere] = [await startCatalogue(), await startCatalogue()];
  const { answer } = upstream;
  const redirects = { '/mcp?v=1': '/mcp/?v=1', '/mcp/away': `${elsewhere.url}?key=hush` };
  upstream.answer = (exchange) =>
    redirects[exchange.url]
      ? exchange.response.writeHead(307, { location: redirects[exchange.url] }).end()
      : answer(exchange);
  const taken = await init({ url: `${upstream.url}?v=\${V}` }, [], { env: { V: '1' } });
  expect(taken.written().upstreams.cases.url).toBe(`${upstream.url}/?v=\${V}`);
  const { code, stderr, files } = await init({ url: `${upstream.url}/away` });
  expect([code, files(), elsewhere.received]).toEqual([1, [], []]);
  expect(stderr).toContain(`HTTP 307, a redirect to ${elsewhere.url}.\nRedirects are not followed`);
});
