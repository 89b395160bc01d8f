import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadConfigFile } from '../../src/config/load.ts';
import { createInstance } from '../../src/app/instance.ts';
import { writeConfig } from '../support/cli.js';
import { baseConfig, handleOn, startGateway, surroundings } from '../support/gateway.js';
import { atEnd } from '../support/servers.js';
import { startUpstream } from '../support/upstream.js';

export const tool = (name, more) => ({ name, inputSchema: { type: 'object' }, ...more });
export const namesIn = ({ json }, list = 'tools') => json.result[list].map(({ name }) => name);
export const textOf = (answer) => (answer.json?.result ?? answer).content[0].text;
export const ANY = { '*': 'cases:read' };

/**
 * A server with sessions, whose tools answer with its `label` and their own name. `on` holds answers by method or verb,
 * in place of the usual ones.
 */
export async function startMember(label, offers = {}, on = {}) {
  const sessions = new Set();
  const member = await startUpstream((exchange) => {
    const { verb, message, headers, response } = exchange;
    const session = headers['mcp-session-id'];
    const method = message?.method ?? (message ? 'answer' : verb);
    if (session && !sessions.has(session)) return response.writeHead(member.lostStatus).end();
    if (member.on[method]) return member.on[method](exchange);
    if (method === 'initialize') {
      const id = randomUUID();
      sessions.add(id);
      const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {} };
      const { instructions } = member.offers;
      const serverInfo = { name: label, version: '1' };
      return exchange.result(
        { protocolVersion: '2025-06-18', capabilities, serverInfo, instructions },
        { 'mcp-session-id': id },
      );
    }
    if (!session) return response.writeHead(400).end();
    if (verb === 'GET') return exchange.stream();
    if (verb === 'DELETE') return (sessions.delete(session), response.end());
    if (message.id === undefined || !message.method) return response.writeHead(202).end();
    const list =
      { 'resources/templates/list': 'resourceTemplates' }[method] ?? /^(\w+)\/list$/.exec(method)?.[1];
    if (list) return exchange.result({ [list]: member.offers[list] ?? [] });
    const { name, uri } = message.params ?? {};
    if (method === 'resources/read') return exchange.result({ contents: [{ uri, text: label }] });
    if (method === 'prompts/get') return exchange.result({ messages: [], description: `${label} ${name}` });
    exchange.result(method === 'tools/call' ? { content: [{ type: 'text', text: `${label} ${name}` }] } : {});
  });
  const got = (method) => member.received.filter(({ message, verb }) => (message?.method ?? verb) === method);
  return Object.assign(member, { offers, on, sessions, got, lostStatus: 404 });
}

/** `baseConfig`'s own upstream gives way to these, which are all under `/mcp`. */
export const behindOneUrl = (upstreams, top) => ({
  cases: { path: '/cases/mcp' },
  endpoints: { all: { path: '/mcp', upstreams: Object.keys(upstreams) } },
  upstreams,
  ...top,
});

export const startEndpoint = (upstreams, top, options) => startGateway(behindOneUrl(upstreams, top), options);

/** Members `a` and `b`, each with a tool `read` for everybody and a tool `write` for editors. */
export async function startPair(top, options) {
  const offers = () => ({ tools: [tool('read'), tool('write')] });
  const [a, b] = [await startMember('a', offers()), await startMember('b', offers())];
  const tools = { read: 'cases:read', write: 'cases:write' };
  const upstreams = {
    a: { url: a.url, tools, resources: { 'a://{id}': 'cases:read' } },
    b: { url: b.url, tools, resources: { 'b://{id}': 'cases:read' } },
  };
  return Object.assign(await startEndpoint(upstreams, top, options), { a, b, upstreams });
}

/** Writes a config, and a lock that pins what `pinned` gives for each upstream. */
export function writeProject(config, pinned = {}) {
  const file = writeConfig(config);
  const empty = { tools: [], prompts: [], resourceTemplates: [], resources: [] };
  const upstreams = Object.fromEntries(
    Object.entries(pinned).map(([name, lists]) => [name, { ...empty, ...lists }]),
  );
  if (Object.keys(pinned).length > 0)
    writeFileSync(join(dirname(file), 'gatehouse.lock'), JSON.stringify({ version: 1, upstreams }));
  return file;
}

export async function startPinned(upstreams, pinned) {
  const world = await surroundings();
  const config = baseConfig(world, behindOneUrl(upstreams, { log: { level: 'silent' } }));
  const instance = await createInstance(loadConfigFile(writeProject(config, pinned)), {});
  atEnd(() => instance.close());
  return handleOn(world, config, await instance.listen());
}
