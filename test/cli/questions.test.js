import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { searchCalls } from '../../src/audit/search/calls.ts';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { runCli, writeConfig } from '../support/cli.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';

const search = async ({ dataDir }, ...flags) =>
  (await runCli(['audit', 'search', '--data-dir', dataDir, ...flags])).stdout;

test("a leaked token is cut off, and one command shows what it or its person did, with callers' text as text", async () => {
  const gateway = await startWithAdmin({ audit: { arguments: 'full' } });
  const leaked = await gateway.as({ ...PEOPLE.alice, jti: 'leaked' });
  await leaked.post(
    '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"update_case","arguments":{"id":12345678901234567891}}}',
  );
  await gateway.alice.call('=cmd("a,b")\u001B[2J\n');
  await gateway.bob.call('list_cases');
  await gateway.admin.otto.control('leak', { match: { tokenId: 'leaked' }, deny: true });
  expect(reasonOf(await leaked.call('list_cases'))).toBe('policy_denied');
  expect(gateway.upstream.calls).toHaveLength(2);
  await gateway.close();

  const days = gateway.records().map(({ at }) => at.slice(0, 10));
  const [lines, csv, table] = await Promise.all([
    search(gateway, '--token-id', 'leaked', '--format', 'jsonl'),
    search(
      gateway,
      '--email',
      ' Alice@ACME.test',
      '--since',
      days[0],
      '--until',
      days.at(-1),
      '--format',
      'csv',
    ),
    search(gateway, '--outcome', 'denied'),
  ]);
  expect(
    lines
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { capability: 'update_case', outcome: 'success', durationMs: expect.any(Number) },
    { capability: 'list_cases', outcome: 'denied', by: 'controls.leak' },
  ]);
  expect(lines).toContain('"arguments":{"id":12345678901234567891}');
  expect(csv.trim().split('\r\n')).toHaveLength(4);
  expect(csv).toContain(`"'=cmd(""a,b"")`);
  expect(table.trim().split('\n')).toHaveLength(3);
  expect(csv + table).not.toContain('\u001B');
});

test('calls come in the order of their start over several chains, and files outside the range are not read', async () => {
  const folder = scratchFolder();
  const at = (hour) => Date.UTC(2027, 0, 5, hour);
  const write = (chain, seq, ...records) => {
    const lines = records.map(([hour, event, callId], index) =>
      JSON.stringify({
        chain,
        seq: seq + index,
        at: new Date(at(hour)),
        event,
        callId,
        capability: callId,
        mac: '',
      }),
    );
    writeFileSync(join(folder, `${chain}${seq}`), `\uFEFF${lines.join('\r\n')}\r\n`);
  };
  write('a', 1, [0, 'denied', 'early']);
  write('a', 2, [1, 'denied', 'early'], [3, 'attempt', 'slow'], [5, 'denied', 'third']);
  write('a', 5, [9, 'failure', 'slow']);
  write('a', 6, [10, 'denied', 'late']);
  write('b', 1, [4, 'attempt', 'second'], [6, 'attempt', 'open'], [7, 'success', 'second']);
  const paths = readdirSync(folder)
    .reverse()
    .map((name) => join(folder, name));
  const opened = [];
  const find = async (query) =>
    (await Array.fromAsync(searchCalls(paths, query, { onFile: (path) => opened.push(path) })))
      .flat()
      .map(({ record, outcome }) => `${record.callId} ${outcome}`);
  expect(await find({ since: at(2), until: at(8) })).toEqual([
    'slow failure',
    'second success',
    'third denied',
    'open unfinished',
  ]);
  expect(opened.slice(paths.length).sort()).toEqual(['a2', 'a5', 'b1'].map((name) => join(folder, name)));
  expect(await find({ capability: 's*o*d' })).toEqual(['second success']);
});

test('explain says who could call a tool, now and under the policy of an earlier time', async () => {
  let now = Date.now() - 60_000;
  const keys = { bot: { sha256: 'a'.repeat(64), role: 'editor' } };
  const gateway = await startGateway({ keys }, { clock: () => now });
  expect(reasonOf(await gateway.alice.call('delete_case'))).toBeUndefined();
  const then = new Date(now + 1000).toISOString();
  now += 30_000;
  const guards = [{ name: 'freeze', match: { role: 'editor' }, denyTools: ['delete_*'] }];
  await gateway.reload({ guards });
  expect(reasonOf(await gateway.alice.call('delete_case'))).toBe('tool_denied');
  await gateway.close();

  const file = writeConfig({ ...gateway.config, keys: undefined, guards });
  const explain = (...flags) => runCli(['explain', '--config', file, ...flags]);
  const [before, today, call, tooEarly] = await Promise.all([
    explain('--who', 'delete_case', '--at', then, '--json'),
    explain('--who', 'delete_case'),
    explain('delete_case', '--claims', JSON.stringify(PEOPLE.alice), '--at', then),
    explain('--who', 'delete_case', '--at', '2020-01-01'),
  ]);
  expect(JSON.parse(before.stdout)).toMatchObject({
    roles: [
      { name: 'editor', outcome: 'allowed' },
      { name: 'admin', outcome: 'allowed' },
    ],
    rules: [{ match: 'email "alice@acme.test"' }, { match: 'sub "root"' }],
    keys: [{ name: 'bot' }],
    guards: [],
  });
  expect(today.stdout).toMatch(/editor: refused by guards\.freeze[^]*freeze, on role "editor": denyTools/);
  expect(call.stdout).toMatch(
    /delete_case on cases: allowed[^]*marks, budgets, pins and drift of that time are not known/,
  );
  expect(tooEarly.stderr).toContain('names no policy');
});
