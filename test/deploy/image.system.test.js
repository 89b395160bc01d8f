import { existsSync, readdirSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { addressesOf, start, writeConfig } from '../support/cli.js';
import { baseConfig, handleOn, surroundings } from '../support/gateway.js';
import { expectConsoleAt } from './console.js';
import { buildImage } from './dockerfile.js';

const changedSince = (folder, time) =>
  readdirSync(folder, { recursive: true })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).mtimeMs > time);

test("the Dockerfile's steps give a gateway that serves and stops", { timeout: 240_000 }, async () => {
  const image = await buildImage();
  const { USER, VOLUME, HEALTHCHECK, ENTRYPOINT, CMD } = image.declared;
  expect([image.base, USER]).toEqual(['node:26-slim', '1000:1000']);
  expect(existsSync(image.pathOf('/opt/gatehouse/node_modules/vitest'))).toBe(false);

  const cwd = image.pathOf('.');
  const run = (words, env) => {
    const [program, ...args] = words.map((word) => (word.startsWith('/') ? image.pathOf(word) : word));
    return start(program, args, { cwd, env: { ...image.env, ...env } });
  };
  const world = await surroundings({ dataDir: image.pathOf(VOLUME) });
  const config = baseConfig(world, { admin: { clients: 'console' } });
  const started = statSync(writeConfig(config, cwd)).mtimeMs;
  const running = run([...JSON.parse(ENTRYPOINT), ...JSON.parse(CMD)]);
  const gateway = await handleOn(world, config, await addressesOf(running));
  const health = async (path) => {
    const probe = JSON.parse(HEALTHCHECK.slice(HEALTHCHECK.indexOf('[')));
    return (await run(probe, { HEALTH_URL: gateway.opsUrl + path }).exited).code;
  };

  const { pathname } = new URL(image.env.HEALTH_URL);
  expect([await health(pathname), await health('/absent')]).toEqual([0, 1]);
  expect((await gateway.alice.call('list_cases', {})).json.result.content[0].text).toBe('done');
  expect((await gateway.bob.call('delete_case', {})).status).toBe(403);
  expect(world.upstream.calls).toHaveLength(1);
  await expectConsoleAt(gateway.url);

  expect((await running.stop()).code).toBe(0);
  expect(await health(pathname)).toBe(1);
  const verified = await run([...JSON.parse(ENTRYPOINT), 'audit', 'verify']).exited;
  expect(verified.stdout).toContain('intact');
  const written = changedSince(image.root, started).map((path) => `/${relative(image.root, path)}`);
  expect(written.filter((path) => !path.startsWith(VOLUME))).toEqual([]);
});
