import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { addressesOf, runCli, startCli, writeConfig } from '../support/cli.js';
import { connect, SDK_1 } from '../support/clients.js';
import { handleOn, surroundings } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';
import { bridgeTo } from '../support/stdio-bridge.js';
import { startUpstream } from '../support/upstream.js';

const scriptOf = (release) =>
  createRequire(import.meta.url).resolve(`server-filesystem-${release}/dist/index.js`);

test('server-filesystem goes from 2026.1.14 to its latest release and back, with no refusal', async () => {
  const [cwd, files] = [scratchFolder(), realpathSync(scratchFolder())];
  const path = join(files, 'note.txt');
  writeFileSync(path, 'hello');
  const [old, latest] = await Promise.all(
    ['old', 'new'].map((release) => startUpstream(bridgeTo(scriptOf(release), [files]))),
  );
  const upstream = await startUpstream(old.answer);
  const world = await surroundings({ upstream, dataDir: join(cwd, 'data') });
  const gatehouse = async (...args) => {
    const { code, stdout, stderr } = await runCli(args, { cwd });
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return stdout;
  };
  await gatehouse(
    'init',
    '--upstream',
    upstream.url,
    '--issuer',
    world.issuer.url,
    '--name',
    'files',
    '--email',
    'alice@acme.test',
  );
  const written = parse(readFileSync(join(cwd, 'gatehouse.yaml'), 'utf8'));
  const config = {
    ...written,
    listen: { port: 0 },
    ops: { port: 0 },
    guards: [],
    pinning: { relistEvery: '100ms' },
  };
  const serving = startCli(['serve', '--config', writeConfig(config, cwd)]);
  const gateway = await handleOn(world, config, await addressesOf(serving));

  const client = await connect(SDK_1, gateway.alice);
  const outcomes = new Set();
  const done = new AbortController();
  const traffic = (async () => {
    for (let calls = 0; calls < 5000 && !done.signal.aborted; calls++) {
      const { tools } = await client.listTools();
      const { content } = await client.callTool({ name: 'read_text_file', arguments: { path } });
      outcomes.add(`${tools.length} tools, ${content[0].text}`);
      await sleep(10);
    }
  })().catch((error) => outcomes.add(error.message));

  const reloads = async () =>
    /^gatehouse_config_reloads_total\{outcome="\w+"\} [1-9].*/m.exec(await gateway.metrics())?.[0];
  const moreCalls = async () => {
    const goal = upstream.calls.length + 10;
    await expect.poll(() => upstream.calls.length, { timeout: 20_000 }).toBeGreaterThan(goal);
  };
  const pin = async (...args) => {
    const before = await reloads();
    const report = await gatehouse('pin', 'files', ...args);
    await expect.poll(reloads, { timeout: 20_000 }).not.toBe(before);
    await moreCalls();
    return report;
  };
  const firstLock = readFileSync(join(cwd, 'gatehouse.lock'), 'utf8');
  for (const target of [latest, old]) {
    expect(await pin('--also', '--from', target.url)).toContain('openWorldHint');
    upstream.answer = target.answer;
    await moreCalls();
    expect(await pin()).toContain('a variant is no longer offered');
  }
  done.abort();
  await traffic;

  expect([...outcomes]).toEqual(['14 tools, hello']);
  expect(gateway.records('denied', 'drift')).toEqual([]);
  expect(readFileSync(join(cwd, 'gatehouse.lock'), 'utf8')).toBe(firstLock);
}, 120_000);
