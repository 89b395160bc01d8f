import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import * as types from '@modelcontextprotocol/sdk/types.js';
import { expect, test } from 'vitest';
import { CLIENT_2_SESSIONS, CLIENT_2_STATELESS, SDK_1 } from '../support/clients.js';
import { scratchFolder } from '../support/servers.js';
import { desktop, EVERYTHING, FILESYSTEM, MODERN, textOf } from './desktop.js';

const toolsOf = async (client) => (await client.listTools()).tools.map(({ name }) => name);

/** An `npx` that starts the installed package as its child, where the real one would download it first. */
function pathWithNpx() {
  const bin = scratchFolder();
  const script = `#!/bin/sh\n[ "$1 $2" = "-y @modelcontextprotocol/server-filesystem" ] || exit 9\n"${FILESYSTEM.join('" "')}" "$3"\nexit $?\n`;
  writeFileSync(join(bin, 'npx'), script, { mode: 0o755 });
  return bin + delimiter + process.env.PATH;
}

test.each([
  [SDK_1, {}],
  [CLIENT_2_SESSIONS, {}],
  [CLIENT_2_SESSIONS, { versionNegotiation: { mode: 'auto' } }],
])('%s %j uses server-filesystem through one command line, with no file or issuer', async (kind, options) => {
  const [machine, repo] = [desktop({ PATH: pathWithNpx() }), join(scratchFolder(), 'repo')];
  mkdirSync(repo);
  const [path, other] = [join(repo, 'a.txt'), join(repo, 'b.txt')];
  writeFileSync(path, 'hello');
  const flags = '--allow-tools read_*,list_* --deny-tools read_multiple_files --max-tool-calls 500';
  const command = ['npx', '-y', '@modelcontextprotocol/server-filesystem', repo];
  const client = await machine.connect(
    kind,
    ['--name', 'Repo files', ...flags.split(' '), '--', ...command],
    options,
  );

  const tools = await toolsOf(client);
  expect(tools).toEqual(expect.arrayContaining(['read_text_file', 'list_directory']));
  expect(tools.filter((name) => !/^(read|list)_/.test(name) || name === 'read_multiple_files')).toEqual([]);
  const call = async (name, args) => textOf(await client.callTool({ name, arguments: args }));
  expect(await call('write_file', { path: other, content: 'x' })).toMatch(/^tool_denied/);
  expect(await call('read_multiple_files', { paths: [path] })).toMatch(/^tool_denied/);
  expect(existsSync(other)).toBe(false);

  const reads = await Promise.all(Array.from({ length: 501 }, () => call('read_text_file', { path })));
  expect(reads.filter((text) => text === 'hello')).toHaveLength(500);
  expect(reads.find((text) => text !== 'hello')).toMatch(/^budget_exhausted/);
  expect(client.errors).toEqual([]);

  await client.close();
  const events = machine.chains().flatMap((chain) => machine.records(chain).map(({ event }) => event));
  const count = (kind) => events.filter((event) => event === kind).length;
  expect(['attempt', 'success', 'denied'].map(count)).toEqual([500, 500, 3]);
});

test('sampling, elicitation, roots, progress and tasks pass in the era of sessions', async () => {
  const client = await desktop().connect(SDK_1, ['--', ...EVERYTHING], {
    capabilities: { sampling: {}, elicitation: { form: {} }, roots: {} },
    prepare(each) {
      const content = { type: 'text', text: 'sampled words' };
      each.setRequestHandler(types.CreateMessageRequestSchema, () => ({
        model: 'm',
        role: 'assistant',
        content,
      }));
      each.setRequestHandler(types.ElicitRequestSchema, () => ({
        action: 'accept',
        content: { name: 'Elicited' },
      }));
      each.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: 'file:///my/root' }] }));
    },
  });
  await expect.poll(() => toolsOf(client)).toContain('get-roots-list');
  const call = async (name, args = {}, options) =>
    textOf(await client.callTool({ name, arguments: args }, undefined, options));
  expect(await call('trigger-sampling-request', { prompt: 'hi' })).toContain('sampled words');
  expect(await call('trigger-elicitation-request')).toContain('Elicited');
  expect(await call('get-roots-list')).toContain('file:///my/root');
  const steps = [];
  await call(
    'trigger-long-running-operation',
    { duration: 0.6, steps: 3 },
    { onprogress: ({ progress }) => steps.push(progress) },
  );
  expect(steps.slice(0, 2)).toEqual([1, 2]);

  expect((await client.getPrompt({ name: 'simple-prompt' })).messages).toHaveLength(1);
  expect((await client.listResourceTemplates()).resourceTemplates).toHaveLength(2);
  expect((await client.readResource({ uri: 'demo://resource/dynamic/text/7' })).contents[0].text).toContain(
    '7',
  );
  const params = { name: 'simulate-research-query', arguments: { topic: 'gates' }, task: {} };
  const { task } = await client.request({ method: 'tools/call', params }, types.CreateTaskResultSchema);
  expect((await client.experimental.tasks.cancelTask(task.taskId)).status).toBe('cancelled');
});

test('discovery, progress, input_required, subscriptions and the budget work in the stateless era', async () => {
  let changes = 0;
  const flags = ['--deny-tools', 'wipe', '--max-tool-calls', '3'];
  const client = await desktop().connect(CLIENT_2_STATELESS, [...flags, '--', ...MODERN], {
    capabilities: { elicitation: { form: {} } },
    prepare(each) {
      each.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'Ada' } }));
      each.setNotificationHandler('notifications/tools/list_changed', () => changes++);
    },
  });
  expect(await toolsOf(client)).toEqual(['count', 'greet', 'grow']);
  const call = async (name, options) => textOf(await client.callTool({ name, arguments: {} }, options));
  const steps = [];
  expect(await call('count', { onprogress: ({ progress }) => steps.push(progress) })).toBe('counted');
  expect(steps).toEqual([1]);
  expect(await call('greet')).toBe('Hello, Ada');
  expect(await call('wipe')).toMatch(/^tool_denied/);
  await client.listen({ toolsListChanged: true });
  expect(await call('grow')).toBe('grew');
  await expect.poll(() => changes).toBe(1);
  expect(await call('grow')).toMatch(/^budget_exhausted/);
  expect(client.errors).toEqual([]);
});
