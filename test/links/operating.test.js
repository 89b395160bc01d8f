import { expect, test } from 'vitest';
import { callerWith, registered } from '../sign-in/client.js';
import { reasonOf } from '../support/caller.js';
import { callTool, startLinking, whoami } from './world.js';

test("an operator sees who has linked what and removes one person's link, which a viewer cannot", async () => {
  const gateway = await startLinking();
  for (const name of ['alice', 'bob']) await gateway.link(name);
  const { otto, vera } = gateway.admin;
  const first = (await vera.get('/links?limit=1')).json;
  const rest = (await vera.get(`/links?cursor=${first.nextCursor}`)).json;
  expect([...first.items, ...rest.items].map(({ sub }) => sub).sort()).toEqual(['alice', 'bob']);
  const { json, text } = await vera.get(
    `/links?${new URLSearchParams({ issuer: gateway.oidc.url, sub: 'alice' })}`,
  );
  expect(json.items).toMatchObject([{ sub: 'alice', upstream: 'hub', state: 'linked' }]);
  expect(text).not.toMatch(/token/i);

  const path = `/links/${json.items[0].id}`;
  expect((await vera.delete(path)).status).toBe(403);
  expect((await otto.delete(path)).json).toEqual({ revoked: true });
  expect((await otto.delete(path)).status).toBe(404);
  expect(reasonOf(await callTool(await gateway.person('alice')))).toBe('link_required');
  expect(await whoami(await gateway.person('bob'))).toBe('b-cat');
  expect(gateway.records('admin')).toMatchObject([{ action: 'link.remove', sub: 'otto' }]);
});

test('auth.link does not load without login', async () => {
  await expect(startLinking({ login: undefined }, { pinned: false })).rejects.toThrow('nowhere to log in');
});

test("consent offers the link that is missing, and the gateway's own token then calls with it", async () => {
  const gateway = await startLinking({ authorizationServer: true });
  const [client, resource] = [await registered(gateway), `${gateway.publicUrl}/hub`];
  expect((await client.consent('alice', { resource })).text).toContain('Link your account at hub');
  await gateway.link('alice');
  expect((await client.consent('alice', { resource })).text).not.toContain('Link your account');
  expect(await whoami(callerWith(gateway, await client.signIn('alice', { resource }), '/hub'))).toBe('a-cat');
});

test('the metadata document names the one redirect URI of its upstream', async () => {
  const { address, url } = await startLinking({}, { pinned: false });
  const document = await (await fetch(`${address}/client.json`)).json();
  expect(document).toMatchObject({
    client_id: `${address}/client.json`,
    redirect_uris: [`${address}/callback`],
  });
  expect((await fetch(`${url}/connect/link/cases/client.json`)).status).toBe(404);
});
