import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { addressesOf, runCli, start, startCli } from '../support/cli.js';
import { startEverything } from '../support/everything.js';
import { readAudit } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { scratchFolder } from '../support/servers.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PAGE = readFileSync(join(ROOT, 'docs', 'getting-started.md'), 'utf8');
const PUBLIC = 'http://127.0.0.1:8080';

const blocks = (language) =>
  [...PAGE.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm'))].map(([, text]) => text);

test("the getting-started page's commands, edit and client work as written", async () => {
  const [issuer, everything] = await Promise.all([startIssuer(), startEverything()]);
  const cwd = scratchFolder();
  const commands = blocks('sh')
    .join('')
    .replaceAll('\\\n', '')
    .replace('http://127.0.0.1:3001/mcp', everything.url)
    .replace('https://auth.acme.com', issuer.url)
    .split('\n')
    .filter((line) => line.startsWith('npx gatehouse '))
    .map((line) => line.split(/ +/).slice(2));
  expect(commands.map(([name]) => name)).toEqual(['init', 'check', 'serve']);
  const [init, check, serve] = commands;

  // In place of `npm install`.
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(
    join(ROOT, 'node_modules', '@modelcontextprotocol'),
    join(cwd, 'node_modules', '@modelcontextprotocol'),
  );
  mkdirSync(join(cwd, 'node_modules', 'mcp-gatehouse', 'dist'), { recursive: true });
  writeFileSync(join(cwd, 'node_modules', 'mcp-gatehouse', 'dist', 'gatehouse.schema.json'), '{}');

  expect(await runCli(init, { cwd })).toMatchObject({ code: 0, stderr: '' });
  const file = join(cwd, 'gatehouse.yaml');
  const written = readFileSync(file, 'utf8');
  expect(written).toContain('$schema=./node_modules/mcp-gatehouse/dist/gatehouse.schema.json\n');
  expect(existsSync(join(cwd, 'gatehouse.schema.json'))).toBe(false);

  const [before, after] = blocks('diff')[0]
    .split('\n')
    .map((line) => line.slice(1));
  expect(written).toContain(before);
  writeFileSync(file, written.replace(before, after).replaceAll(/port: \d+/g, 'port: 0'));
  expect(await runCli(check, { cwd })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('0 errors, 0 warnings'),
  });

  const { url, opsUrl } = await addressesOf(startCli(serve, { cwd }));
  writeFileSync(join(cwd, 'client.mjs'), blocks('js')[0].replace(PUBLIC, url));
  const runAs = async (claims) => {
    const env = {
      TOKEN: await issuer.token({ aud: `${PUBLIC}/mcp`, email_verified: true, ...claims }),
      NO_COLOR: '1',
      FORCE_COLOR: undefined,
    };
    return start(process.execPath, ['client.mjs'], { cwd, env }).exited;
  };
  expect(await runAs({ sub: 'bob', groups: ['staff'] })).toMatchObject({
    code: 0,
    stdout: blocks('text')[0],
  });
  expect((await runAs({ sub: 'alice', email: 'alice@acme.com' })).stdout).toContain(
    'get-env is listed: true',
  );
  expect((await runAs({ sub: 'eve', groups: ['guests'] })).stderr).toContain('policy_denied');

  const callers = () =>
    readAudit(join(cwd, 'data'))
      .filter(({ event }) => event === 'success')
      .map(({ sub }) => sub);
  await expect.poll(callers).toEqual(['bob', 'alice']);
  expect(await (await fetch(`${opsUrl}/metrics`)).text()).toContain(
    'drifted_definitions{upstream="everything"} 0',
  );
});
