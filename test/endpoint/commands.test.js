import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { baseConfig, PEOPLE } from '../support/gateway.js';
import { behindOneUrl, writeProject } from './world.js';

test('explain and test take and show the name that a client sees', async () => {
  const url = 'http://127.0.0.1:1/mcp';
  const tools = { read_text_file: { permission: 'cases:read', as: 'read' }, write_file: 'cases:write' };
  const world = { issuer: { url: 'https://auth.acme.test' }, upstream: { url }, dataDir: 'data' };
  const cwd = dirname(writeProject(baseConfig(world, behindOneUrl({ files: { url, tools } }))));
  const tests = [
    { as: PEOPLE.bob, call: 'files_read', expect: 'allowed' },
    { as: PEOPLE.bob, call: 'read_text_file', expect: 'allowed' },
    { as: PEOPLE.bob, call: 'files_write_file', upstream: 'all', expect: 'policy_denied' },
  ];
  writeFileSync(join(cwd, 'gatehouse.test.yaml'), JSON.stringify({ tests }));
  const [explained, tested] = await Promise.all([
    runCli(['explain', 'files_read', '--claims', JSON.stringify(PEOPLE.bob)], { cwd }),
    runCli(['test'], { cwd }),
  ]);
  expect(explained.stdout).toContain('read_text_file on files (in endpoints: files_read): allowed');
  expect(tested.stdout).toBe('3 tests: 3 passed, 0 failed\n');
});
