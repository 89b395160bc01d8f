import { spawn } from 'node:child_process';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as v2 from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { expect, test } from 'vitest';
import { button, seen, useBrowser } from '../console/browser.js';
import { startEverything } from '../support/everything.js';
import { atEnd, freePort, listen, scratchFolder } from '../support/servers.js';
import { movableClock, registered, startServer, statusWith } from './client.js';
import { LOGIN } from './world.js';

const open = useBrowser();
const INFO = { name: 'test', version: '1' };
const echo = async (client, message) =>
  (await client.callTool({ name: 'echo', arguments: { message } })).content[0].text;

async function startEcho(authorizationServer = true) {
  const clock = movableClock();
  const cases = { tools: { echo: 'cases:read' } };
  const gateway = await startServer(
    { authorizationServer, cases },
    { clock, upstream: await startEverything() },
  );
  return Object.assign(gateway, {
    /** Restarts the gateway at a time when its access tokens have expired. */
    async restart() {
      await gateway.close();
      clock.advance(11 * 60_000);
      return gateway.start();
    },
  });
}

async function logIn(url, account = 'bob') {
  const page = await open(String(url));
  await page.getByLabel('Account').fill(account);
  await button(page, 'Sign in').click();
  return page;
}

/** Gives the URL at which the browser ends up. */
async function allow(url) {
  const page = await logIn(url);
  await button(page, 'Allow').click();
  await page.waitForURL(({ searchParams }) => searchParams.has('code'));
  return new URL(page.url());
}

const callback = async () =>
  `${await listen(createServer((_, response) => response.end('Signed in')))}/callback`;

async function expectOneSignInAndARefresh(gateway) {
  expect(gateway.records('sign-in').map(({ action }) => action)).toEqual(['login', 'grant.created']);
  expect(await gateway.metrics()).toMatch(/sign_ins_total\{event="refreshed"\} [1-9]/);
  expect(gateway.records('success').map(({ email }) => email)).toEqual(['bob@acme.test', 'bob@acme.test']);
}

test.each([
  ['sdk 1.x', Client, StreamableHTTPClientTransport],
  ['client 2.x', v2.Client, v2.StreamableHTTPClientTransport],
])('%s goes from a bare URL to a tool call, and refreshes after a restart', async (kind, Kind, Transport) => {
  const [gateway, redirectUrl, kept] = [await startEcho(), await callback(), {}];
  const keep = (name) => (value) => void (kept[name] = value);
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: kind, redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none' },
    clientInformation: () => kept.client,
    saveClientInformation: keep('client'),
    tokens: () => kept.tokens,
    saveTokens: keep('tokens'),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep('verifier'),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep('discovery'),
    redirectToAuthorization: keep('url'),
  };
  const transport = () => new Transport(new URL(`${gateway.url}/mcp`), { authProvider });
  const first = transport();
  await expect(new Kind(INFO).connect(first)).rejects.toThrow(/unauthorized/i);
  const { searchParams } = await allow(kept.url);
  await first.finishAuth(Kind === Client ? searchParams.get('code') : searchParams);

  const client = new Kind(INFO);
  atEnd(() => client.close());
  await client.connect(transport());
  expect(await echo(client, 'first')).toBe('Echo: first');
  const restarted = await gateway.restart();
  expect(await echo(client, 'second')).toBe('Echo: second');
  await expectOneSignInAndARefresh(restarted);
});

test(
  'mcp-remote goes from a bare URL to a tool call, and refreshes after a restart',
  { timeout: 90_000 },
  async () => {
    const [gateway, home] = [await startEcho(), scratchFolder()];
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: [
        `--import=${import.meta.resolve('./no-browser.js')}`,
        join(import.meta.dirname, '../../node_modules/mcp-remote/dist/proxy.js'),
        `${gateway.url}/mcp`,
        `${await freePort()}`,
      ],
      env: { HOME: home, TMPDIR: home, MCP_REMOTE_CONFIG_DIR: home, PATH: home },
      cwd: home,
      stderr: 'pipe',
    });
    let printed = '';
    transport.stderr.on('data', (chunk) => (printed += chunk));
    const client = new Client(INFO);
    atEnd(() => client.close());
    const connected = client.connect(transport);
    await expect.poll(() => printed, { timeout: 40_000 }).toMatch(/visiting:\s+\S+\s/);
    await allow(/visiting:\s+(\S+)/.exec(printed)[1]);
    await connected;
    expect(await echo(client, 'first')).toBe('Echo: first');
    const restarted = await gateway.restart();
    expect(await echo(client, 'second')).toBe('Echo: second');
    await expectOneSignInAndARefresh(restarted);
  },
);

test(
  'the Python SDK goes from a bare URL to a tool call, and refreshes after a restart',
  { timeout: 90_000 },
  async () => {
    // This client refreshes only when its own clock says that the token has expired.
    const gateway = await startEcho({ tokenLifetime: '3s' });
    const script = join(import.meta.dirname, 'client.py');
    const python = spawn(process.env.MCP_PYTHON ?? 'python3', [
      '-B',
      script,
      `${gateway.url}/mcp`,
      await callback(),
    ]);
    atEnd(() => python.kill());
    let printed = '';
    for (const stream of [python.stdout, python.stderr]) stream.on('data', (chunk) => (printed += chunk));
    const until = (pattern) => expect.poll(() => printed, { timeout: 40_000 }).toMatch(pattern);

    await until(/visit \S+\s/);
    python.stdin.write(`${await allow(/visit (\S+)/.exec(printed)[1])}\n`);
    await until('Echo: first');
    const [restarted] = await Promise.all([gateway.restart(), sleep(3000)]);
    python.stdin.write('\n');
    await until('Echo: second');
    await expectOneSignInAndARefresh(restarted);
  },
);

test("the page's policy lets the browser go on after consent, through the client's own redirect too", async () => {
  const [gateway, last] = [await startServer(), await callback()];
  const hop = createServer(({ url }, response) =>
    response.writeHead(302, { location: last + url.slice(1) }).end(),
  );
  const redirect_uri = `${await listen(hop)}/`;
  const client = await registered(gateway, { redirect_uris: [redirect_uri] });
  const url = await allow(client.url({ redirect_uri }));
  expect(url.href.startsWith(last)).toBe(true);
  expect(await statusWith(gateway, await client.redeem(url.searchParams.get('code')))).toBe(200);
});

test('on a phone, /connect fits the screen, and a client is revoked with the keyboard', async () => {
  const gateway = await startServer();
  const tokens = await (await registered(gateway, { client_name: 'x'.repeat(100) })).signIn('bob');
  const page = await logIn(gateway.url);
  await page.setViewportSize({ width: 360, height: 700 });
  await page.getByText('VS Code').press('Enter');
  await seen(page, '.vscode/mcp.json');
  expect(await page.evaluate('document.documentElement.scrollWidth <= innerWidth')).toBe(true);
  await button(page, 'Revoke').press('Enter');
  await seen(page, 'No client is signed in as you.');
  expect(await statusWith(gateway, tokens)).toBe(401);
});

test('an operator logs in to the console through login, and revokes a grant there', async () => {
  const gateway = await startServer({ admin: { clients: [LOGIN.clientId] } });
  const tokens = await (await registered(gateway)).signIn('bob');
  const page = await logIn(`${gateway.url}/admin/sign-in?to=/access/grants`, 'otto');
  await seen(page, 'bob@acme.test');
  await button(page, 'Revoke').click();
  await button(page, 'Revoke grant').click();
  await seen(page, 'No grants');
  expect(await statusWith(gateway, tokens)).toBe(401);
});
