import { realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, writeConfig } from '../support/cli.js';
import { desktop, isRunning, reasonOf, SCRIPTED, textOf } from './desktop.js';

const valueOf = ({ result }) => JSON.parse(textOf(result));
/** As `npx` does, the shell starts the server and stays. */
const UNDER_A_SHELL = ['sh', '-c', '"$0" "$1"; exit $?', ...SCRIPTED];

test.each([
  ['is killed with SIGKILL', ({ child }) => child.kill('SIGKILL')],
  ['gets SIGTERM', ({ child }) => child.kill('SIGTERM')],
  ['loses its client', ({ child }) => child.stdin.end()],
])('a wrap that %s leaves no server running, even one that will not go', async (_, end) => {
  const wrap = desktop().start([], UNDER_A_SHELL);
  const pid = valueOf(await wrap.call('linger'));
  expect(isRunning(pid)).toBe(true);
  end(wrap);
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test("the server keeps the user's environment and folder, but not the key", async () => {
  const machine = desktop({ GATEHOUSE_KEY: 'gatehouse_secret', MY_TOKEN: 'mine' });
  const { cwd, env } = valueOf(await machine.start().call('whereabouts'));
  expect(cwd).toBe(realpathSync(machine.home));
  expect(env).toMatchObject({ MY_TOKEN: 'mine' });
  expect(env).not.toHaveProperty('GATEHOUSE_KEY');
});

test('a 20 MB line is delivered, a larger one fails its own request, and a flood on stderr is passed on', async () => {
  const machine = desktop();
  const wrap = machine.start();
  expect(valueOf(await wrap.call('large', { size: 20e6 }))).toHaveLength(10e6);
  expect(reasonOf(await wrap.call('large', { size: 34e6 }))).toBe('upstream_invalid_answer');
  expect(reasonOf(await wrap.call('echo', { text: 'x'.repeat(34e6) }))).toBe('request_too_large');
  expect(valueOf(await wrap.call('shout', { size: 5e6 }))).toBe('done');
  await expect.poll(() => wrap.stderr.replaceAll(/^gatehouse: .*\n/gm, '').length).toBe(5e6);
  expect(machine.calls()).toEqual(['large', 'large', 'shout']);
});

test('server/discover is passed, a second initialize is answered without the server, and an id is used once', async () => {
  const machine = desktop();
  const wrap = machine.start();
  const _meta = { 'io.modelcontextprotocol/protocolVersion': '2026-07-28' };
  expect((await wrap.ask('server/discover', { _meta })).error).toEqual({
    code: -32601,
    message: 'Method not found',
  });
  const [first, second] = [await wrap.initialize(), await wrap.initialize()];
  expect(second.result).toEqual(first.result);

  wrap.send({ id: 'twice', method: 'tools/call', params: { name: 'say', arguments: { lines: [] } } });
  expect(reasonOf(await wrap.call('echo', {}, 'twice'))).toBe('invalid_request');
  wrap.send({ method: 'notifications/cancelled', params: { requestId: 'twice' } });
  await expect
    .poll(() => machine.receivedLines().map((line) => JSON.parse(line).method))
    .toEqual(['server/discover', 'initialize', 'tools/call', 'notifications/cancelled']);
});

test('requests that are piped in get their answers, though stdin ends at once', async () => {
  const wrap = desktop().start();
  for (const id of [1, 2, 3]) wrap.send({ id, method: 'tools/call', params: { name: 'echo' } });
  wrap.child.stdin.end();
  expect(await wrap.exited).toBe(0);
  expect(wrap.messages.map(({ id, result }) => result && id)).toEqual([1, 2, 3]);
});

test('a server that crashes fails its call and ends the wrap with its code', async () => {
  const machine = desktop();
  const wrap = machine.start(['--name', 'flaky']);
  expect((await wrap.call('crash')).error.message).toMatch(
    /^upstream_unreachable: the server exited with code 3/,
  );
  expect(await wrap.exited).toBe(3);
  expect(machine.records('flaky.1').map(({ event }) => event)).toEqual([
    'run.opened',
    'attempt',
    'failure',
    'run.closed',
  ]);
});

test.each([
  [['no-such-program'], /no-such-program could not be started: there is no such program/],
  [['sh', '-c', 'echo missing API key >&2; exit 2'], /missing API key\n.*the server exited with code 2/s],
])('%j ends with a message on stderr alone', async (command, message) => {
  const wrap = desktop().start([], command);
  expect(await wrap.exited).toBeGreaterThan(0);
  expect([wrap.stderr, wrap.lines]).toEqual([expect.stringMatching(message), []]);
});

test('wraps that start at once share a window budget, and each has a chain that verifies', async () => {
  const machine = desktop();
  const policy = writeConfig({ guards: [{ name: 'daily', budgets: [{ calls: 10, per: '24d' }] }] });
  const wraps = [1, 2, 3, 4].map(() => machine.start(['--name', 'same', '--policy', policy]));
  const answers = await Promise.all(wraps.flatMap((wrap) => [1, 2, 3, 4, 5].map(() => wrap.call('echo'))));
  expect(answers.map(reasonOf).filter(Boolean)).toEqual(Array(10).fill('budget_exhausted'));
  expect(machine.calls()).toHaveLength(10);
  await Promise.all(wraps.map(({ child, exited }) => (child.stdin.end(), exited)));

  expect(reasonOf(await machine.start(['--name', 'same', '--policy', policy]).call('echo'))).toBe(
    'budget_exhausted',
  );
  expect(machine.chains()).toEqual(['same.1', 'same.2', 'same.3', 'same.4']);
  const { stdout, code } = await runCli([
    'audit',
    'verify',
    '--data-dir',
    join(machine.state, 'wraps', 'same.1'),
  ]);
  expect([code, stdout]).toEqual([0, expect.stringContaining('intact')]);
});

test('a policy file and the flags both narrow, and a call that needs approval is refused', async () => {
  const machine = desktop();
  const policy = writeConfig({
    upstreams: {
      s: {
        tools: { echo: { when: 'args.n < 3' }, crash: false },
        resources: { 'file:///etc/{+rest}': false },
      },
    },
  });
  const wrap = machine.start([
    '--name',
    's',
    '--policy',
    policy,
    '--require-approval',
    'send_*',
    '--deny-prompts',
    'p',
  ]);
  const reasons = await Promise.all([
    wrap.call('echo', { n: 3 }),
    wrap.call('crash'),
    wrap.call('send_mail'),
    wrap.ask('prompts/get', { name: 'p' }),
    wrap.ask('resources/read', { uri: 'file:///etc/passwd' }),
  ]);
  expect(reasons.map(reasonOf)).toEqual([
    'argument_denied',
    'policy_denied',
    'approval_denied',
    'tool_denied',
    'policy_denied',
  ]);
  expect(machine.receivedLines()).toEqual([]);
  expect(valueOf(await wrap.call('echo', { n: 2 }))).toEqual({ n: 2 });
  expect((await wrap.ask('resources/read', { uri: 'file:///srv/a b.txt?x=1' })).result.contents).toHaveLength(
    1,
  );
});

test.each([
  ['upstreams:\n  file: {}', /:1:1: .*there is no entry for "files".*"file"/s],
  ['upstreams:\n  files:\n    tools:\n      echo: { permission: x }', /:4:\d+: .*permission/],
  ['guards:\n  - match: { sub: me }', /:2:\d+: .*match/],
  ["guards:\n  - conditions: [{ when: 'args.' }]", /:2:\d+: /],
])('the policy file %j is refused with its place', async (text, message) => {
  const wrap = desktop().start(['--name', 'files', '--policy', writeConfig(text)]);
  expect(await wrap.exited).toBe(1);
  expect([wrap.stderr, wrap.lines]).toEqual([expect.stringMatching(message), []]);
});

test('a state folder that cannot be written keeps the wrap from serving', async () => {
  const machine = desktop();
  writeFileSync(machine.state, '');
  const wrap = machine.start();
  wrap.send({ id: 1, method: 'tools/call', params: { name: 'echo' } });
  expect(await wrap.exited).toBe(1);
  expect([wrap.stderr, machine.receivedLines()]).toEqual([expect.stringContaining('XDG_STATE_HOME'), []]);
});

test('a large answer that the server writes just before it exits is delivered', async () => {
  const wrap = desktop().start();
  expect((await wrap.call('farewell', { rows: 300_000 })).result.structuredContent.rows).toHaveLength(
    300_000,
  );
  expect(await wrap.exited).toBe(0);
});
