import { expect, test } from 'vitest';
import { runCli, serveGateway, writeConfig } from '../support/cli.js';
import { startIssuer } from '../support/issuer.js';
import { scratchFolder } from '../support/servers.js';
import { expectCleanEnd, readiness, startLoad } from './load.js';

test('a second process on the same dataDir or port says why it ends, and the first serves on', async () => {
  const gateway = await serveGateway();
  const load = startLoad(gateway, { workers: 1 });
  const [port, opsPort] = [gateway.url, gateway.opsUrl].map((url) => Number(new URL(url).port));
  const rival = (changes) => runCli(['serve', '--config', writeConfig({ ...gateway.config, ...changes })]);
  const rivals = await Promise.all([
    rival({}),
    rival({ dataDir: scratchFolder(), listen: { port } }),
    rival({ dataDir: scratchFolder(), ops: { port: opsPort } }),
  ]);

  expect(rivals.map(({ code }) => code)).toEqual([1, 1, 1]);
  expect(rivals[0].stderr).toContain(`Another Gatehouse is using ${gateway.dataDir}`);
  expect(rivals[1].stderr).toMatch(new RegExp(`${port}.*in use|in use.*${port}`));
  expect(rivals[2].stderr).toMatch(new RegExp(`${opsPort}.*in use|in use.*${opsPort}`));
  for (const { stderr } of rivals) expect(stderr).not.toMatch(/^\s+at /m);
  await load.sees('done');
  await load.stop();
  expect(Object.keys(load.allowed)).toEqual(['done']);
  await expectCleanEnd(gateway);
});

test('an issuer that is down at the start delays service, and one that goes down later does not', async () => {
  const issuer = Object.assign(await startIssuer(), { down: true });
  const gateway = await serveGateway({}, { issuer });
  const load = startLoad(gateway);
  await load.sees('keys_unavailable');
  expect(await readiness(gateway)).toBe(503);
  expect(gateway.upstream.received).toEqual([]);

  issuer.down = false;
  await load.sees('done');
  issuer.down = true;
  const newcomer = await gateway.as({ sub: 'carol', hd: 'acme.test' });
  expect((await newcomer.call('list_cases', {})).status).toBe(200);
  await load.sees('done');
  expect(await readiness(gateway)).toBe(200);
  await load.stop();
  await expectCleanEnd(gateway);
});
