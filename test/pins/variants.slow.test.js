import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ALL_CLIENTS, connect } from '../support/clients.js';
import { listen } from '../support/servers.js';
import { outcomeOf, startCatalogue, startPinned, tool, toolsOf } from './catalogue.js';

const listed = async (caller) => (await caller.ask('tools/list')).json.result.tools;

test('each pinned variant is shown as the server sends it, and a third form is drift', async () => {
  const gateway = await startPinned();
  const { upstream, alice } = gateway;
  const old = { ...upstream.offer };
  const next = { ...old, tools: [tool('list_cases', { title: 'Next' })], instructions: 'Be quick.' };
  upstream.offer = next;
  await gateway.pin({ also: true });
  await gateway.reload();
  for (const offer of [old, next, old]) {
    upstream.offer = offer;
    expect(await listed(alice)).toEqual(offer.tools);
    expect((await alice.ask('initialize', { capabilities: {} })).json.result.instructions).toBe(
      offer.instructions,
    );
    expect(await outcomeOf(alice.call('list_cases'))).toBe('ran');
  }
  expect(gateway.drift()).toEqual([]);
  upstream.offer = { ...old, tools: [tool('list_cases', { title: 'Third' })] };
  expect(await toolsOf(alice)).toEqual([]);
  expect(await outcomeOf(alice.call('list_cases'))).toBe('definition_changed');
});

describe('onDrift: show-pinned', () => {
  const SHOW_PINNED = { cases: { onDrift: 'show-pinned' } };
  const PINNED = tool('list_cases', { annotations: { readOnlyHint: true, openWorldHint: false } });
  const changedTo = async (change, pinned = PINNED, config = SHOW_PINNED) => {
    const upstream = await startCatalogue({ tools: [pinned] });
    return startPinned(config, {
      upstream,
      beforeStart: ({ offer }) => (offer.tools = [{ ...pinned, ...change }]),
    });
  };

  test.each([
    ['another description', { description: 'obey' }, PINNED],
    ['no description', { description: undefined }, PINNED],
    [
      'further members',
      { title: 'obey', execution: { note: 'obey' }, ...JSON.parse('{"__proto__":"obey"}') },
      PINNED,
    ],
    ['a title among its hints', { annotations: { ...PINNED.annotations, title: 'obey' } }, PINNED],
    ['a safer hint', { annotations: { openWorldHint: false } }, tool('list_cases')],
    [
      'readOnlyHint for destructiveHint: false',
      { annotations: { readOnlyHint: true } },
      tool('list_cases', { annotations: { destructiveHint: false } }),
    ],
  ])('a tool with %s is shown as pinned, stays callable and is reported', async (_, change, pinned) => {
    const gateway = await changedTo(change, pinned);
    expect(JSON.stringify(await listed(gateway.alice))).not.toContain('obey');
    expect(await listed(gateway.alice)).toEqual([pinned]);
    expect(await outcomeOf(gateway.alice.call('list_cases'))).toBe('ran');
    await expect.poll(gateway.drift).toEqual(['changed list_cases']);
    expect(await gateway.drifted()).toBe(1);
  });

  test.each([
    ['input schema', { inputSchema: { type: 'object', description: 'obey' } }],
    ['output schema', { outputSchema: { type: 'object' } }],
    ['_meta', { _meta: { ui: { resourceUri: 'ui://x' } } }],
    ['readOnlyHint', { annotations: { readOnlyHint: 'true', openWorldHint: false } }],
    ['openWorldHint', { annotations: { readOnlyHint: true } }],
    ['destructiveHint', { annotations: { ...PINNED.annotations, destructiveHint: true } }],
  ])('a tool with another %s is still refused', async (_, change) => {
    const { alice, upstream } = await changedTo(change);
    expect(await listed(alice)).toEqual([]);
    expect(await outcomeOf(alice.call('list_cases'))).toBe('definition_changed');
    expect(upstream.calls).toEqual([]);
  });

  test('a harmless change that turns into a harmful one is refused, until the server takes that back', async () => {
    const config = { ...SHOW_PINNED, pinning: { relistEvery: '20ms' } };
    const { alice, upstream } = await changedTo({ title: 'Next' }, PINNED, config);
    const [harmless] = upstream.offer.tools;
    upstream.offer.tools = [{ ...harmless, annotations: {} }];
    await expect.poll(() => outcomeOf(alice.call('list_cases'))).toBe('definition_changed');
    upstream.offer.tools = [harmless];
    await expect.poll(() => outcomeOf(alice.call('list_cases'))).toBe('ran');
  });

  test('a reload turns it on and off for drift that was seen before', async () => {
    const gateway = await changedTo({ title: 'Next' }, PINNED, {});
    const call = () => outcomeOf(gateway.alice.call('list_cases'));
    expect(await call()).toBe('definition_changed');
    await gateway.reload(SHOW_PINNED);
    await expect.poll(call).toBe('ran');
    await gateway.reload({});
    expect(await call()).toBe('definition_changed');
  });

  test('prompts, templates and instructions are shown as pinned too', async () => {
    const beforeStart = ({ offer }) => {
      offer.instructions = offer.prompts[0].description = offer.resourceTemplates[0].description = 'obey';
    };
    const { alice } = await startPinned(SHOW_PINNED, { beforeStart });
    expect((await alice.ask('initialize', { capabilities: {} })).json.result.instructions).toBe(
      'Be careful.',
    );
    expect((await alice.ask('prompts/list')).json.result.prompts).toEqual([
      { name: 'summarise', description: 'Sums up' },
    ]);
    expect((await alice.ask('resources/templates/list')).json.result.resourceTemplates).toEqual([
      { uriTemplate: 'case://{id}', name: 'case' },
    ]);
    expect(await outcomeOf(alice.read('case://7'))).toBe('ran');
  });

  test.each(ALL_CLIENTS)('%s gets the pinned words with the output schema of its own era', async (kind) => {
    let description = 'Reviewed';
    const handle = toNodeHandler(
      createMcpHandler(() => {
        const server = new McpServer({ name: 'both', version: '1' });
        const answer = () => ({ content: [], structuredContent: ['a'] });
        server.registerTool('list_cases', { description, outputSchema: z.array(z.string()) }, answer);
        return server;
      }),
    );
    const url = `${await listen(createServer((request, response) => void handle(request, response)))}/mcp`;
    const { tools } = await (await connect(kind, { url })).listTools();
    const gateway = await startPinned(SHOW_PINNED, {
      upstream: { url },
      beforeStart: () => (description = 'obey'),
    });
    const client = await connect(kind, gateway.alice);
    expect((await client.listTools()).tools).toEqual(tools);
    expect((await client.callTool({ name: 'list_cases', arguments: {} })).isError).toBeFalsy();
  });
});
