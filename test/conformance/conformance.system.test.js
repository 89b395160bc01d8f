import { describe, expect, test } from 'vitest';
import { serveGateway } from '../support/cli.js';
import { listen } from '../support/servers.js';
import { createHop } from './hop.js';
import { runSuite } from './suite.js';
import { createUpstream } from './upstream.js';

const startUpstream = async () => ({ url: `${await listen(createUpstream())}/mcp` });

const cases = {
  roots: true,
  tools: { 'test_*': 'cases:read' },
  prompts: { 'test_*': 'cases:read' },
  // Broad enough for the scenario that reads a missing resource to get the upstream's own answer.
  resources: { 'test://{name}': 'cases:read', 'test://template/{id}/data': 'cases:read' },
};

describe.each([
  ['2025-11-25', 30],
  ['2026-07-28', 37],
])('the scored scenarios of %s', { timeout: 120_000 }, (revision, scored) => {
  const allPassed = { passed: scored, faults: [], exitCode: 0 };

  test('pass against the upstream alone', async () => {
    const { url } = await startUpstream();
    expect(await runSuite(url, revision)).toEqual(allPassed);
  });

  test.each([
    ['Gatehouse', { cases }],
    [
      'an endpoint with one unprefixed member',
      { cases: { ...cases, path: false, prefix: '' }, endpoints: { all: { path: '/mcp' } } },
    ],
  ])('pass through %s', async (_, settings) => {
    const publicUrl = await listen(createHop(() => gateway.bob));
    const gateway = await serveGateway({ publicUrl, ...settings }, { upstream: await startUpstream() });
    expect(await runSuite(`${publicUrl}/mcp`, revision)).toEqual(allPassed);
    expect(gateway.records('success').map(({ capability }) => capability)).toContain('test_simple_text');
  });
});
