import { createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import { Agent, fetch } from 'undici';
import { describe, expect, test } from 'vitest';
import { HttpClient } from '../../src/net/connections.ts';
import { reasonOf, rpc } from '../support/caller.js';
import { makeCertificate } from '../support/certificates.js';
import { startGateway } from '../support/gateway.js';
import { atEnd, listen } from '../support/servers.js';
import { startUpstream } from '../support/upstream.js';
import {
  authorizationOf,
  setProxyVariables,
  startProxy,
  startTokenEndpoint,
  upstreamOf,
  writtenBy,
} from './fixtures.js';

const [authority, stranger] = [makeCertificate('authority'), makeCertificate('stranger')];
const server = makeCertificate('server', { by: authority });
const named = makeCertificate('named', { by: authority, altName: 'DNS:cases.acme.test' });
const client = makeCertificate('gatehouse', { by: authority });
const ca = authority.cert;
const MUTUAL = { ...server, ca, requestCert: true };

/** Serves the requests of a plain server over TLS too, and gives that origin. */
async function overTls(plain, options) {
  const secure = createServer(options, (...exchange) => plain.emit('request', ...exchange));
  return (await listen(secure)).replace('http', 'https');
}

async function startTlsUpstream(options) {
  const upstream = await startUpstream();
  return Object.assign(upstream, { url: `${await overTls(upstream.server, options)}/mcp` });
}

describe('to an upstream', () => {
  test('a private authority is trusted, and a client certificate is shown', async () => {
    const upstream = await startTlsUpstream(MUTUAL);
    const tls = { ...client, ca: (stranger.cert + ca).replaceAll('\n', '\r\n') };
    const gateway = await startGateway({ cases: { tls } }, { upstream });
    expect((await gateway.alice.call('list_cases')).status).toBe(200);
    expect(upstream.last.response.req.socket.getPeerCertificate().subject.CN).toBe('gatehouse');
    expect((await upstreamOf(gateway).lister.fetch(upstream.url, { method: 'DELETE' })).status).toBe(200);
  });

  test.each([
    ['an authority that is not configured', server, undefined, /unable to verify/],
    ['another authority', server, { ca: stranger.cert }, /unable to verify/],
    ["another host's certificate", named, { ca }, /does not match/],
    ['a missing client certificate', MUTUAL, { ca }, /an upstream request failed/],
  ])('%s gives 502', async (_, options, tls, logged) => {
    const upstream = await startTlsUpstream(options);
    const gateway = await startGateway({ cases: { ...(tls && { tls }) } }, { upstream });
    expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('upstream_unreachable');
    expect(upstream.received).toEqual([]);
    expect(writtenBy(gateway)).toMatch(logged);
  });

  test('a reload brings in new certificates', async () => {
    const upstream = await startTlsUpstream(MUTUAL);
    const gateway = await startGateway({ cases: { tls: { ca, ...stranger } } }, { upstream });
    expect((await gateway.alice.call('list_cases')).status).toBe(502);
    await gateway.reload({ cases: { tls: { ca, ...client } } });
    expect((await gateway.alice.call('list_cases')).status).toBe(200);
  });

  test.each([
    ['its own certificate', named, 200],
    ["another host's", server, 502],
  ])('through HTTPS_PROXY, a server with %s', async (_, certificate, status) => {
    const upstream = await startTlsUpstream({ ...MUTUAL, ...certificate });
    const proxy = await startProxy(upstream.url);
    setProxyVariables({ HTTPS_PROXY: proxy.url });
    const cases = { url: 'https://cases.acme.test/mcp', tls: { ca, ...client } };
    const gateway = await startGateway({ cases }, { upstream });
    expect((await gateway.alice.call('list_cases')).status).toBe(status);
    expect(upstream.calls).toHaveLength(status === 200 ? 1 : 0);
    expect(proxy.seen).toEqual([['CONNECT', 'cases.acme.test:443', undefined]]);
  });

  test.each([
    ['give cert and key together', { cert: client.cert }],
    ['the key does not belong to the cert', { cert: client.cert, key: server.key }],
    ['expected a certificate', { ca: authority.key }],
    ['the url is not https', { ca }],
  ])('it does not start where: %s', async (message, tls) => {
    await expect(startGateway({ cases: { tls } })).rejects.toThrow(message);
  });
});

describe.each(['directly', 'through HTTPS_PROXY'])('%s, a server that offers HTTP/2', (route) => {
  test('gets each request once, though it drops the connection without an answer', async () => {
    const direct = route === 'directly';
    const seen = [];
    const secure = createSecureServer({ ...(direct ? server : named), allowHTTP1: true });
    secure.on('request', (request, response) => {
      if (seen.push(`${request.method} HTTP/${request.httpVersion}`) === 1) response.writeHead(202).end();
      // A GOAWAY that owns up to the first request alone invites the client to send this one again.
      else if (request.stream?.id > 1) request.stream.session.goaway(0, 1);
      else request.socket.destroy();
    });
    const origin = (await listen(secure)).replace('http', 'https');
    if (!direct) setProxyVariables({ HTTPS_PROXY: (await startProxy(origin)).url });
    const url = `${direct ? origin : 'https://cases.acme.test'}/mcp`;
    const gateway = await startGateway({ cases: { url, tls: { ca } } });

    await gateway.alice.call('list_cases');
    expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('upstream_unreachable');
    const { fetch: list } = upstreamOf(gateway).lister;
    await expect(list(url, { method: 'POST', body: '{}' })).rejects.toThrow('fetch failed');
    const http = new HttpClient(ca);
    atEnd(() => http.close());
    await expect(http.fetch(url, { method: 'PUT', body: '{}' })).rejects.toThrow('fetch failed');
    expect(seen).toEqual(['POST', 'POST', 'POST', 'PUT'].map((method) => `${method} HTTP/1.1`));
  });
});

test('a token endpoint is reached through HTTPS_PROXY, and trusted only with its authority', async () => {
  const endpoint = await startTokenEndpoint();
  setProxyVariables({ HTTPS_PROXY: (await startProxy(await overTls(endpoint.server, named))).url });
  const config = (trust) => ({
    cases: {
      auth: {
        clientCredentials: { ...endpoint.client, tokenUrl: 'https://cases.acme.test/token', ...trust },
      },
    },
  });
  const gateway = await startGateway(config());
  expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('upstream_token_unavailable');
  expect([endpoint.forms, gateway.upstream.received]).toEqual([[], []]);
  expect(writtenBy(gateway)).toContain('unable to verify');

  await gateway.reload(config({ ca }));
  expect(await authorizationOf(gateway, gateway.alice)).toBe('Bearer token-1');
});

test('the listener serves https, and nothing in the clear', async () => {
  const gateway = await startGateway({ listen: { port: 0, tls: server } });
  const dispatcher = new Agent({ connect: { ca } });
  atEnd(() => dispatcher.destroy());
  const call = (url) =>
    fetch(url, {
      dispatcher,
      method: 'POST',
      headers: { authorization: `Bearer ${gateway.alice.token}`, 'content-type': 'application/json' },
      body: JSON.stringify(rpc('tools/call', { name: 'list_cases' })),
    });

  expect(gateway.url).toMatch(/^https:/);
  expect((await call(gateway.alice.url)).status).toBe(200);
  await expect(call(gateway.alice.url.replace('https', 'http'))).rejects.toThrow('fetch failed');
  expect(gateway.upstream.calls).toHaveLength(1);
});
