import { createServer, request as send } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { vi } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { Keyring } from '../../src/core/keyring.ts';
import { Upstream } from '../../src/upstream/upstream.ts';
import { atEnd, listen } from '../support/servers.js';

export const CLIENT = { clientId: 'gatehouse', clientSecret: 'the-client-secret' };

export function movableClock() {
  let now = Date.now();
  return Object.assign(() => now, { advance: (seconds) => void (now += seconds * 1000) });
}

/** The `Authorization` header with which a call of `caller` reached the upstream. */
export async function authorizationOf({ upstream }, caller) {
  const before = upstream.calls.length;
  await caller.call('list_cases');
  return upstream.calls[before]?.headers.authorization;
}

/** Everything that a gateway has written down. */
export const writtenBy = (gateway) => JSON.stringify([gateway.logs, gateway.records()]);

/** A token endpoint that numbers its tokens. `answer(form)` may give another `[status, body, headers]`. */
export async function startTokenEndpoint(answer) {
  const endpoint = { answer, forms: [] };
  const server = createServer(async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const token = {
      access_token: `token-${endpoint.forms.push(form)}`,
      token_type: 'Bearer',
      expires_in: 100,
    };
    const [status, body, headers] = (await endpoint.answer?.(form)) ?? [200, token];
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  const origin = await listen(server);
  return Object.assign(endpoint, { server, client: { ...CLIENT, tokenUrl: `${origin}/token` } });
}

/** The gateway's upstream as a command builds it, apart from any gate. */
export function upstreamOf({ config }, clock = Date.now) {
  const { publicUrl, upstreams } = loadConfig(config).config;
  const services = {
    publicUrl,
    folder: '.',
    keyring: new Keyring(['secret']),
    clock,
    monotonic: clock,
    log: { warn() {} },
  };
  const upstream = new Upstream('cases', upstreams.cases, services);
  atEnd(() => upstream.close());
  return upstream;
}

export function setProxyVariables(values) {
  for (const name of ['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY']) {
    vi.stubEnv(name, values[name]);
    vi.stubEnv(name.toLowerCase(), undefined);
  }
  atEnd(() => vi.unstubAllEnvs());
}

/** A forward proxy that takes every request to the loopback port of `url`, whichever host it names. */
export async function startProxy(url) {
  const target = { host: '127.0.0.1', port: new URL(url).port };
  const seen = [];
  const note = ({ method, url: to, headers }) => seen.push([method, to, headers['proxy-authorization']]);
  const server = createServer((request, response) => {
    note(request);
    const { method, headers } = request;
    const onward = send({ ...target, method, headers, path: new URL(request.url).pathname }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('error', () => response.destroy()).pipe(response);
    });
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('connect', (request, socket) => {
    note(request);
    const onward = connect(target, () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const each of [socket, onward]) atEnd(() => each.destroy());
    socket
      .on('error', () => {})
      .pipe(onward.on('error', () => {}))
      .pipe(socket);
  });
  return { url: await listen(server), seen };
}
