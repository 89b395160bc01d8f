import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addressesOf, runCli, startCli, writeConfig } from '../support/cli.js';
import { connect, SDK_1 } from '../support/clients.js';
import { startEverything } from '../support/everything.js';
import { scratchFolder } from '../support/servers.js';
import { callerWith, registered } from './client.js';
import { LOGIN, startWithLogin } from './world.js';

test('init --login writes a config with which a client signs in, and keeps the secret out of it', async () => {
  // Only this gateway's address and provider are used.
  const [gateway, upstream, cwd] = [await startWithLogin(), await startEverything(), scratchFolder()];
  await gateway.close();
  const args = ['init', '--upstream', upstream.url, '--public-url', gateway.url, '--domain', 'acme.test'];
  args.push('--issuer', gateway.oidc.url, '--login', LOGIN.clientId);
  expect((await runCli(args, { cwd })).stderr).toContain('LOGIN_SECRET');
  const env = { LOGIN_SECRET: LOGIN.clientSecret };
  expect((await runCli(args, { cwd, env })).stdout).toContain(`redirect URI ${gateway.url}/oauth/callback`);
  const written = readFileSync(join(cwd, 'gatehouse.yaml'), 'utf8');
  expect(written).not.toContain(LOGIN.clientSecret);

  writeConfig(written.replace('port: 9464', 'port: 0'), cwd);
  await addressesOf(startCli(['serve'], { cwd, env }));
  const client = await connect(SDK_1, callerWith(gateway, await (await registered(gateway)).signIn('bob')));
  expect((await client.listTools()).tools.map(({ name }) => name)).toContain('echo');
});
