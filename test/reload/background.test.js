import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { createGatehouse } from '../../src/app.ts';
import { ConfigError, loadConfigFile, reloadConfigFile } from '../../src/config/load.ts';
import { writeConfig } from '../support/cli.js';
import { baseConfig, handleOn, surroundings } from '../support/gateway.js';
import { atEnd } from '../support/servers.js';

const EVERY_SECTION = readFileSync(new URL('../config/every-section.yaml', import.meta.url), 'utf8');

/** Only a large file goes to the worker thread. */
const writeLarge = (text) => writeConfig(`${text}\n# ${'-'.repeat(100_000)}\n`);

const pathsIn = (value, path = []) => [
  path,
  [...path, 'absent', 'constructor'],
  ...(Array.isArray(value)
    ? [...value.entries()]
    : Object.entries(value instanceof Object ? value : {})
  ).flatMap(([step, member]) => pathsIn(member, [...path, step])),
];

test('a config and its lock come out of the worker thread as they do on this one', async () => {
  for (const [, name] of EVERY_SECTION.matchAll(/\$\{(\w+)\}/g))
    vi.stubEnv(name, name === 'REDIS_URL' ? 'redis://127.0.0.1' : name.repeat(8));
  atEnd(() => vi.unstubAllEnvs());
  const file = writeLarge(EVERY_SECTION);
  const tools = Array.from({ length: 250 }, (_, at) =>
    JSON.parse(`{"name":"t${at}","__proto__":{"at":${at}}}`),
  );
  const pinned = { resets: 1, tools, prompts: [], resourceTemplates: [], resources: ['a://b'] };
  const upstreams = Object.fromEntries(
    Object.keys(loadConfigFile(file).config.upstreams).map((name) => [name, pinned]),
  );
  writeFileSync(join(dirname(file), 'gatehouse.lock'), JSON.stringify({ version: 1, upstreams }));

  const comparable = ({ policy, locate, ...rest }) => ({
    ...rest,
    lockText: JSON.stringify([...rest.lock.values()].map(({ definitions }) => definitions)),
    entries: [...policy.grants.upstreams.values()].map(({ tool }) => tool.entries.map(({ path }) => path)),
    guards: policy.guards.map(({ path }) => path),
    positions: pathsIn(rest.config).map((path) => [path, locate(path), locate(path, true)]),
  });
  expect(comparable(await reloadConfigFile(file))).toStrictEqual(comparable(loadConfigFile(file)));
});

test('reloads take effect in the order in which they were asked for, and a bad file rejects with its problems', async () => {
  const world = await surroundings();
  const config = baseConfig(world, { log: { level: 'silent' } });
  const gatehouse = await createGatehouse(config);
  atEnd(() => gatehouse.close());
  const { alice } = await handleOn(world, config, await gatehouse.listen());

  const [slow, bad, quick] = await Promise.allSettled([
    gatehouse.reload(writeLarge(stringify(config))),
    gatehouse.reload(writeLarge(stringify({ ...config, gaurds: [] }))),
    gatehouse.reload({ ...config, rules: config.rules.slice(0, 1) }),
  ]);
  expect([slow.status, quick.status]).toEqual(['fulfilled', 'fulfilled']);
  expect(bad.reason).toBeInstanceOf(ConfigError);
  expect(bad.reason.problems).toMatchObject([{ path: ['gaurds'], column: 1, fix: 'Did you mean "guards"?' }]);
  expect((await alice.call('update_case')).status).toBe(403);
  expect(world.upstream.calls).toEqual([]);
});
