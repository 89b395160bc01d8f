import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { read, ROOT } from '../deploy/files.js';
import { outputOf } from '../deploy/programs.js';
import { install, tarball } from '../package/install.js';
import { addressesOf, start } from '../support/cli.js';
import { ALL_CLIENTS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';
import { descendantsOf, isRunning } from './processes.js';
import { OPEN } from './world.js';

const FILESYSTEM = '@modelcontextprotocol/server-filesystem';

test(
  "the README's first use works from an empty folder and the installed package",
  { timeout: 240_000 },
  async () => {
    // With the server installed beside the package, npx needs no registry.
    const { version } = JSON.parse(read(ROOT, 'node_modules/server-filesystem-new/package.json'));
    const cwd = await install(await tarball(), `${FILESYSTEM}@${version}`);
    const gatehouse = join(cwd, 'node_modules/.bin/gatehouse');
    mkdirSync(join(cwd, 'shared'));
    writeFileSync(join(cwd, 'shared/a.txt'), 'hello');
    const [, words] = /^gatehouse (init --key .*?)(?: +#.*)?$/m.exec(read(ROOT, 'README.md'));
    const printed = await outputOf(gatehouse, words.split(' '), { cwd });
    const { headers } = JSON.parse(/^\{[^]*/m.exec(printed)).mcpServers.filesystem;
    const file = join(cwd, 'gatehouse.yaml');
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll(/port: \d+/g, 'port: 0'));

    for (const signal of ['SIGTERM', 'SIGKILL']) {
      const serving = start(gatehouse, ['serve'], { cwd });
      const caller = {
        url: `${(await addressesOf(serving)).url}/mcp`,
        token: headers.Authorization.slice('Bearer '.length),
      };
      for (const kind of ALL_CLIENTS) {
        const client = await connect(kind, caller);
        expect((await client.listTools()).tools.map(({ name }) => name)).toContain('write_file');
        const readFile = (path) => client.callTool({ name: 'read_text_file', arguments: { path } });
        expect((await readFile(join(cwd, 'shared/a.txt'))).content[0].text).toBe('hello');
        expect((await readFile(file)).isError).toBe(true);
      }
      await expect(connect(SDK_1, { ...caller, token: 'gatehouse_wrong' })).rejects.toThrow(/invalid_token/);
      // Both the caller and the listing have npx, and the server that it starts.
      const processes = descendantsOf(serving.child.pid);
      expect(processes.length).toBeGreaterThanOrEqual(4);
      await serving.stop(signal);
      await expect.poll(() => processes.filter(isRunning)).toEqual([]);
    }
  },
);

test('with server-memory, two people each keep their own graph across sessions and a restart', async () => {
  const cases = {
    url: undefined,
    command: [process.execPath, join(ROOT, 'node_modules/@modelcontextprotocol/server-memory/dist/index.js')],
    env: { MEMORY_FILE_PATH: '{dir}/memory.jsonl' },
    process: { root: scratchFolder() },
    ...OPEN,
  };
  const call = async (kind, person, name, args = {}) =>
    (await connect(kind, person)).callTool({ name, arguments: args });
  const graphsIn = ({ alice, bob }, kind) =>
    Promise.all(
      [alice, bob].map(async (person) =>
        (await call(kind, person, 'read_graph')).structuredContent.entities.map(({ name }) => name),
      ),
    );
  const first = await startGateway({ cases });
  for (const name of ['alice', 'bob'])
    await call(SDK_1, first[name], 'create_entities', {
      entities: [{ name, entityType: 'person', observations: [] }],
    });
  expect(await graphsIn(first, CLIENT_2_STATELESS)).toEqual([['alice'], ['bob']]);
  await first.close();
  expect(await graphsIn(await startGateway({ cases }, first), SDK_1)).toEqual([['alice'], ['bob']]);
});
