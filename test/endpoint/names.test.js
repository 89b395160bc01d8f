import { describe, expect, test } from 'vitest';
import { loadConfigFile } from '../../src/config/load.ts';
import { reasonOf } from '../support/caller.js';
import { baseConfig, PEOPLE } from '../support/gateway.js';
import {
  ANY,
  behindOneUrl,
  namesIn,
  startEndpoint,
  startMember,
  startPair,
  startPinned,
  textOf,
  tool,
  writeProject,
} from './world.js';

const url = 'http://127.0.0.1:1/mcp';
function problemsOf(upstreams, top, pinned) {
  const world = { issuer: { url: 'https://auth.acme.test' }, upstream: { url }, dataDir: 'data' };
  const file = writeProject(baseConfig(world, behindOneUrl(upstreams, top)), pinned);
  try {
    return loadConfigFile(file).warnings.map(({ message }) => `warning: ${message}`);
  } catch (error) {
    return error.problems.map(({ message }) => message);
  }
}

describe('at load', () => {
  test.each([
    [
      'two exact names that meet',
      { a: { url, tools: { b_c: 'cases:read' } }, a_b: { url, tools: { c: 'cases:read' } } },
      'the tool c of a_b and b_c of a would both be a_b_c',
    ],
    [
      'an as that another tool of the member has',
      { a: { url, tools: { x: { permission: 'cases:read', as: 'x_y' }, x_y: 'cases:read' } } },
      'the tool x_y of a and x of a would both be a_x_y',
    ],
    [
      'patterns that overlap under one prefix',
      { a: { url, prefix: '', tools: ANY }, b: { url, prefix: '', tools: { 'get_*': 'cases:read' } } },
      'b has the prefix of a, and a name can fit both get_* and *',
    ],
    [
      'one URI pattern on two members',
      {
        a: { url, resources: { 'x://{id}': 'cases:read' } },
        b: { url, resources: { 'x://{key}': 'cases:read' } },
      },
      'a declares the same URIs',
    ],
    [
      'as on a pattern',
      { a: { url, tools: { '*': { permission: 'cases:read', as: 'x' } } } },
      'as needs an entry that names one tool or prompt',
    ],
    [
      'a long name',
      { a: { url, tools: { ['x'.repeat(39)]: 'cases:read' } } },
      `warning: a_${'x'.repeat(39)} has over 40 characters, which some clients cut or refuse`,
    ],
  ])('%s is reported', (_, upstreams, message) => expect(problemsOf(upstreams)).toEqual([message]));

  test('pinned names that meet are refused, until one is hidden', () => {
    const pinned = { a: { tools: [tool('b_c')] }, a_b: { tools: [tool('c')] } };
    expect(problemsOf({ a: { url, tools: ANY }, a_b: { url, tools: ANY } }, {}, pinned)).toEqual([
      'the tool c of a_b and b_c of a would both be a_b_c',
    ]);
    expect(
      problemsOf({ a: { url, tools: { ...ANY, b_c: false } }, a_b: { url, tools: ANY } }, {}, pinned),
    ).toEqual([]);
  });

  test.each([
    [{ all: { path: '/mcp', upstreams: ['a', 'nope'] } }, 'there is no upstream nope'],
    [{ a: { path: '/mcp' } }, 'an upstream has this name too'],
    [{ all: { path: '/a/mcp' } }, 'the endpoint all has the path /a/mcp too'],
    [{ all: { path: '/admin/mcp' } }, 'the admin API has /admin'],
  ])('the endpoints %j are refused', (endpoints, message) =>
    expect(problemsOf({ a: { url, tools: ANY } }, { endpoints })).toEqual([message]),
  );
});

test('a tool appears under its prefix, its as and its description, and reaches its server by its own name', async () => {
  const files = await startMember('files', {
    tools: [tool('read_text_file', { description: 'theirs' }), tool('stat.all'), tool('move')],
    prompts: [{ name: 'tidy' }],
  });
  const gateway = await startEndpoint({
    files: {
      url: files.url,
      path: false,
      prefix: 'f-',
      tools: {
        read_text_file: { permission: 'cases:read', as: 'read', description: 'ours' },
        'stat.all': 'cases:read',
      },
      prompts: ANY,
    },
  });
  const bob = await gateway.bob.inSession();
  expect((await bob.ask('tools/list')).json.result).toEqual({
    tools: [tool('f-read', { description: 'ours' }), tool('f-stat_all')],
  });
  expect(textOf(await bob.call('f-read'))).toBe('files read_text_file');
  expect(textOf(await bob.call('f-stat_all'))).toBe('files stat.all');
  expect((await bob.ask('prompts/get', { name: 'f-tidy' })).json.result.description).toBe('files tidy');
  await bob.ask('completion/complete', {
    ref: { type: 'ref/prompt', name: 'f-tidy' },
    argument: { name: 'x', value: '' },
  });
  expect(files.last.message.params.ref).toEqual({ type: 'ref/prompt', name: 'tidy' });

  for (const name of ['f-read_text_file', 'read', 'f-move']) expect((await bob.call(name)).status).toBe(403);
  expect(files.calls).toHaveLength(2);
  expect((await (await gateway.as(PEOPLE.bob, '/files/mcp')).call('stat.all')).status).toBe(404);
  expect(gateway.records('attempt')[0]).toMatchObject({
    endpoint: 'all',
    upstream: 'files',
    capability: 'read_text_file',
    calledAs: 'f-read',
  });
});

test('a large call is renamed and keeps every other byte', async () => {
  const { bob, a } = await startPair();
  const body = (name) =>
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":{"n":9007199254740993,"s":"${'é'.repeat(200_000)}"}}}`;
  await (await bob.inSession()).post(body('a_read'));
  expect(a.calls[0].body).toBe(body('read'));
});

test('Mcp-Name is recomputed after renaming, and must match the name that the client used', async () => {
  const { bob, a } = await startPair();
  const session = await bob.inSession();
  expect(reasonOf(await session.call('a_read', {}, { 'mcp-name': 'read' }))).toBe('header_mismatch');
  await session.call('a_read', {}, { 'mcp-name': 'a_read' });
  expect(a.calls.map(({ headers }) => headers['mcp-name'])).toEqual(['read']);
});

test('an unknown name and a forbidden one get the same answer', async () => {
  const { bob, mallory, a, b } = await startPair();
  for (const caller of [bob, mallory]) {
    for (const name of ['a_write', 'a_nothing', 'z_write']) {
      const { status, json } = await caller.call(name);
      expect([status, json.error]).toEqual([
        403,
        {
          code: -31403,
          message: `policy_denied: the tool ${name} is not available to you.`,
          data: { error: 'forbidden', reason: 'policy_denied' },
        },
      ]);
    }
  }
  expect((await mallory.ask('initialize', {})).status).toBe(403);
  expect([...a.received, ...b.received]).toEqual([]);
});

test("a tool that a server adds under another's public name is not listed, and gets no call", async () => {
  const a = await startMember('a', { tools: [tool('b_c'), tool('b_d')] });
  const ab = await startMember('a_b', { tools: [tool('c')] });
  const gateway = await startEndpoint({
    a: { url: a.url, tools: ANY },
    a_b: { url: ab.url, tools: { c: 'cases:read' } },
  });
  const bob = await gateway.bob.inSession();
  expect(namesIn(await bob.ask('tools/list'))).toEqual(['a_b_d', 'a_b_c']);
  expect(textOf(await bob.call('a_b_c'))).toBe('a_b c');
  expect(a.calls).toEqual([]);
});

test('an App calls its tool by the bare name, and its view and opaque URIs find their member', async () => {
  const view = tool('chart', { _meta: { ui: { resourceUri: 'ui://chart/view' } } });
  const lists = {
    tools: [
      view,
      tool('refresh', { _meta: { ui: { visibility: ['app'] } } }),
      tool('ask', { _meta: { ui: { visibility: ['model'] } } }),
    ],
  };
  const [app, other] = [
    await startMember('app', lists),
    await startMember('other', { tools: [tool('plain')] }),
  ];
  const gateway = await startPinned(
    {
      app: { url: app.url, tools: ANY },
      other: { url: other.url, tools: ANY, resources: { 'urn:thing:*': 'cases:read' } },
    },
    { app: lists, other: { tools: [tool('plain')] } },
  );
  const bob = await gateway.bob.inSession();
  expect(namesIn(await bob.ask('tools/list'))).toEqual([
    'app_chart',
    'app_refresh',
    'app_ask',
    'other_plain',
  ]);
  expect(textOf(await bob.call('refresh'))).toBe('app refresh');
  for (const name of ['ask', 'plain']) expect((await bob.call(name)).status).toBe(403);
  expect((await bob.read('ui://chart/view')).json.result.contents).toEqual([
    { uri: 'ui://chart/view', text: 'app' },
  ]);
  expect((await bob.read('urn:thing:7')).json.result.contents[0].text).toBe('other');
});

test("the endpoint's scopes and a member's own both apply", async () => {
  const a = await startMember('a', { tools: [tool('read')] });
  const gateway = await startEndpoint(
    { a: { url: a.url, tools: ANY, scopes: 'member' } },
    { endpoints: { all: { path: '/mcp', upstreams: 'a', scopes: 'shared' } } },
  );
  const withScope = (scope) => gateway.as({ ...PEOPLE.bob, scope });
  for (const scope of ['member', 'shared'])
    expect(reasonOf(await (await withScope(scope)).call('a_read'))).toBe('insufficient_scope');
  expect(namesIn(await (await withScope('shared')).ask('tools/list'))).toEqual([]);
  expect(a.received).toEqual([]);
  expect(textOf(await (await (await withScope('member shared')).inSession()).call('a_read'))).toBe('a read');
  const metadata = await fetch(`${gateway.url}/.well-known/oauth-protected-resource/mcp`);
  expect((await metadata.json()).scopes_supported).toEqual(['shared', 'member']);
});

test('a skill is listed and read from the member that declares its URI', async () => {
  const skill = {
    uri: 'skill://triage/SKILL.md',
    frontmatter: { name: 'triage', description: 'Triages.' },
    resources: 'dynamic',
  };
  const [a, b] = [await startMember('a', { skills: [skill] }), await startMember('b', { skills: [skill] })];
  const gateway = await startEndpoint({
    a: { url: a.url, resources: { 'skill://{+path}': 'cases:read' } },
    b: { url: b.url, resources: { 'skill://triage/{+path}': 'cases:read' } },
  });
  const bob = await gateway.bob.inSession();
  expect((await bob.ask('skills/list')).json.result.skills).toEqual([skill]);
  expect((await bob.read(skill.uri)).json.result.contents[0].text).toBe('b');
  await bob.ask('skills/get', { uri: skill.uri });
  expect([a, b].map((member) => member.got('skills/get').length)).toEqual([0, 1]);
});

test('names that differ only in replaced characters stay apart', async () => {
  const a = await startMember('a', { tools: [tool('读取'), tool('写入')] });
  const gateway = await startEndpoint({
    a: { url: a.url, tools: { 读取: 'cases:read', 写入: 'cases:read' } },
  });
  const bob = await gateway.bob.inSession();
  const names = namesIn(await bob.ask('tools/list'));
  expect(names).toEqual(Array(2).fill(expect.stringMatching(/^a_{4}[\da-f]{6}$/)));
  expect(textOf(await bob.call(names[1]))).toBe('a 写入');
});
