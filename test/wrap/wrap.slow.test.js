import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, writeConfig } from '../support/cli.js';
import { SDK_1 } from '../support/clients.js';
import { scratchFolder } from '../support/servers.js';
import { desktop, FILESYSTEM, reasonOf, SCRIPTED, textOf } from './desktop.js';

test('through two wraps on one machine, reading a marked file and then mailing it is refused', async () => {
  const [machine, folder] = [desktop(), scratchFolder()];
  const path = join(folder, 'salaries.txt');
  writeFileSync(path, 'too much');
  const policy = writeConfig({
    upstreams: {
      files: { tools: { 'read_*': { marks: 'private' } } },
      mail: { tools: { send_mail: { refuseAfter: 'private' } } },
    },
  });
  const mail = machine.start(['--name', 'mail', '--policy', policy]);
  const files = await machine.connect(SDK_1, [
    '--name',
    'files',
    '--policy',
    policy,
    '--',
    ...FILESYSTEM,
    folder,
  ]);
  expect(reasonOf(await mail.call('send_mail'))).toBeUndefined();

  expect(textOf(await files.callTool({ name: 'read_text_file', arguments: { path } }))).toBe('too much');
  expect(reasonOf(await mail.call('send_mail', { body: 'too much' }))).toBe('flow_denied');
  expect(machine.calls()).toEqual(['send_mail']);
  expect(machine.chains()).toEqual(['files.1', 'mail.1']);
  expect(existsSync(join(machine.home, 'gatehouse.yaml'))).toBe(false);
});

test('a bad line from either side gets an error or is skipped, and the session goes on', async () => {
  const machine = desktop();
  const wrap = machine.start();
  await wrap.initialize();
  wrap.write('not JSON');
  wrap.write('[{"jsonrpc":"2.0","id":69,"method":"ping"},{"jsonrpc":"2.0","id":70,"method":"ping"}]');
  wrap.write('{"jsonrpc":"2.0","id":71,"method":"tools/call","params":{"name":"echo","name":"crash"}}');
  wrap.send({ method: 'notifications/unheard-of' });
  wrap.send({ id: 72, result: {} });
  wrap.write('');
  expect((await wrap.ask('admin/reset')).error.code).toBe(-32601);
  expect(reasonOf(await wrap.answerTo(71))).toBe('invalid_request');
  await expect
    .poll(() => wrap.messages.filter(({ id }) => id === null).map(reasonOf))
    .toEqual(['parse_error', 'invalid_request']);
  expect(machine.receivedLines()).toHaveLength(1);

  const lines = [
    ...Array.from({ length: 20 }, () => 'Server ready!'),
    '{"jsonrpc":"2.0","id":"nobody","result":{}}',
    '{"jsonrpc":"2.0","method":"notifications/message","params":{},"result":{}}',
    '{"jsonrpc":"2.0","id":"said","result":{"a":1,"a":2}}',
  ];
  expect(reasonOf(await wrap.call('say', { lines }, 'said'))).toBe('upstream_invalid_answer');
  const exact = '{"result": {"n": 12345678901234567890.10}, "id": "exact", "jsonrpc": "2.0"}';
  const log = '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"ü"}}';
  await wrap.call('say', { lines: [log, `${exact}\r`] }, 'exact');
  expect(wrap.lines.slice(-2)).toEqual([log, exact]);

  wrap.child.stdin.end();
  expect(await wrap.exited).toBe(0);
  expect(wrap.messages.some(({ id }) => id === 72 || id === 'nobody')).toBe(false);
  expect(wrap.stderr.match(/skipped a line from the server/g)).toHaveLength(10);
  expect(wrap.stderr).toContain('skipped 21 lines from the server in all');
  expect(wrap.stderr.match(/skipped a line from the client/g)).toHaveLength(1);
});

test('a wrap loads none of the libraries that only a gateway or a policy file needs', async () => {
  const hook = `import { registerHooks } from 'node:module';
    registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) });`;
  const nodeFlags = ['--import', `data:text/javascript,${encodeURIComponent(hook)}`];
  const input = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}\n';
  const { stdout, stderr } = await runCli(['wrap', '--', ...SCRIPTED], {
    nodeFlags,
    input,
    env: desktop().env,
  });
  expect(JSON.parse(stdout)).toHaveProperty('result');
  expect(stderr).toContain('/node_modules/zod/');
  const heavy = /node_modules\/(fastify|undici|@redis|jose|prom-client|pino|js-yaml|re2js|@marcbachmann)\//;
  expect(heavy.exec(stderr)?.[1]).toBeUndefined();
});

test('a wrap is named for its server, and not for the program that launches it', async () => {
  const policy = writeConfig('upstreams: { scripted: { tools: { echo: false } } }');
  expect(reasonOf(await desktop().start(['--policy', policy]).call('echo'))).toBe('policy_denied');
});

test('a command without -- before it is told where that goes', async () => {
  const { stderr } = await runCli(['wrap', 'npx', '-y', 'some-server']);
  expect(stderr).toMatch(/unknown option '-y'\n.*before --, and the server's command after it/);
});
