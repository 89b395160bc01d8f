import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { runCli, startCli } from '../support/cli.js';
import { scratchFolder } from '../support/servers.js';
import { startHosted } from './hosted.js';
import { startLinking, whoami } from './world.js';

/** Runs a command that signs its operator in. With `paste`, the browser cannot reach the redirect URI. */
async function signedIn({ provider }, args, { paste, env } = {}) {
  const input = new PassThrough();
  const running = startCli(args, { input, env });
  const [url] = await running.until(/^http\S+(?=\n\n)/m);
  const callback = await provider.signIn(url, 'a-cat');
  if (paste) input.write(`${callback}\n`);
  else await fetch(callback);
  return running.exited;
}

test('a rotated token survives kill -9', async () => {
  const gateway = await startLinking({}, { inProcess: false, pinned: false, provider: () => ({ ttl: 2 }) });
  await gateway.link('alice');
  const alice = await gateway.person('alice');
  await sleep(2000);
  expect(await whoami(alice)).toBe('a-cat');
  await gateway.running.stop('SIGKILL');
  gateway.hosted.provider.ttl = 600;
  await Promise.all([gateway.start(), sleep(2000)]);
  expect([await whoami(alice), gateway.hosted.refreshes()]).toEqual(['a-cat', 2]);
});

test('init and pin sign the operator in, and keep no token', async () => {
  const hosted = await startHosted();
  const file = join(scratchFolder(), 'gatehouse.yaml');
  const [env, issuer] = [{ LOGIN_SECRET: 'the login secret' }, hosted.provider.url];
  const flags = ['--config', file, '--name', 'hub', '--upstream', hosted.url, '--link-issuer', issuer];
  expect(
    await signedIn(hosted, ['init', ...flags, '--issuer', issuer, '--login', 'gatehouse'], { env }),
  ).toMatchObject({ code: 0 });
  expect(readFileSync(join(dirname(file), 'gatehouse.lock'), 'utf8')).toContain('whoami');
  for (const token of hosted.tokens)
    expect(await hosted.provider.provider.AccessToken.find(token)).toBeUndefined();
  expect((await runCli(['pin', '--config', file], { env })).stderr).toContain('--sign-in');
  expect(
    (await signedIn(hosted, ['pin', '--check', '--sign-in', '--config', file], { env })).stdout,
  ).toContain('Nothing has drifted');
});

test('a provider without registration needs an app, as doctor says, and add signs in as that', async () => {
  const app = (url) => ({
    client_id: 'own',
    client_secret: 'own-secret',
    redirect_uris: [`${url}/connect/link/more/callback`],
  });
  const provider = (url) => ({ registration: false, clients: [app(url)] });
  const { hosted, file, address } = await startLinking({}, { provider });
  const { stdout } = await runCli(['doctor', '--config', file]);
  expect(stdout).toContain(`Create an app there with the redirect URI ${address}/callback`);
  const flags = [
    '--link-client',
    'own',
    '--link-secret-env',
    'APP_SECRET',
    '--link-issuer',
    hosted.provider.url,
  ];
  const options = { paste: true, env: { APP_SECRET: 'own-secret' } };
  expect(
    await signedIn(hosted, ['add', 'more', '--config', file, '--upstream', hosted.url, ...flags], options),
  ).toMatchObject({ code: 0 });
  expect(readFileSync(file, 'utf8')).toContain("link: { clientId: own, clientSecret: '${APP_SECRET}'");
});
