import { expect, test } from 'vitest';
import { project } from '../config/sample.js';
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
