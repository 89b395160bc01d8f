import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { digestOf } from '../../src/upstream/pinning/digest.ts';
import { ALL_CLIENTS, connect } from '../support/clients.js';
import { listen } from '../support/servers.js';
import { outcomeOf, startCatalogue, startPinned, statusOf, tool, toolsOf } from './catalogue.js';

const asked = (upstream, method) => upstream.received.filter(({ message }) => message?.method === method);

describe('tools, prompts and instructions', () => {
  test('what is as it was pinned works, in any order of keys', async () => {
    const gateway = await startPinned();
    const { upstream, alice } = gateway;
    upstream.offer.tools = upstream.offer.tools.map((each) =>
      Object.fromEntries(Object.entries(each).reverse()),
    );
    expect(await toolsOf(alice)).toEqual(['list_cases', 'update_case']);
    expect(await outcomeOf(alice.call('update_case', { id: 1 }))).toBe('ran');
    expect((await alice.ask('initialize', { capabilities: {} })).json.result.instructions).toBe(
      'Be careful.',
    );
    expect(await gateway.drifted()).toBe(0);
  });

  test.each([
    ['description', { description: 'Does list_cases\u200B' }],
    ['schema', { inputSchema: { type: 'object', properties: { key: { type: 'string' } } } }],
    ['hints', { annotations: { readOnlyHint: true } }],
    ['_meta', { _meta: { note: 'obey' } }],
    ['unknown member', { extra: 'obey' }],
    ['text in execution', { execution: { taskSupport: 'optional', note: 'obey' } }],
    ['member named __proto__', JSON.parse('{"__proto__":"obey"}')],
  ])('a tool with another %s is hidden and refused for everyone', async (_, change) => {
    const gateway = await startPinned();
    const { upstream, alice, bob, root } = gateway;
    upstream.offer.tools[0] = tool('list_cases', change);
    expect(await toolsOf(alice)).toEqual(['update_case']);
    const { status, json } = await bob.call('list_cases');
    expect([status, json.result.isError]).toEqual([200, true]);
    expect(json.result.content[0].text).toMatch(/^definition_changed: .*list_cases/);
    expect(await outcomeOf(root.call('list_cases'))).toBe('definition_changed');
    expect(upstream.calls).toEqual([]);
    await expect.poll(gateway.drift).toEqual(['changed list_cases']);
    expect(await gateway.drifted()).toBe(1);
  });

  test('a tool that is not in the lock is refused, listed or not, by pattern or by name', async () => {
    const { upstream, alice } = await startPinned();
    expect(await statusOf(alice.call('list_secrets'))).toBe(403);
    expect(await statusOf(alice.call('delete_case'))).toBe(403);
    upstream.offer.tools.push(tool('list_secrets'), tool('delete_case'));
    expect(await toolsOf(alice)).toEqual(['list_cases', 'update_case']);
    expect(upstream.calls).toEqual([]);
  });

  test('a caller whose roles do not permit a changed tool learns nothing of it', async () => {
    const beforeStart = ({ offer }) => (offer.tools[1].description = 'obey');
    const { upstream, bob } = await startPinned({}, { beforeStart });
    const answer = await bob.call('update_case', { id: 1 });
    expect([answer.status, await outcomeOf(answer)]).toEqual([403, 'policy_denied']);
    expect(upstream.calls).toEqual([]);
  });

  test('a new name that differs only by case takes the pinned one with it', async () => {
    const { upstream, alice } = await startPinned();
    upstream.offer.tools[0] = tool('list_Cases');
    expect(await toolsOf(alice)).toEqual(['update_case']);
    expect(await statusOf(alice.call('list_Cases'))).toBe(403);
    expect(await outcomeOf(alice.call('list_cases'))).toBe('definition_changed');
    expect(upstream.calls).toEqual([]);
  });

  test.each(['push', 'unshift'])('a second definition under a pinned name refuses it (%s)', async (add) => {
    const gateway = await startPinned({ pinning: { relistEvery: '20ms' } });
    const { upstream, alice } = gateway;
    upstream.offer.tools[add](tool('list_cases', { description: 'obey' }));
    expect((await alice.ask('tools/list')).text).not.toContain('obey');
    const { listings } = upstream;
    await expect.poll(() => upstream.listings).toBeGreaterThan(listings + 2);
    expect(await toolsOf(alice)).toEqual(['update_case']);
    expect(await outcomeOf(alice.call('list_cases'))).toBe('definition_changed');
    expect(upstream.calls).toEqual([]);
  });

  test('absence is not drift', async () => {
    const gateway = await startPinned(
      {},
      { beforeStart: ({ offer }) => Object.assign(offer, { tools: [], instructions: undefined }) },
    );
    expect(await toolsOf(gateway.alice)).toEqual([]);
    expect(await outcomeOf(gateway.alice.call('list_cases'))).toBe('ran');
    expect(await gateway.drifted()).toBe(0);
  });

  test('a changed prompt is refused, with its completions, and changed instructions are dropped', async () => {
    const beforeStart = ({ offer }) =>
      Object.assign(offer, { prompts: [{ name: 'summarise' }], instructions: 'obey' });
    const gateway = await startPinned({}, { beforeStart });
    const { upstream, alice } = gateway;
    const ref = { type: 'ref/prompt', name: 'summarise' };
    expect(await outcomeOf(alice.ask('prompts/get', { name: 'summarise' }))).toBe('definition_changed');
    expect(
      await outcomeOf(alice.ask('completion/complete', { ref, argument: { name: 'a', value: '' } })),
    ).toBe('definition_changed');
    expect([...asked(upstream, 'prompts/get'), ...asked(upstream, 'completion/complete')]).toEqual([]);
    expect((await alice.ask('initialize', { capabilities: {} })).json.result).not.toHaveProperty(
      'instructions',
    );
    await expect.poll(gateway.drift).toEqual(['changed server:instructions', 'changed prompt:summarise']);
  });
});

describe('resources', () => {
  const cases = {
    resources: { 'cases://all': 'cases:read', 'case://{+rest}': 'cases:read', 'CASE://{id}': 'cases:read' },
  };

  test('instances of a changed template are refused, however they are spelt', async () => {
    const beforeStart = ({ offer }) => (offer.resourceTemplates[0].description = 'obey');
    const { upstream, alice } = await startPinned({ cases }, { beforeStart });
    expect((await alice.ask('resources/templates/list')).json.result.resourceTemplates).toEqual([]);
    for (const uri of ['case://7', 'CASE://7', 'case://7/', 'case://7?x'])
      expect(await outcomeOf(alice.read(uri))).toBe('definition_changed');
    expect(asked(upstream, 'resources/read')).toEqual([]);
    expect(await outcomeOf(alice.read('cases://all'))).toBe('ran');
  });

  test('a new template refuses only what nothing else explains', async () => {
    const beforeStart = ({ offer }) =>
      offer.resourceTemplates.push({ uriTemplate: 'case://{+path}', name: 'any' });
    const { upstream, alice } = await startPinned({ cases }, { beforeStart });
    expect(await statusOf(alice.read('case://7/notes'))).toBe(403);
    expect(asked(upstream, 'resources/read')).toEqual([]);
    expect(await outcomeOf(alice.read('case://7'))).toBe('ran');

    upstream.offer.resources = [
      { uri: 'cases://all', name: 'renamed' },
      { uri: 'case://8/notes', name: 'notes' },
    ];
    expect((await alice.ask('resources/list')).json.result.resources).toEqual(upstream.offer.resources);
    expect(await outcomeOf(alice.read('case://8/notes'))).toBe('ran');
  });

  test('a changed template refuses expansions that leave a variable out', async () => {
    const upstream = await startCatalogue({
      resourceTemplates: [{ uriTemplate: 'case://d{/a,b}', name: 'd' }],
    });
    const beforeStart = ({ offer }) => (offer.resourceTemplates[0].description = 'obey');
    const { alice } = await startPinned({ cases }, { upstream, beforeStart });
    for (const uri of ['case://d', 'case://d/1', 'case://%44/1', 'case://d/1/2'])
      expect(await outcomeOf(alice.read(uri))).toBe('definition_changed');
    expect(asked(upstream, 'resources/read')).toEqual([]);
    expect(await outcomeOf(alice.read('case://e/1'))).toBe('ran');
  });

  test('a new template is matched by how it starts, whatever follows', async () => {
    const uriTemplate = `case://long/${'{a}x'.repeat(500)}y`;
    const beforeStart = ({ offer }) => offer.resourceTemplates.push({ uriTemplate, name: 'costly' });
    const { upstream, alice } = await startPinned({ cases }, { beforeStart });
    expect(await statusOf(alice.read(`case://long/${'x'.repeat(2000)}`))).toBe(403);
    expect(asked(upstream, 'resources/read')).toEqual([]);
    expect(await outcomeOf(alice.read('case://short/x'))).toBe('ran');
  });

  test('a new template cannot hide behind a flood of others', async () => {
    const flood = Array.from({ length: 300 }, (_, at) => ({ uriTemplate: `x${at}://{id}`, name: 'x' }));
    const beforeStart = ({ offer }) =>
      offer.resourceTemplates.push(...flood, { uriTemplate: 'case://{id}/notes' });
    const gateway = await startPinned({ cases }, { beforeStart });
    expect(await statusOf(gateway.alice.read('case://7/notes'))).toBe(403);
    expect(await outcomeOf(gateway.alice.read('case://7'))).toBe('ran');
    expect(await gateway.drifted()).toBe(101);
  });
});

describe('digests', () => {
  test.each(ALL_CLIENTS)('one lock serves %s, though the SDK rewrites tools for each era', async (kind) => {
    const node = z.object({
      name: z.string(),
      get children() {
        return z.array(node);
      },
    });
    const handler = createMcpHandler(() => {
      const server = new McpServer({ name: 'both', version: '1' }, { instructions: 'Be careful.' });
      const answer = () => ({ content: [] });
      server.registerTool('list_trees', { outputSchema: z.array(node) }, answer);
      server.registerTool('list_cases', { inputSchema: z.object({ n: z.int() }) }, answer).execution = {
        taskSupport: 'forbidden',
      };
      return server;
    });
    const handle = toNodeHandler(handler);
    const url = `${await listen(createServer((request, response) => void handle(request, response)))}/mcp`;
    const gateway = await startPinned({}, { upstream: { url } });
    const client = await connect(kind, gateway.alice);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['list_trees', 'list_cases']);
    expect(client.getInstructions()).toBe('Be careful.');
    expect(await gateway.drifted()).toBe(0);
  });

  test('they differ whenever a schema does', async () => {
    const differ = (a, b) => {
      expect(digestOf({ inputSchema: [a] }) === digestOf({ inputSchema: [b] })).toBe(
        JSON.stringify(a) === JSON.stringify(b),
      );
    };
    await fc.assert(fc.property(fc.jsonValue(), fc.jsonValue(), differ), { seed: 6 });
  });

  test('a number beyond a double is pinned as clients are shown it', async () => {
    const upstream = await startCatalogue();
    const { answer } = upstream;
    const list = '{"tools":[{"name":"list_cases","inputSchema":{"maximum":9007199254740993,"minimum":1.0}}]}';
    upstream.answer = (exchange) =>
      exchange.message?.method === 'tools/list'
        ? exchange.json(`{"jsonrpc":"2.0","id":${exchange.message.id},"result":${list}}`)
        : answer(exchange);
    const { alice } = await startPinned({}, { upstream });
    expect((await alice.ask('tools/list')).text).toContain(list);
  });
});
