import { expect, test } from 'vitest';
import { propose } from '../../src/cli/init/proposal.ts';
import { project } from '../config/sample.js';
import { runCli, writeConfig } from '../support/cli.js';
import { startGateway } from '../support/gateway.js';
import { CARD, TOKEN } from './samples.js';

const CONFIG = `publicUrl: https://mcp.acme.test
issuers: [{ issuer: https://auth.acme.test }]
roles: { reader: [read] }
rules: [{ match: { sub: bob }, role: reader }]
guards:
  - name: dlp
    scan:
      - { find: secrets, marks: private }
      - { find: cards, then: refuse }
      - { find: secrets, in: arguments }
  - { name: trial, mode: observe, denyTools: get }
upstreams:
  files: { url: 'http://127.0.0.1:1/mcp', tools: { get: read } }
`;

test('explain shows what scans do to a sample result, and what an observing guard would do', async () => {
  const { run } = project(CONFIG, { 'sample.txt': `KEY=${TOKEN}` });
  const { stdout } = await run(['explain', 'get', '--claims', '{"sub":"bob"}', '--result', 'sample.txt']);
  expect(stdout).toContain('get on files: allowed, and its result is redacted');
  expect(stdout).toContain('guards.trial only observes, and records: tool_denied');
  expect(stdout).toContain('sets the marks private');
  expect(stdout).toContain('KEY=[redacted:secrets:…]');
});

test('a table takes sample results and scans arguments', async () => {
  const rows = [
    { result: TOKEN, expect: 'redacted' },
    { result: { structuredContent: { card: CARD } }, expect: 'content_denied' },
    { result: 'plain', marks: 'private', expect: 'allowed' },
    { args: { text: TOKEN }, expect: 'content_denied' },
    { result: TOKEN, expect: 'allowed' },
  ];
  const tests = rows.map((row) => ({ as: { sub: 'bob' }, call: 'get', ...row }));
  const { run } = project(CONFIG, { 'gatehouse.test.yaml': JSON.stringify({ tests }) });
  const { results } = JSON.parse((await run(['test', '--json'])).stdout);
  expect(results.map(({ passed }) => passed)).toEqual([true, true, true, true, false]);
});

test('explain leaves out a rule that has ended, now or at the time that is asked about', async () => {
  const end = Date.now() + 3_600_000;
  const rules = [
    { match: { sub: 'bob' }, role: 'reader', until: new Date(end).toISOString() },
    { match: { sub: 'bob' }, role: 'editor', until: '2020-01-01' },
  ];
  const { config, close } = await startGateway({ rules });
  await close();
  const asked = ['--claims', '{"sub":"bob"}', '--config', writeConfig(config)];
  const explain = async (...args) => (await runCli(['explain', ...args, ...asked])).stdout;
  const at = (time) => explain('list_cases', '--at', new Date(time).toISOString());
  const told = await Promise.all([explain('delete_case'), at(end - 1000), at(end + 1000)]);
  expect(told.map((text) => / on cases: (\w+)/.exec(text)?.[1])).toEqual(['refused', 'allowed', 'refused']);
});

test.each([
  [['content', 'file_path'], 'path:{file_path}'],
  [['caseId', 'path'], 'path:{path}'],
  [['issue_id'], 'issue:{issue_id}'],
  [['id'], 'id:{id}'],
  [['valid', 'a}b_id'], undefined],
])('for a tool that requires %j, init proposes the audit name %s', (required, audit) => {
  const definition = { name: 'act', inputSchema: { type: 'object', required } };
  const definitions = [{ capability: { kind: 'tool', name: 'act' }, definition }];
  expect(propose('cases', { definitions, ambiguous: [] }).entries).toMatchObject([{ key: 'act', audit }]);
});
