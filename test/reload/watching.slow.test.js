import { appendFileSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { loadConfigFile } from '../../src/config/load.ts';
import { ConfigWatcher } from '../../src/config/reload/watch.ts';
import { startCatalogue, statusOf } from '../pins/catalogue.js';
import { runCli, serveGateway, writeConfig } from '../support/cli.js';
import { baseConfig } from '../support/gateway.js';
import { atEnd, scratchFolder } from '../support/servers.js';

describe('gatehouse serve', () => {
  test('takes up an edit, keeps the old policy for a bad one, and reloads on SIGHUP', async () => {
    const gateway = await serveGateway();
    const { file, config, alice, running } = gateway;
    writeFileSync(file, stringify({ ...config, rules: config.rules.slice(0, 1) }));
    await expect.poll(() => statusOf(alice.call('update_case'))).toBe(403);

    writeFileSync(file, stringify({ ...config, gaurds: [] }));
    await running.until(/gatehouse.yaml:\d+:1: error: unknown key.*stays in force/);
    expect(await gateway.metrics()).toContain('gatehouse_config_reload_failed 1');
    expect(await statusOf(alice.call('update_case'))).toBe(403);
    expect(await statusOf(alice.call('list_cases'))).toBe(200);

    running.child.kill('SIGHUP');
    await expect.poll(gateway.metrics).toContain('gatehouse_config_reloads_total{outcome="failure"} 2');
    expect((await running.stop()).code).toBe(0);
  });

  test('takes up a lock that pin writes', async () => {
    const { file, alice, running } = await serveGateway({}, { upstream: await startCatalogue() });
    expect(running.stderr).toContain('are not pinned');
    expect(await statusOf(alice.call('list_secrets'))).toBe(200);
    await runCli(['pin', '--config', file]);
    await expect.poll(() => statusOf(alice.call('list_secrets'))).toBe(403);
    expect(await statusOf(alice.call('list_cases'))).toBe(200);
  });
});

describe('the watcher', () => {
  const world = {
    issuer: { url: 'https://auth.acme.test' },
    upstream: { url: 'http://cases.test/mcp' },
    dataDir: 'data',
  };
  const textWith = (changes) => stringify(baseConfig(world, changes));
  const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

  /** Gives each config that it loads, or why it could not. */
  function watch(file, afterLoad) {
    vi.useFakeTimers();
    atEnd(() => vi.useRealTimers());
    const loads = [];
    const watcher = new ConfigWatcher(async () => loadConfigFile(file));
    watcher.start(loadConfigFile(file), async (load) => {
      try {
        loads.push((await load()).config);
      } catch (error) {
        loads.push(error.message);
      }
      await afterLoad?.();
    });
    atEnd(() => watcher.stop());
    return { loads, watcher };
  }

  test("follows a ConfigMap's swap of symlinks", async () => {
    const folder = scratchFolder();
    const mount = (name, markTtl) => {
      mkdirSync(join(folder, name));
      writeConfig(textWith({ markTtl }), join(folder, name));
      symlinkSync(name, join(folder, '..data_tmp'));
      renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
    };
    mount('..1', '1s');
    symlinkSync('..data/gatehouse.yaml', join(folder, 'gatehouse.yaml'));
    const { loads } = watch(join(folder, 'gatehouse.yaml'));
    for (const turn of [2, 3]) {
      mount(`..${turn}`, `${turn}s`);
      rmSync(join(folder, `..${turn - 1}`), { recursive: true });
      await pass(2000);
    }
    expect(loads.map(({ markTtl }) => markTtl)).toEqual([2000, 3000]);
  });

  test('waits for a file that is still being written, even when it is asked to reload', async () => {
    const file = writeConfig(textWith());
    const { loads, watcher } = watch(file);
    writeFileSync(file, textWith());
    watcher.ask();
    for (const line of ['guards:\n', '  - denyTools:\n', '      - a\n', '      - b\n']) {
      await pass(400);
      appendFileSync(file, line);
    }
    await pass(5000);
    expect(loads.map(({ guards }) => guards[0].denyTools)).toEqual([['a', 'b']]);
  });

  test('follows a secret file, also one that comes after the config that names it', async () => {
    const file = writeConfig(textWith());
    const { loads } = watch(file);
    writeFileSync(file, textWith({ cases: { auth: { bearer: '${file:token}' } } }));
    await pass(2000);
    for (const token of ['first', 'the second']) {
      writeFileSync(join(dirname(file), 'token'), token);
      await pass(2000);
    }
    expect(loads.map((each) => each.upstreams?.cases.auth.bearer ?? each)).toEqual([
      expect.stringContaining('there is no such file'),
      'first',
      'the second',
    ]);
  });

  test('does not take a secret file that is still being written when a config first names it', async () => {
    const file = writeConfig(textWith());
    const { loads } = watch(file);
    writeFileSync(file, textWith({ cases: { auth: { bearer: '${file:token}' } } }));
    for (const piece of 'secret') {
      appendFileSync(join(dirname(file), 'token'), piece);
      await pass(400);
    }
    await pass(2000);
    expect(loads.flatMap((each) => each.upstreams?.cases.auth.bearer ?? [])).toEqual(['secret']);
  });

  test('ignores a file that only a comment, a key or an escape names', async () => {
    const tools = { '${file:busy}': { permission: 'cases:read', audit: '$${file:busy}' } };
    const file = writeConfig(`# \${file:busy}\n${textWith({ cases: { tools } })}`);
    const { loads } = watch(file);
    writeFileSync(join(dirname(file), 'busy'), 'x');
    await pass(5000);
    expect(loads).toEqual([]);
  });

  test('runs one reload at a time, and misses no change meanwhile', async () => {
    const file = writeConfig(textWith());
    const { loads, watcher } = watch(file, () => new Promise((resolve) => setTimeout(resolve, 10_000)));
    watcher.ask();
    writeFileSync(file, textWith({ markTtl: '2s' }));
    watcher.ask();
    await pass(9000);
    expect(loads).toHaveLength(1);
    await pass(30_000);
    expect(loads.slice(1).map(({ markTtl }) => markTtl)).toEqual([2000]);
  });
});
