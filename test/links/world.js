import { join } from 'node:path';
import { takeSnapshot } from '../../src/cli/pin/snapshot.ts';
import { writeLock } from '../../src/config/lock-write.ts';
import { connectionShape } from '../../src/upstream/options.ts';
import { plainBrowser } from '../sign-in/browser.js';
import { movableClock } from '../sign-in/client.js';
import { LOGIN } from '../sign-in/world.js';
import { createGatehouse } from '../../src/app.ts';
import { ADMIN, STAFF, withAdmin } from '../support/admin.js';
import { callerOf, STATELESS, VERSION_KEY } from '../support/caller.js';
import { addressesOf, startCli, writeConfig } from '../support/cli.js';
import { baseConfig, handleOn, PEOPLE, surroundings } from '../support/gateway.js';
import { startOidc } from '../support/oidc.js';
import { atEnd, freePort, scratchFolder } from '../support/servers.js';
import { startHosted } from './hosted.js';

export const textOf = (result) => result.content[0].text;
export const ACCOUNTS = { alice: 'a-cat', bob: 'b-cat' };

async function pin(hosted, folder) {
  const { access_token: bearer } = await hosted.provider.tokensFor('a-cat', {
    resource: hosted.url,
    scope: 'mcp',
  });
  const options = { url: hosted.url, auth: connectionShape.auth.parse({ bearer }), mask: [] };
  const snapshot = await takeSnapshot('hub', options, { publicUrl: 'http://127.0.0.1', folder });
  writeLock(join(folder, 'gatehouse.lock'), new Map([['hub', snapshot]]));
}

/**
 * A gateway with `login`, whose upstream `hub` takes links and is pinned, on `/hub` and in the endpoint `/all`. People
 * call with tokens of the login's provider. `link` is laid over `auth.link`, and `changes` over the config.
 */
export async function startLinking(
  { link, ...changes } = {},
  { provider, pinned = true, inProcess = true } = {},
) {
  const port = await freePort();
  const publicUrl = `http://127.0.0.1:${port}`;
  const client = {
    client_id: LOGIN.clientId,
    client_secret: LOGIN.clientSecret,
    token_endpoint_auth_method: 'client_secret_post',
    redirect_uris: [`${publicUrl}/oauth/callback`],
  };
  const [oidc, hosted, world] = await Promise.all([
    startOidc({ clients: [client], accounts: { ...PEOPLE, ...STAFF } }),
    startHosted(provider?.(publicUrl)),
    surroundings(),
  ]);
  const [folder, clock, issuer, logs] = [scratchFolder(), movableClock(), [oidc.url, world.issuer.url], []];
  if (pinned) await pin(hosted, folder);
  const configWith = ({ hub, ...more } = {}) =>
    baseConfig(world, {
      ...ADMIN,
      publicUrl,
      listen: { port },
      issuers: issuer.map((url) => ({ issuer: url })),
      rules: ADMIN.rules.map((rule) => ({ ...rule, match: { issuer, ...rule.match } })),
      login: LOGIN,
      endpoints: { all: { path: '/all' } },
      upstreams: {
        hub: {
          url: hosted.url,
          path: '/hub',
          auth: { link: { issuer: hosted.provider.url, ...link } },
          tools: { '*': 'cases:read' },
          ...hub,
        },
      },
      ...changes,
      ...more,
    });
  oidc.ttl = 3600;

  async function start(more) {
    const config = configWith(more);
    const file = writeConfig(config, folder);
    const log = Object.fromEntries(
      ['debug', 'info', 'warn', 'error'].map((level) => [
        level,
        (fields, msg) => logs.push({ msg, ...fields }),
      ]),
    );
    const gatehouse = inProcess && (await createGatehouse(file, { log, clock }));
    const running = !inProcess && startCli(['serve', '--config', file]);
    if (gatehouse) atEnd(() => gatehouse.close());
    const addresses = await (gatehouse ? gatehouse.listen() : addressesOf(running));
    const gateway = await withAdmin(await handleOn({ ...world, dataDir: config.dataDir }, config, addresses));
    const origins = {
      [publicUrl]: addresses.url,
      [oidc.url]: oidc.url,
      [hosted.provider.url]: hosted.provider.url,
    };
    return Object.assign(gateway, {
      hosted,
      oidc,
      publicUrl,
      clock,
      logs,
      file,
      running,
      start,
      address: `${publicUrl}/connect/link/hub`,
      close: () => gatehouse.close(),
      browser: () => plainBrowser(origins),
      async person(name, path = '/hub') {
        const { access_token: token } = await oidc.tokensFor(name, { resource: publicUrl + path });
        return callerOf(addresses.url + path, token);
      },
      /** Gives the page that the person ends on. */
      async link(name, { address = gateway.address, browser = gateway.browser(), ...options } = {}) {
        const page = await browser.openAs(name, address);
        const atProvider = await page.press('Link(?: again)?');
        return atProvider.url.origin === hosted.provider.url
          ? atProvider.press('Sign in', { login: ACCOUNTS[name] }, options)
          : atProvider;
      },
    });
  }
  return start();
}

/** One call of 2026-07-28, which needs no session. */
export function callTool(caller, name = 'whoami') {
  const _meta = { [VERSION_KEY]: STATELESS, 'io.modelcontextprotocol/clientCapabilities': {} };
  const headers = { 'mcp-protocol-version': STATELESS, 'mcp-method': 'tools/call', 'mcp-name': name };
  return caller.with(headers).ask('tools/call', { name, arguments: {}, _meta });
}

export const whoami = async (caller, name) => textOf((await callTool(caller, name)).json.result);
