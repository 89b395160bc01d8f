import { expect, test } from 'vitest';
import { proxyFor } from '../../src/net/proxy-variables.ts';
import { reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { freePort } from '../support/servers.js';
import { notification, startUpstream } from '../support/upstream.js';
import { setProxyVariables, startProxy, upstreamOf } from './fixtures.js';

const PROXY = 'http://proxy.acme.test:3128';
const BEHIND = 'http://cases.acme.test/mcp';

test('calls, streams and listings go through HTTP_PROXY, with its password', async () => {
  const upstream = await startUpstream();
  const proxy = await startProxy(upstream.url);
  setProxyVariables({ HTTP_PROXY: proxy.url.replace('//', '//user:p%40ss@') });
  const gateway = await startGateway({ cases: { url: BEHIND, auth: { bearer: 'service' } } }, { upstream });

  expect((await gateway.alice.call('list_cases')).json.result.content[0].text).toBe('done');
  expect(upstream.last.headers).toMatchObject({ host: 'cases.acme.test', authorization: 'Bearer service' });
  const stream = await (await gateway.alice.inSession()).open('GET');
  upstream.last.event(notification('notifications/message', { level: 'info', data: 'hello' }));
  await expect.poll(() => stream.messages).toHaveLength(1);
  expect((await upstreamOf(gateway).lister.fetch(BEHIND, { method: 'DELETE' })).status).toBe(200);

  const password = `Basic ${btoa('user:p@ss')}`;
  expect(proxy.seen).toEqual(['POST', 'POST', 'GET', 'DELETE'].map((method) => [method, BEHIND, password]));
});

test('loopback is never proxied', async () => {
  const upstream = await startUpstream();
  const proxy = await startProxy(upstream.url);
  setProxyVariables({ HTTP_PROXY: proxy.url });
  const gateway = await startGateway({}, { upstream });
  await gateway.alice.call('list_cases');
  expect([upstream.calls.length, proxy.seen.length]).toEqual([1, 0]);
});

test('a proxy that is down gives 502', async () => {
  setProxyVariables({ HTTP_PROXY: `127.0.0.1:${await freePort()}` });
  const gateway = await startGateway({ cases: { url: BEHIND } });
  expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('upstream_unreachable');
});

test.each([
  ['https://a.test', { HTTPS_PROXY: PROXY }, PROXY],
  ['https://a.test', { https_proxy: PROXY, HTTPS_PROXY: 'http://other.test' }, PROXY],
  ['https://a.test', { https_proxy: '', HTTPS_PROXY: ' proxy.acme.test:3128 ' }, PROXY],
  ['https://a.test', { HTTP_PROXY: PROXY }, undefined],
  ['http://a.test', { HTTPS_PROXY: PROXY }, undefined],
  ['https://localhost:8443', { HTTPS_PROXY: PROXY }, undefined],
  ['https://[::1]', { HTTPS_PROXY: PROXY }, undefined],
])('%s under %j takes %s', (url, env, expected) => {
  expect(proxyFor(url, env)).toBe(expected);
});

test.each([
  ['a.test, *', 'b.test', true],
  ['x.test, ACME.test', 'cases.acme.test', true],
  ['.acme.test', 'acme.test', true],
  ['*.acme.test', 'cases.acme.test', true],
  ['acme.test', 'notacme.test', false],
  ['acme.test:443', 'acme.test', true],
  ['acme.test:8443', 'acme.test', false],
  ['192.0.2.0/24', '192.0.2.7', true],
  ['192.0.2.0/30,2.7,192.0.2.7/99,2001:db8::/32', '192.0.2.7', false],
  ['192.0.2.7:8443', '192.0.2.7:8443', true],
  ['2001:db8::/32', '[2001:db8::1]', true],
  ['2001:db8::1', '[2001:db8::1]', true],
  ['[2001:db8::1]:443', '[2001:db8::1]', true],
])('NO_PROXY=%s exempts %s: %s', (NO_PROXY, host, exempt) => {
  expect(proxyFor(`https://${host}`, { HTTPS_PROXY: PROXY, NO_PROXY })).toBe(exempt ? undefined : PROXY);
});

test('a variable that is no proxy URL is named, not quoted', () => {
  expect(() => proxyFor('https://a.test', { HTTPS_PROXY: 'ftp://user:pass@proxy.test' })).toThrow(
    /^HTTPS_PROXY must be an http or https URL[^@]*$/,
  );
});
