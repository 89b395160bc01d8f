import { join } from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../support/cli.js';
import { ALL_CLIENTS, CLIENT_2_SESSIONS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { startEverything } from '../support/everything.js';
import { scratchFolder } from '../support/servers.js';
import { ANY, namesIn, startEndpoint, startMember, startPair, textOf, tool } from './world.js';

const inRepo = (path) => join(import.meta.dirname, '../..', path);

test(
  'the official clients use five real servers through one URL, as two people',
  { timeout: 180_000 },
  async () => {
    const python = start(process.env.MCP_PYTHON ?? 'python3', ['-B', inRepo('test/python/server.py'), 'mcp']);
    const [[pythonUrl], everything] = [await python.until(/http:\S+\/mcp/), await startEverything()];
    const command = (script, args, more) => ({
      command: [process.execPath, inRepo(script), ...args],
      process: { root: scratchFolder() },
      ...more,
    });
    const gateway = await startEndpoint({
      everything: {
        url: everything.url,
        tools: ANY,
        prompts: ANY,
        resources: { 'demo://{+path}': 'cases:read' },
      },
      files: command('node_modules/server-filesystem-new/dist/index.js', ['{dir}'], {
        tools: { list_allowed_directories: 'cases:read', write_file: 'cases:write' },
      }),
      memory: command('node_modules/@modelcontextprotocol/server-memory/dist/index.js', [], {
        env: { MEMORY_FILE_PATH: '{dir}/memory.jsonl' },
        tools: { read_graph: 'cases:write' },
      }),
      modern: command('test/commands/sdk-server.js', [], { env: { LEGACY: 'reject' }, tools: ANY }),
      python: {
        url: pythonUrl,
        tools: { add: 'cases:read' },
        prompts: ANY,
        resources: { 'case://{id}': 'cases:read' },
      },
    });
    const shared = ['everything_echo', 'files_list_allowed_directories', 'modern_era', 'python_add'];
    const editors = ['files_write_file', 'memory_read_graph'];

    for (const kind of ALL_CLIENTS) {
      const [alice, bob] = [await connect(kind, gateway.alice), await connect(kind, gateway.bob)];
      const sees = async (client) =>
        (await client.listTools()).tools
          .map(({ name }) => name)
          .filter((name) => [...shared, ...editors].includes(name))
          .sort();
      // A command may take longer to start than a list waits for it.
      await expect.poll(() => sees(alice), { timeout: 60_000 }).toEqual([...shared, ...editors].sort());
      await expect.poll(() => sees(bob), { timeout: 60_000 }).toEqual(shared);

      const call = async (client, name, args = {}) =>
        textOf(await client.callTool({ name, arguments: args }));
      expect(await call(bob, 'everything_echo', { message: 'hi' })).toBe('Echo: hi');
      expect(await call(bob, 'modern_era')).toBe('"modern"');
      expect(await call(bob, 'python_add', { a: 2, b: 3 })).toBe('5');
      expect(await call(bob, 'files_list_allowed_directories')).not.toBe(
        await call(alice, 'files_list_allowed_directories'),
      );
      expect(await call(alice, 'memory_read_graph')).toContain('entities');
      await expect(call(bob, 'memory_read_graph')).rejects.toThrow(/policy_denied/);
      expect(
        (await bob.getPrompt({ name: 'python_triage', arguments: { id: '7' } })).messages[0].content.text,
      ).toBe('Triage 7 ☂');
      expect((await bob.readResource({ uri: 'case://7' })).contents[0].text).toBe('case 7');
      const [{ uri }] = (await bob.listResources()).resources;
      expect((await bob.readResource({ uri })).contents[0].uri).toBe(uri);

      const progress = [];
      const options = { onprogress: (each) => progress.push(each.progress) };
      const slow = {
        name: 'everything_trigger-long-running-operation',
        arguments: { duration: 0.3, steps: 3 },
      };
      await (kind === SDK_1 ? bob.callTool(slow, undefined, options) : bob.callTool(slow, options));
      expect(progress).toContain(1);
    }
  },
);

test.each([SDK_1, CLIENT_2_STATELESS])(
  'a member that hangs holds up nothing else, and %s hears when it is back',
  async (kind) => {
    const { promise: released, resolve: release } = Promise.withResolvers();
    const slow = await startMember(
      'slow',
      {},
      { 'tools/list': ({ result }) => released.then(() => result({ tools: [tool('late')] })) },
    );
    const good = await startMember('good', { tools: [tool('x')] });
    const gateway = await startEndpoint({
      slow: { url: slow.url, tools: ANY },
      good: { url: good.url, tools: ANY },
    });
    const changes = [];
    const listChanged = {
      tools: { debounceMs: 0, onChanged: (_, tools) => changes.push(tools.map(({ name }) => name)) },
    };
    const client = await connect(kind, gateway.bob, { listChanged });
    expect(namesIn({ json: { result: await client.listTools() } })).toEqual(['good_x']);
    expect(textOf(await client.callTool({ name: 'good_x' }))).toBe('good x');
    release();
    await expect.poll(() => changes.at(-1)).toEqual(['slow_late', 'good_x']);
  },
);

test("a member that pages its resources for ever leaves the official client the others'", async () => {
  const { bob, a, b } = await startPair();
  a.on['resources/list'] = ({ message, result }) => {
    const page = Number(message.params.cursor ?? 0);
    result({ resources: [{ uri: `a://${page}`, name: 'a' }], nextCursor: `${page + 1}` });
  };
  b.offers.resources = [{ uri: 'b://1', name: 'b' }];
  const { resources } = await (await connect(CLIENT_2_SESSIONS, bob)).listResources();
  expect(resources.map(({ uri }) => uri)).toEqual(expect.arrayContaining(['b://1', 'a://999']));
}, 30_000);
