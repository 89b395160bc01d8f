import { expect, test } from 'vitest';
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
