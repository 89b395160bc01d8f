import { describe, expect, test } from 'vitest';
import { generateKey } from '../../src/identity/keys/keys.ts';
import { callerOf, reasonOf } from '../support/caller.js';
import { ALL_CLIENTS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { callTool, startLinking, textOf, whoami } from './world.js';

const TAKES_URLS = { capabilities: { elicitation: { url: {} } } };

describe.each([
  ['/hub', 'whoami'],
  ['/all', 'hub_whoami'],
])('on %s', (path, name) => {
  const call = (client) => client.callTool({ name, arguments: {} });

  test.each(ALL_CLIENTS)(
    '%s lists from the lock, reads where to link, and then calls without reconnecting',
    async (kind) => {
      const gateway = await startLinking();
      const client = await connect(kind, await gateway.person('alice', path));
      expect((await client.listTools()).tools.map((tool) => tool.name)).toContain(name);
      const refused = await call(client);
      expect(refused).toMatchObject({ isError: true, _meta: { 'gatehouse/reason': 'link_required' } });
      expect(gateway.hosted.calls).toEqual([]);
      const [address] = /http\S+/.exec(textOf(refused));
      expect((await gateway.link('alice', { address })).text).toContain('Your account is linked');
      expect(textOf(await call(client))).toBe('a-cat');
      expect((await client.listTools()).tools.map((tool) => tool.name)).toContain(name);
    },
  );

  test('a client with sessions that takes URL elicitations is given one', async () => {
    const gateway = await startLinking();
    const client = await connect(SDK_1, await gateway.person('alice', path), TAKES_URLS);
    const { code, elicitations } = await call(client).catch((error) => error);
    expect([code, elicitations[0].url]).toEqual([-32042, gateway.address]);
    await gateway.link('alice');
    expect(textOf(await call(client))).toBe('a-cat');
  });

  test("a stateless client's one call waits while its person links", async () => {
    const gateway = await startLinking();
    let linking;
    const prepare = (client) =>
      client.setRequestHandler('elicitation/create', ({ params }) => {
        linking = gateway.link('alice', { address: params.url });
        return { action: 'accept' };
      });
    const client = await connect(CLIENT_2_STATELESS, await gateway.person('alice', path), {
      ...TAKES_URLS,
      prepare,
    });
    expect(textOf(await call(client))).toBe('a-cat');
    await linking;
    expect(gateway.hosted.calls.map(({ inputResponses }) => inputResponses)).toEqual([undefined]);
  });
});

test("Bob opens Alice's address and links his own account, and hers stays unlinked", async () => {
  const gateway = await startLinking();
  const [alice, bob] = [await gateway.person('alice'), await gateway.person('bob')];
  await gateway.link('bob', { address: /http\S+/.exec(await whoami(alice))[0] });
  expect(await whoami(bob)).toBe('b-cat');
  expect(reasonOf(await callTool(alice))).toBe('link_required');
});

test('a callback that is finished in another browser links nothing', async () => {
  const gateway = await startLinking();
  const { url } = await gateway.link('bob', { stopAt: ({ pathname }) => pathname.endsWith('/callback') });
  const browser = gateway.browser();
  await browser.openAs('alice', gateway.address);
  expect((await browser.open(url)).status).toBe(400);
  expect(gateway.records('link')).toEqual([]);
  expect((await gateway.browser().openAs('mallory', gateway.address)).status).toBe(404);
});

test('an unlinked server blocks no other, and without a lock its list says where to link', async () => {
  const gateway = await startLinking({}, { pinned: false });
  const client = await connect(SDK_1, await gateway.person('alice', '/all'));
  expect(textOf(await client.callTool({ name: 'cases_list_cases', arguments: {} }))).toBe('done');
  await expect((await connect(SDK_1, await gateway.person('alice'))).listTools()).rejects.toThrow(
    gateway.address,
  );
});

test('a key, even with a linked owner, and a caller of another issuer are told what the server needs', async () => {
  const { key, sha256 } = generateKey();
  const first = await startLinking();
  await first.link('alice');
  await first.close();
  const gateway = await first.start({
    keys: { bot: { sha256, role: 'reader', owner: { issuer: first.oidc.url, sub: 'alice' } } },
  });
  expect(await whoami(callerOf(`${gateway.url}/hub`, key))).toMatch(
    /^no_upstream_credential: .*a key cannot have/,
  );
  expect(await whoami(await gateway.as({ sub: 'root' }, '/hub'))).toContain(`logs in at ${gateway.oidc.url}`);
  expect(gateway.hosted.calls).toEqual([]);
});

test('a person unlinks on their page, which revokes the tokens, and no token shows anywhere', async () => {
  const gateway = await startLinking();
  const [alice, browser] = [await gateway.person('alice'), gateway.browser()];
  await gateway.link('alice', { browser });
  expect(await whoami(alice, 'token')).toMatch(/^\[redacted:credential:/);
  const token = [...gateway.hosted.tokens].at(-1);
  const page = await browser.open(`${gateway.publicUrl}/connect`);
  expect((await page.press('Unlink')).text).toContain('hub Not linked');
  expect(await gateway.hosted.provider.provider.AccessToken.find(token)).toBeUndefined();
  expect(reasonOf(await callTool(alice))).toBe('link_required');
  expect(gateway.records('link')).toMatchObject([
    { action: 'link.created', sub: 'alice', upstream: 'hub' },
    { action: 'link.removed', sub: 'alice', reason: 'by_person' },
  ]);
  expect(JSON.stringify([page.html, gateway.logs, gateway.records()])).not.toContain(token);
  expect(await gateway.metrics()).toContain('gatehouse_links_total{upstream="hub",event="unlinked"} 1');
});
