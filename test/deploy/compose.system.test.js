import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkStore } from '../../src/store/check.ts';
import { storeOptions } from '../../src/store/options.ts';
import { runCli, start } from '../support/cli.js';
import { PUBLIC_URL, surroundings } from '../support/gateway.js';
import { freePort, scratchFolder } from '../support/servers.js';
import { ALERTS, COMPOSE, DASHBOARD, read } from './files.js';
import { outputOf } from './programs.js';

const SECRETS = {
  GATEHOUSE_SECRET: 'a'.repeat(64),
  VALKEY_PASSWORD: 'b'.repeat(64),
  GRAFANA_PASSWORD: 'c'.repeat(64),
};

/** The services as Compose reads them, once `.env.example` is filled in. */
async function services(changes) {
  const { issuer, upstream, dataDir: folder } = await surroundings();
  const given = { PUBLIC_URL, ISSUER: issuer.url, UPSTREAM_URL: upstream.url, ...SECRETS, ...changes };
  const filled = read(COMPOSE, '.env.example').replaceAll(/^(\w+)=.*/gm, (line, name) =>
    given[name] ? `${name}=${given[name]}` : line,
  );
  writeFileSync(join(folder, 'env'), filled);
  const args = ['--env-file', join(folder, 'env'), 'config', '--format', 'json'];
  const env = { DOCKER_HOST: `unix://${folder}/no-engine` };
  return JSON.parse(await outputOf('docker-compose', args, { cwd: COMPOSE, env })).services;
}

test('ports are published on loopback only, and every mounted file exists', async () => {
  const all = Object.values(await services());
  const ports = all.flatMap((service) => service.ports ?? []);
  expect(ports.map(({ host_ip, target }) => `${host_ip}:${target}`).sort()).toEqual([
    '127.0.0.1:3000',
    '127.0.0.1:8080',
    '127.0.0.1:9090',
  ]);
  const mounted = all.flatMap(({ volumes }) => volumes).filter(({ type }) => type === 'bind');
  expect(mounted.filter(({ source, read_only }) => !existsSync(source) || !read_only)).toEqual([]);
  expect(mounted.map(({ source }) => source)).toEqual(expect.arrayContaining([ALERTS, DASHBOARD]));
});

test("the gateway's state and the folders of its commands are on volumes of their own", async () => {
  const volumes = (await services()).gatehouse.volumes.filter(({ type }) => type === 'volume');
  expect(Object.fromEntries(volumes.map(({ source, target }) => [source, target]))).toEqual({
    gatehouse: '/var/lib/gatehouse',
    homes: '/var/lib/gatehouse-homes',
  });
});

test.each(Object.keys(SECRETS))('%s has no default', async (name) => {
  await expect(services({ [name]: undefined })).rejects.toThrow(`${name} is missing a value`);
});

test('the config passes gatehouse check with the variables that its service gets', async () => {
  const env = { ...(await services()).gatehouse.environment, REDIS_URL: 'redis://127.0.0.1:0' };
  const checked = await runCli(['check', '--json'], { cwd: join(COMPOSE, 'config'), env });
  expect(JSON.parse(checked.stdout)).toMatchObject({ ok: true });
});

test("Valkey's command gives a store that is durable, healthy and closed without its password", async () => {
  const { gatehouse, valkey } = await services();
  const [program, ...args] = valkey.command;
  const port = await freePort();
  const cwd = scratchFolder();
  await start(program, [...args, '--bind', '127.0.0.1', '--port', `${port}`], { cwd }).until(
    /Ready to accept/,
  );

  const check = (redis) => checkStore(storeOptions.parse({ redis }), cwd);
  const url = gatehouse.environment.REDIS_URL.replace('valkey:6379', `127.0.0.1:${port}`);
  expect(await check(url)).toEqual({ store: expect.any(String), rolledBack: false, warnings: [] });
  expect((await check(`redis://127.0.0.1:${port}`)).problem).toContain('NOAUTH');
  const probe = valkey.healthcheck.test[1].replace('valkey-cli', `valkey-cli -p ${port}`);
  await outputOf('sh', ['-c', probe], { env: valkey.environment });
});
