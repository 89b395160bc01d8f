import { randomUUID } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { gzipSync } from 'node:zlib';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { expect, test } from 'vitest';
import { isPublicAddress, publicFetch, resolveWith } from '../../src/net/public-fetch.ts';
import { atEnd, listen } from '../support/servers.js';
import { oauthClient, startServer, statusWith } from './client.js';

const ID = 'https://client.test/oauth/client.json';
const onLoopback = { resolve: async () => ['127.0.0.1'], allows: (address) => address === '127.0.0.1' };

/** A server on loopback that counts its connections. */
async function site(handler) {
  const server = createServer(handler);
  const seen = { connections: 0, port: new URL(await listen(server)).port };
  server.on('connection', () => seen.connections++);
  return seen;
}

/** A gateway that finds these files, by path, at client.test. */
async function startBeside(files) {
  const { port } = await site(({ url }, response) => response.end(JSON.stringify(files[url])));
  const fetchClientDocument = (url, init) =>
    publicFetch(onLoopback)(`http://client.test:${port}${new URL(url).pathname}`, init);
  return startServer({}, { fetchClientDocument });
}
const documentOf = (more) => ({
  '/oauth/client.json': {
    client_id: ID,
    client_name: 'Notes',
    redirect_uris: ['http://127.0.0.1/callback'],
    ...more,
  },
});

test.each([
  ['a loopback URI and no port', { token_endpoint_auth_method: 'none' }],
  [
    'further grant types',
    {
      grant_types: ['authorization_code', 'urn:ietf:params:oauth:grant-type:device_code'],
      application_type: 'web',
    },
  ],
])('a metadata document with %s signs in, under its URL', async (_, more) => {
  const gateway = await startBeside(documentOf(more));
  const client = oauthClient(gateway, ID);
  expect((await client.consent('bob')).text).toContain('Published by client.test');
  expect(await statusWith(gateway, await client.refresh(await client.signIn('bob')))).toBe(200);
  expect(gateway.records('attempt')).toMatchObject([{ client: ID }]);
});

async function startWithKeys() {
  const { publicKey, privateKey } = await generateKeyPair('RS256');
  const gateway = await startBeside({
    ...documentOf({ token_endpoint_auth_method: 'private_key_jwt', jwks_uri: 'https://client.test/keys' }),
    '/keys': { keys: [await exportJWK(publicKey)] },
  });
  const assertion = async () => ({
    client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
    client_assertion: await new SignJWT({ iss: ID, sub: ID, aud: gateway.url, jti: randomUUID() })
      .setProtectedHeader({ alg: 'RS256' })
      .setExpirationTime('1m')
      .sign(privateKey),
  });
  return { gateway, assertion, client: oauthClient(gateway, ID, assertion) };
}

test('a metadata document with private_key_jwt signs in, with each assertion once', async () => {
  const { gateway, assertion, client } = await startWithKeys();
  const tokens = await client.signIn('bob');
  const used = await assertion();
  expect(await statusWith(gateway, await client.refresh(tokens, used))).toBe(200);
  expect((await client.refresh(tokens, used)).error).toBe('invalid_client');
  expect((await oauthClient(gateway, ID).refresh(tokens)).error).toBe('invalid_client');
});

test("a token of an ended grant stores no assertion, and does not hide another's reuse", async () => {
  const { gateway, assertion, client } = await startWithKeys();
  const code = await client.code('bob');
  const [ended, live, used] = [await client.redeem(code), await client.signIn('bob'), await assertion()];
  await client.revoke(ended.refresh_token);
  await client.refresh(live, used);
  expect((await client.refresh(live, { ...used, code })).error).toBe('invalid_client');
  for (let count = 0; count < 5; count++) await client.refresh(ended);
  await gateway.close();
  using database = new DatabaseSync(join(gateway.dataDir, 'state.db'), { readOnly: true });
  expect(database.prepare("SELECT key FROM records WHERE key LIKE 'oauth/assertions/%'").all()).toHaveLength(
    4,
  );
});

test.each([
  ['names another client', { client_id: 'https://client.test/other' }],
  ['returns to a host that is not listed', { redirect_uris: ['https://client.test/back'] }],
  ['is too large', { padding: 'x'.repeat(20_000) }],
])('a metadata document that %s is refused', async (_, more) => {
  const gateway = await startBeside(documentOf(more));
  const parameters = more.redirect_uris && { redirect_uri: more.redirect_uris[0] };
  expect(await oauthClient(gateway, ID).consent('bob', parameters)).toMatchObject({ status: 400 });
});

test('a client id on loopback is refused without a connection, however it is spelled', async () => {
  const [gateway, target] = [await startServer(), await site()];
  for (const host of ['127.0.0.1', 'localhost', '2130706433', '[::ffff:127.0.0.1]'])
    expect(
      (await oauthClient(gateway, `https://${host}:${target.port}/client.json`).consent('bob')).status,
    ).toBe(400);
  expect(target.connections).toBe(0);
});

test('a name is resolved once, and only an address that passed is dialled', async () => {
  const target = await site((_, response) => response.end('{}'));
  const url = `http://client.test:${target.port}/`;
  await expect(publicFetch({ resolve: onLoopback.resolve })(url, {})).rejects.toThrow('fetch failed');
  expect(target.connections).toBe(0);
  let lookups = 0;
  const resolve = async () => (lookups++, ['127.0.0.1']);
  expect(await (await publicFetch({ ...onLoopback, resolve })(url, {})).json()).toEqual({});
  expect(lookups).toBe(1);
});

test('names whose server never answers hold up no other lookup', async () => {
  const [dns, asked] = [createSocket('udp4').bind(0, '127.0.0.1'), new Set()];
  await once(dns, 'listening');
  dns.on('message', (query, { port, address }) => {
    const question = query.subarray(12, query.indexOf(0, 12) + 5);
    const name = question.toString('latin1', 1, 1 + question[0]).toLowerCase();
    asked.add(name);
    if (name !== 'client') return;
    // RFC 1035 section 4.1: an answer to the same id and question, with 127.0.0.1 for type A and nothing for AAAA.
    const record = question.at(-3) === 1 ? 'c00c000100010000000000047f000001' : '';
    const head = `${query.toString('hex', 0, 2)}81800001000${record ? 1 : 0}00000000`;
    dns.send(Buffer.from(head + question.toString('hex') + record, 'hex'), port, address);
  });
  const resolver = new Resolver({ timeout: 20_000, tries: 1 });
  resolver.setServers([`127.0.0.1:${dns.address().port}`]);
  atEnd(() => (resolver.cancel(), dns.close()));
  const resolve = resolveWith(resolver);
  const silent = Array.from({ length: 16 }, (_, index) => resolve(`silent${index}.test`));
  expect([await resolve('client.test'), await resolve('app.localhost')]).toEqual([['127.0.0.1'], []]);
  expect(asked.size).toBe(17);
  resolver.cancel();
  expect((await Promise.all(silent)).flat()).toEqual([]);
});

test('a fetch follows no redirect, and stops at its size after decompression', async () => {
  const target = await site();
  const { port } = await site(({ url }, response) =>
    url === '/moved'
      ? response.writeHead(302, { location: `http://127.0.0.1:${target.port}/` }).end()
      : response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('x'.repeat(2 ** 20))),
  );
  const get = (path) => publicFetch(onLoopback)(`http://client.test:${port}${path}`, {});
  await expect(get('/moved')).rejects.toThrow('fetch failed');
  await expect(get('/large')).rejects.toThrow('over 64 KiB');
  expect(target.connections).toBe(0);
});

test('special-purpose ranges do not count as public', () => {
  const special =
    '0.0.0.0 10.1.2.3 100.64.0.1 169.254.0.1 172.31.0.1 192.168.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 ::ffff:a00:1 64:ff9b::a00:1 2002:a00:1:: name';
  expect(special.split(' ').filter(isPublicAddress)).toEqual([]);
  expect(['172.32.0.1', '2600::1'].every(isPublicAddress)).toBe(true);
});
