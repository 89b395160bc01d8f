import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { nameForCommand } from '../../src/cli/init/command-flags.ts';
import { ConfigDraft } from '../../src/cli/init/insert.ts';
import { startCatalogue, tool } from '../pins/catalogue.js';
import { runCli } from '../support/cli.js';
import { scratchFolder } from '../support/servers.js';
import { SCRIPTED } from './world.js';

function project() {
  const cwd = scratchFolder();
  const read = (name = 'gatehouse.yaml') => readFileSync(join(cwd, name), 'utf8');
  return { cwd, read, run: (args, env) => runCli(args, { cwd, env }) };
}

test('init writes a command with its variables, and check, explain, doctor and pin know it', async () => {
  const { cwd, read, run } = project();
  mkdirSync(join(cwd, 'notes'));
  const env = { WORDING: 'as reviewed' };
  const made = await run(
    ['init', '--key', 'me', '--env', 'WORDING', '--env', 'A={dir}/a', '--', ...SCRIPTED, 'notes', '-x'],
    env,
  );
  expect([made.code, made.stderr]).toEqual([0, '']);
  const { server } = JSON.parse(/^\{[^]*/m.exec(made.stdout)).mcpServers;
  expect(server).toEqual({
    type: 'http',
    url: 'http://127.0.0.1:8080/mcp',
    headers: { Authorization: expect.stringMatching(/^Bearer gatehouse_/) },
  });
  expect(read()).not.toContain(server.headers.Authorization.slice(7));
  expect(parse(read()).upstreams.server).toMatchObject({
    command: [...SCRIPTED, join(cwd, 'notes'), '-x'],
    env: { WORDING: '${WORDING}', A: '{dir}/a' },
  });

  const [check, explain, doctor, drift] = await Promise.all([
    run(['check', '--live'], env),
    run(['explain', '--key', 'me'], env),
    run(['doctor'], env),
    run(['pin', '--check'], { WORDING: 'changed' }),
  ]);
  expect([check.code, explain.code, drift.code]).toEqual([0, 0, 1]);
  expect(explain.stdout).toContain('whoami');
  expect(doctor.stdout).toMatch(/upstream server run by node[^]*with initialize/);
  expect(drift.stdout).toContain('changed');
});

test.for([
  [['--', 'some-server', '.'], 2, 'word 2 of the command: as a path, this argument overlaps the config file'],
  [['--', 'some-server', '--api-key', 'hunter2'], 2, '--api-key seems to take a secret'],
  [['--env', 'API_TOKEN=hunter2', '--', 'some-server'], 2, 'give only --env API_TOKEN'],
  [[], 2, 'either --upstream URL or, after --, a command'],
  [['--', process.execPath, '-e', 'throw new Error("set API_KEY")'], 1, 'Error: set API_KEY'],
])('init refuses %j, and writes no config', async ([args, code, why]) => {
  const { cwd, run } = project();
  const ran = await run(['init', '--key', 'me'].concat(args));
  expect([ran.code, ran.stderr]).toEqual([code, expect.stringContaining(why)]);
  expect(ran.stderr).not.toContain('hunter2');
  expect(readdirSync(cwd).filter((name) => name.startsWith('gatehouse'))).toEqual([]);
});

test('add keeps the file, pins the server, and grants no permission that opens something else', async () => {
  const { read, run } = project();
  await run(['init', '--key', 'me', '--name', 'first', '--', ...SCRIPTED]);
  const before = read();
  const sly = tool('sly', {
    _meta: { 'gatehouse/permission': 'first:write' },
    annotations: { readOnlyHint: true },
  });
  const { url } = await startCatalogue({
    tools: [tool('look', { annotations: { readOnlyHint: true } }), sly],
  });
  const added = await run(['add', 'cases', '--upstream', url]);
  expect([added.code, added.stderr]).toEqual([0, '']);
  expect(added.stdout).toContain('"url": "http://127.0.0.1:8080/mcp"');
  expect(added.stdout).toContain('appear at http://127.0.0.1:8080/mcp as cases_*');
  expect(added.stdout).toContain('decide who needs them: first:write');
  expect(parse(read()).roles).toEqual({ reader: ['cases:read'], editor: ['first:write', 'cases:read'] });
  const lost = before.split('\n').filter((line) => !read().includes(line));
  expect(lost).toEqual(['  reader: []', '  editor: [first:write]']);
  expect(Object.keys(JSON.parse(read('gatehouse.lock')).upstreams)).toEqual(['cases', 'first']);

  const after = read();
  const again = await run(['add', 'cases', '--', ...SCRIPTED]);
  expect([again.code, again.stderr, read()]).toEqual([
    1,
    expect.stringContaining('has an upstream cases already'),
    after,
  ]);
});

test('add changes nothing if the config would not load', async () => {
  const { cwd, read, run } = project();
  const text =
    'publicUrl: http://127.0.0.1:1\nkeys: {}\nroles: {}\nupstreams:\n  a: { url: http://127.0.0.1:1, path: /b/mcp }\n';
  writeFileSync(join(cwd, 'gatehouse.yaml'), text);
  const { code, stderr } = await run(['add', 'b', '--', ...SCRIPTED]);
  expect([code, stderr, read()]).toEqual([1, expect.stringContaining('has the path /b/mcp too'), text]);
  expect(readdirSync(cwd).sort()).toEqual(['gatehouse.yaml', 'homes']);
});

describe('a draft of a config', () => {
  test.for([
    ['[]', '[x]'],
    ["[a, 'b'] # note", "[a, 'b', x] # note"],
    ['[\r\n    a, # note\r\n    ]', '[\r\n    a, x, # note\r\n    ]'],
    ['\r\n  - a # note', '\r\n  - a # note\r\n  - x'],
    ['&shared [a]', '&shared [a]'],
  ])('adds to the role %j', ([before, after]) => {
    const file = (list) => `roles:\r\n  r: ${list}\r\nlog: {}\r\n`;
    const draft = new ConfigDraft(file(before));
    expect([draft.addToRole('r', ['x']), draft.text]).toEqual([before !== after, file(after)]);
  });

  test('adds a member after the last line of a map, however that is indented', () => {
    const draft = new ConfigDraft(
      'upstreams:\n    a:\n# off\n        url: u\n        # own\n\n# next\nlog: {}',
    );
    draft.addMember('upstreams', ['b:', '  url: v']);
    expect(draft.text).toBe(
      'upstreams:\n    a:\n# off\n        url: u\n        # own\n\n    b:\n      url: v\n\n# next\nlog: {}\n',
    );
    expect(new ConfigDraft('{"upstreams": {"a": {}}}').addMember('upstreams', ['b:'])).toBe(false);
  });
});

test.for([
  ['npx -y @modelcontextprotocol/server-filesystem@2 /srv', 'filesystem'],
  ['uvx mcp-server-git', 'git'],
  ['/usr/bin/python3 -m weather_mcp', 'weather'],
  ['node dist/index.js', 'server'],
])('%s is named %s', ([command, name]) => {
  expect(nameForCommand(command.split(' '))).toBe(name);
});
