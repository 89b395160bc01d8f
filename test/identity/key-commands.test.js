import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { DAY } from '../../src/core/clock.ts';
import { generateKey } from '../../src/identity/keys/keys.ts';
import { createUpstream } from '../conformance/upstream.js';
import { callerOf } from '../support/caller.js';
import { runCli, writeConfig } from '../support/cli.js';
import { baseConfig, startGateway, surroundings } from '../support/gateway.js';
import { freePort, listen } from '../support/servers.js';

const KEYS_ONLY = { issuers: undefined, rules: undefined };
const inDays = (days) => new Date(Date.now() + days * DAY).toISOString();
const entry = (more) => ({ sha256: generateKey().sha256, role: 'reader', ...more });

test('the key and the entry that "key" prints work, and doctor passes with no issuer', async () => {
  const [{ stdout }, asJson, badName] = await Promise.all([
    runCli(['key', '007']),
    runCli(['key', 'bot', '--json']),
    runCli(['key', 'a b']),
  ]);
  const made = JSON.parse(asJson.stdout);
  expect(made).toEqual({
    key: expect.stringMatching(/^gatehouse_[\w-]{43}$/),
    sha256: hash('sha256', made.key),
  });
  expect(badName).toMatchObject({ code: 2, stdout: '' });

  const [key] = /gatehouse_\S+/.exec(stdout);
  const { keys } = parse(stdout.slice(stdout.indexOf('keys:')).replace('ROLE', 'reader'));
  const port = await freePort();
  const address = { publicUrl: `http://127.0.0.1:${port}`, listen: { port } };
  const upstream = { url: `${await listen(createUpstream())}/mcp` };
  const gateway = await startGateway(
    { ...KEYS_ONLY, ...address, keys, cases: { tools: { '*': 'cases:read' } } },
    { upstream },
  );
  await callerOf(`${gateway.url}/mcp`, key).askStateless('tools/call', { name: 'test_simple_text' });
  expect(gateway.records('attempt')).toMatchObject([{ sub: '007' }]);

  const doctor = (input) =>
    runCli(['doctor', '--config', writeConfig(gateway.config), '--token', '-'], { input });
  const [known, unknown] = await Promise.all([doctor(`Bearer ${key}\r\n`), doctor(made.key)]);
  expect(known).toMatchObject({ code: 0, stdout: expect.stringMatching(/key: 007[^]*0 warnings, 0 failed/) });
  expect(unknown).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("not one of this gateway's keys"),
  });
  expect(known.stdout + unknown.stdout).not.toMatch(/gatehouse_[\w-]{43}/);
});

test('check, explain and test know keys', async () => {
  const { key, sha256 } = generateKey();
  const keys = {
    bot: entry({ sha256, until: inDays(8) }),
    soon: entry({ until: inDays(6) }),
    past: entry({ until: inDays(-1) }),
  };
  const file = writeConfig(baseConfig(await surroundings(), { ...KEYS_ONLY, keys }));
  const tests = [
    { as: { sub: 'bot' }, call: 'list_cases', expect: 'allowed' },
    { as: { iss: 'gatehouse:key', sub: 'bot' }, call: 'update_case', expect: 'policy_denied' },
  ];
  writeFileSync(join(dirname(file), 'gatehouse.test.yaml'), stringify({ tests }));
  const run = (args, input) => runCli([...args, '--config', file], { input });
  const [check, byName, byKey, expired, misplaced, table] = await Promise.all([
    run(['check', '--json']),
    run(['explain', 'list_cases', '--key', 'bot']),
    run(['explain', 'list_cases', '--token', '-'], key),
    run(['explain', '--key', 'past']),
    run(['explain', '--key', key]),
    run(['test']),
  ]);
  expect(JSON.parse(check.stdout).problems.map(({ message }) => message.split(' at ')[0])).toEqual([
    'the key soon expires',
    'the key past expired',
  ]);
  expect(byName.stdout).toMatch(/list_cases on cases: allowed[^]*gatehouse.yaml:\d+ {2}the key bot: reader/);
  expect(byKey.stdout).toBe(byName.stdout);
  expect(expired.stderr).toContain('the key past has expired');
  expect(misplaced.stderr).toContain('this looks like a key');
  expect(misplaced.stderr).not.toContain(key);
  expect(table.code).toBe(0);
});
