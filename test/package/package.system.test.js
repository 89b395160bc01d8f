import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expectConsoleAt } from '../deploy/console.js';
import { read, ROOT } from '../deploy/files.js';
import { outputOf } from '../deploy/programs.js';
import { callerOf } from '../support/caller.js';
import { start } from '../support/cli.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PUBLIC_URL } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { gitUrl, install, tarball } from './install.js';

const { version, devDependencies } = JSON.parse(read(ROOT, 'package.json'));

/** Compiles `consumer.mts` against the installed declarations, which are checked too, and runs it. */
async function expectLibrariesToWork(cwd) {
  copyFileSync(new URL('consumer.mts', import.meta.url), join(cwd, 'consumer.mts'));
  const strictly = '--strict --module nodenext --target esnext --types node'.split(' ');
  await outputOf(join(ROOT, 'node_modules/.bin/tsc'), [...strictly, 'consumer.mts'], { cwd });

  const issuer = await startIssuer();
  const consumer = start(process.execPath, ['consumer.mjs', issuer.url, PUBLIC_URL], { cwd });
  const [, url] = await consumer.until(/gateway at (\S+)\n/);
  const token = await issuer.token({ sub: 'alice', aud: `${PUBLIC_URL}/cases/mcp` });
  const { json } = await callerOf(`${url}/cases/mcp`, token).call('whoami', {});
  expect(json.result.content).toEqual([{ type: 'text', text: 'alice' }]);
  await consumer.until(/audit success/);
  await expectConsoleAt(url);
}

async function expectDemoToWork(command, cwd) {
  const demo = start(command, ['demo'], { cwd });
  const [, url, token] = await demo.until(/URL +(\S+).*?reader +Authorization: Bearer (\S+)\n/s);
  const reader = await connect(SDK_1, { url, token });
  expect((await reader.listTools()).tools.map(({ name }) => name)).toContain('list_cases');
  await expectConsoleAt(url);
  expect((await demo.stop()).code).toBe(0);
}

test.each([
  ['the packed tarball', tarball],
  ['a git URL', gitUrl],
])(
  '%s installs in an empty folder, and all of it works from there',
  { timeout: 240_000 },
  async (_, source) => {
    const cwd = await install(await source(), `@types/node@${devDependencies['@types/node']}`);
    const command = join(cwd, 'node_modules/.bin/gatehouse');
    expect(await outputOf(command, ['--version'], { cwd })).toBe(`${version}\n`);
    await expectDemoToWork(command, cwd);
    await expectLibrariesToWork(cwd);
  },
);
