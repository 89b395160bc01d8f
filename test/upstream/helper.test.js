import { cpSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import * as v2 from '@modelcontextprotocol/server';
import { decodeJwt, decodeProtectedHeader, SignJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { Keyring } from '../../src/core/keyring.ts';
import { IdentityError, needs, trustGatehouse } from '../../src/upstream/helper.ts';
import { identityKeys } from '../../src/upstream/credentials/identity-keys.ts';
import { start } from '../support/cli.js';
import { CLIENT_2_SESSIONS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { PUBLIC_URL, startGateway } from '../support/gateway.js';
import { makeKey } from '../support/issuer.js';
import { listen, scratchFolder } from '../support/servers.js';

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const trust = ({ url, upstream }, changes) =>
  trustGatehouse({
    publicUrl: PUBLIC_URL,
    audience: upstream.url,
    jwksUri: `${url}/.well-known/gatehouse/jwks.json`,
    ...changes,
  });

function withCapabilities(server, { principalOf }) {
  const text = async (context) => {
    const { sub, domain, can } = await principalOf(context);
    return `${sub} of ${domain} may ${can('cases:write') ? 'write' : 'read'}`;
  };
  const declared = { _meta: needs('cases:read') };
  server.registerTool('list_cases', declared, async (context) => ({
    content: [{ type: 'text', text: await text(context) }],
  }));
  server.registerPrompt('summarise', declared, async (context) => ({
    messages: [{ role: 'user', content: { type: 'text', text: await text(context) } }],
  }));
  server.registerResource('all', 'cases://all', declared, async ({ href }, context) => ({
    contents: [{ uri: href, text: await text(context) }],
  }));
  return server;
}

const INFO = { name: 'cases', version: '1' };
const HANDLERS = {
  'sdk 1.x': (gatehouse) => async (request, response) => {
    const transport = new StreamableHTTPServerTransport({});
    await withCapabilities(new McpServer(INFO), gatehouse).connect(transport);
    await transport.handleRequest(request, response);
  },
  'server 2.x': (gatehouse) =>
    toNodeHandler(v2.createMcpHandler(() => withCapabilities(new v2.McpServer(INFO), gatehouse))),
};

describe.each([
  ['sdk 1.x', SDK_1],
  ['server 2.x', CLIENT_2_SESSIONS],
  ['server 2.x', CLIENT_2_STATELESS],
])('a server on %s, called by %s', (sdk, kind) => {
  async function startBehindGateway() {
    const server = createServer();
    const upstream = { url: `${await listen(server)}/mcp` };
    const gateway = await startGateway({ cases: { identity: true } }, { upstream });
    server.on('request', HANDLERS[sdk](trust(gateway)));
    return gateway;
  }

  test('knows the principal in tools, prompts and resources, and declares permissions', async () => {
    const gateway = await startBehindGateway();
    for (const [name, may] of Object.entries({ alice: 'write', bob: 'read', root: 'write' })) {
      const client = await connect(kind, gateway[name]);
      const told = [
        (await client.callTool({ name: 'list_cases' })).content[0].text,
        (await client.getPrompt({ name: 'summarise' })).messages[0].content.text,
        (await client.readResource({ uri: 'cases://all' })).contents[0].text,
      ];
      expect(told).toEqual(Array(3).fill(`${name} of acme.test may ${may}`));
      for (const [definition] of [(await client.listTools()).tools, (await client.listResources()).resources])
        expect(definition._meta).toEqual({ 'gatehouse/permission': 'cases:read' });
    }
  });

  test('serves nobody who goes around the gateway', async () => {
    const { upstream, alice } = await startBehindGateway();
    const client = await connect(kind, { url: upstream.url, token: alice.token });
    expect(await client.callTool({ name: 'list_cases' })).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('missing_identity') }],
    });
    await expect(client.getPrompt({ name: 'summarise' })).rejects.toThrow('missing_identity');
    await expect(client.readResource({ uri: 'cases://all' })).rejects.toThrow('missing_identity');
  });
});

describe('principalOf', () => {
  const secret = 's'.repeat(32);
  const [{ privateKey }] = identityKeys(new Keyring([secret]));
  const requestWith = (jwt) => ({ headers: { 'gatehouse-identity': jwt } });
  const reasonFor = (promise) => promise.catch((error) => error instanceof IdentityError && error.reason);

  async function bobsHeader() {
    const gateway = await startGateway({ secret, cases: { identity: true } });
    await gateway.bob.call('list_cases');
    return { gateway, jwt: gateway.upstream.last.headers['gatehouse-identity'] };
  }

  test('takes HTTP requests too, and checks a permission if given one', async () => {
    const { gateway, jwt } = await bobsHeader();
    const { principalOf } = trust(gateway, { publicUrl: `${PUBLIC_URL}/` });
    expect(await principalOf(new Request(gateway.url, requestWith(jwt)))).toMatchObject({ sub: 'bob' });
    expect(await principalOf(requestWith(jwt), 'cases:read')).toMatchObject({ sub: 'bob' });
    expect(await reasonFor(principalOf(requestWith(jwt), 'cases:write'))).toBe('permission_denied');
    for (const context of [undefined, {}, { requestInfo: {} }, { http: {} }, requestWith([jwt, jwt])])
      expect(await reasonFor(principalOf(context))).toBe('missing_identity');
  });

  test('refuses whatever the gateway did not sign for this server just now', async () => {
    const { gateway, jwt } = await bobsHeader();
    const { principalOf } = trust(gateway);
    const signed = (claims, header, key = privateKey) =>
      new SignJWT({ ...decodeJwt(jwt), ...claims })
        .setProtectedHeader({ ...decodeProtectedHeader(jwt), ...header })
        .sign(key);
    expect(await principalOf(requestWith(await signed()))).toMatchObject({ sub: 'bob' });

    const wrong = {
      audience: signed({ aud: 'http://other.internal/mcp' }),
      issuer: signed({ iss: 'https://other.test' }),
      expired: signed({ exp: Math.floor(Date.now() / 1000) - 1 }),
      endless: signed({ exp: undefined }),
      nobody: signed({ principal: undefined }),
      type: signed({}, { typ: 'JWT' }),
      key: signed({}, {}, (await makeKey()).privateKey),
      keyId: signed({}, { kid: 'other' }),
      algorithm: signed({}, { alg: 'HS256' }, new Uint8Array(32)),
      accessToken: gateway.bob.token,
      text: 'bob',
    };
    for (const [fault, header] of Object.entries(wrong))
      expect(await reasonFor(principalOf(requestWith(await header))), fault).toBe('invalid_identity');
  });

  test('refuses while the keys cannot be fetched', async () => {
    const { gateway, jwt } = await bobsHeader();
    const request = requestWith(jwt);
    const mistaken = trust(gateway, { jwksUri: `${gateway.url}/keys` });
    expect(await reasonFor(mistaken.principalOf(request))).toBe('keys_unavailable');
    await gateway.close();
    expect(await reasonFor(trust(gateway).principalOf(request))).toBe('keys_unavailable');
  });
});

test.each([undefined, ''])('an audience of %j fails at once', (audience) => {
  expect(() => trustGatehouse({ publicUrl: PUBLIC_URL, audience })).toThrow('audience');
});

test('the built helper loads where jose is the only other package', async () => {
  const folder = scratchFolder();
  const installed = join(folder, 'node_modules', 'mcp-gatehouse');
  mkdirSync(installed, { recursive: true });
  for (const part of ['package.json', 'dist'])
    cpSync(inRepository(part), join(installed, part), { recursive: true });
  symlinkSync(
    realpathSync(inRepository('node_modules/jose')),
    join(folder, 'node_modules', 'jose'),
    'junction',
  );
  const run = (name) => {
    writeFileSync(join(folder, 'main.mjs'), `console.log(Object.keys(await import('${name}')).join());`);
    return start(process.execPath, ['main.mjs'], { cwd: folder }).exited;
  };
  expect((await run('mcp-gatehouse/upstream')).stdout).toBe(
    'IdentityError,PERMISSION_KEY,needs,trustGatehouse\n',
  );
  expect((await run('mcp-gatehouse')).stderr).toContain('ERR_MODULE_NOT_FOUND');
});
