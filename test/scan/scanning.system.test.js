import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { CARDS } from '../../src/scan/finders/cards.ts';
import { SECRETS } from '../../src/scan/finders/secrets.ts';
import { reasonOf } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';
import { FILESYSTEM } from '../wrap/desktop.js';
import { TOKEN } from './samples.js';

test('an agent that reads a token gets a marker, may post no more, and cannot write the marker back', async () => {
  const folder = scratchFolder();
  const path = join(folder, 'settings.env');
  writeFileSync(path, `TOKEN=${TOKEN}\n`);
  const gateway = await startGateway({
    cases: { tools: { post: { permission: 'cases:read', refuseAfter: 'private' } } },
    upstreams: {
      files: {
        command: [...FILESYSTEM, folder],
        process: { root: scratchFolder() },
        tools: { '*': 'cases:read' },
      },
    },
    guards: [{ scan: [{ find: 'secrets', marks: 'private' }] }],
  });
  const files = await connect(SDK_1, await gateway.as(PEOPLE.bob, '/files/mcp'));
  await files.listTools();
  expect(reasonOf(await gateway.bob.call('post'))).toBeUndefined();

  const read = await files.callTool({ name: 'read_text_file', arguments: { path } });
  const [{ text }] = read.content;
  expect(text).toMatch(/^TOKEN=\[redacted:secrets:\w+\]\n$/);
  expect(read.structuredContent).toEqual({ content: text });
  expect(reasonOf(await gateway.bob.call('post'))).toBe('flow_denied');
  expect(gateway.upstream.calls).toHaveLength(1);

  const written = await files.callTool({
    name: 'write_file',
    arguments: { path, content: `${text}MORE=1\n` },
  });
  expect(written.content[0].text).toMatch(/^content_denied/);
  expect(readFileSync(path, 'utf8')).toBe(`TOKEN=${TOKEN}\n`);
});

test("nothing is found in the source and docs of the gateway's large dependencies", () => {
  const found = [];
  let bytes = 0;
  for (const name of [
    'fastify',
    'undici',
    'pino',
    'js-yaml',
    're2js',
    '@redis/client',
    '@modelcontextprotocol/sdk',
  ]) {
    const folder = join(import.meta.dirname, '../../node_modules', name);
    for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
      const file = join(entry.parentPath, entry.name);
      // Packages keep real keys for their tests.
      if (
        !entry.isFile() ||
        !/\.(?:[cm]?[jt]s|md|json)$/.test(file) ||
        file.slice(folder.length).includes('/test')
      )
        continue;
      const text = readFileSync(file);
      bytes += text.length;
      for (const finder of [SECRETS, CARDS])
        for (const { start, end } of runAtOnce(finder.find(text, 10)))
          found.push([file, text.toString('utf8', start, end)]);
    }
  }
  expect(bytes).toBeGreaterThan(5e6);
  expect(found).toEqual([]);
});
