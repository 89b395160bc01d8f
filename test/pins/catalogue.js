import { hash } from 'node:crypto';
import { merge } from '../../src/cli/pin/merge.ts';
import { writeLock } from '../../src/config/lock-write.ts';
import { createGatehouse } from '../../src/app.ts';
import { lockFileIn, readLock } from '../../src/config/lock.ts';
import { LISTS } from '../../src/mcp/vocabulary.ts';
import { joinCatalogues, listAsEachHost } from '../../src/upstream/listing.ts';
import { reasonOf } from '../support/caller.js';
import { writeConfig } from '../support/cli.js';
import { baseConfig, handleOn, surroundings } from '../support/gateway.js';
import { atEnd, scratchFolder } from '../support/servers.js';
import { answerPlainly, startUpstream } from '../support/upstream.js';

export const tool = (name, more) => ({
  name,
  description: `Does ${name}`,
  inputSchema: { type: 'object' },
  ...more,
});

/** The entry of a skill whose files have these texts. */
export const skill = (root, texts) => ({
  uri: `${root}/SKILL.md`,
  frontmatter: { name: root.split('/').at(-1), description: `About ${root}` },
  resources: Object.entries(texts).map(([path, text]) => ({
    uri: `${root}/${path}`,
    digest: `sha256:${hash('sha256', text)}`,
    size: Buffer.byteLength(text),
  })),
});

export const APPS_HOST = {
  extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } },
};

/** A caller in a session in which it has declared the Apps extension. */
export async function asAppsHost(caller) {
  const { headers, json } = await caller.ask('initialize', {
    protocolVersion: '2025-11-25',
    capabilities: APPS_HOST,
  });
  return Object.assign(caller.with({ 'mcp-session-id': headers['mcp-session-id'] }), {
    greeting: json.result,
  });
}

/** The answers about `offer.skills`, `offer.unlistedSkills` and `offer.files`, which holds texts or bytes by URI. */
function answerAboutFiles({ method, params }, { skills = [], unlistedSkills = [], files }) {
  const uri = params?.uri;
  if (method === 'skills/get') {
    const found = [...skills, ...unlistedSkills].find((each) => each.uri === uri);
    return found ? { result: { skill: found } } : { error: { code: -32602, message: 'no such skill' } };
  }
  if (method === 'resources/read' && files) {
    const body = files[uri] ?? 'anything';
    return {
      result: {
        contents: [
          { uri, ...(typeof body === 'string' ? { text: body } : { blob: body.toString('base64') }) },
        ],
      },
    };
  }
  if (method !== 'resources/directory/read') return undefined;
  const below = Object.keys(files).filter((each) => each.startsWith(`${uri}/`));
  const names = new Set(below.map((each) => each.slice(uri.length + 1).split('/')[0]));
  return { result: { resources: [...names].map((name) => ({ uri: `${uri}/${name}`, name })) } };
}

const usualOffer = () => ({
  instructions: 'Be careful.',
  tools: [tool('list_cases'), tool('update_case')],
  prompts: [{ name: 'summarise', description: 'Sums up' }],
  resources: [{ uri: 'cases://all', name: 'all' }],
  resourceTemplates: [{ uriTemplate: 'case://{id}', name: 'case' }],
});

/**
 * A server that lists its `offer`, which a test may change. Sessions that the gateway opened for itself are shown
 * `offerToGateway` where that is set, after `beforeListing` has resolved. `listings` counts them.
 * Hosts of MCP Apps are shown `offerToApps`.
 */
export async function startCatalogue(changes, { pageSize = Infinity, accepts = () => true } = {}) {
  const [own, apps] = [new Set(), new Set()];
  const upstream = await startUpstream(async (exchange) => {
    const { message, headers, response } = exchange;
    if (!accepts(headers)) return response.writeHead(401).end(`Refused: ${headers.authorization}`);
    const { id, method, params } = message ?? {};
    const isOwn = own.has(headers['mcp-session-id']) || params?.clientInfo?.name === 'gatehouse';
    const isApps =
      apps.has(headers['mcp-session-id']) || params?.capabilities?.extensions?.['io.modelcontextprotocol/ui'];
    const offer = {
      ...upstream.offer,
      ...(isApps && upstream.offerToApps),
      ...(isOwn && upstream.offerToGateway),
    };
    if (method === 'server/discover')
      return exchange.json({ jsonrpc: '2.0', id, error: { code: -32601, message: 'unknown' } }, {}, 400);
    if (method === 'initialize') {
      const session = `session-${upstream.received.length}`;
      if (isOwn) upstream.listings = own.add(session).size;
      if (isApps) apps.add(session);
      const extensions = offer.skills && { 'io.modelcontextprotocol/skills': { directoryRead: true } };
      const capabilities = { tools: {}, prompts: {}, resources: {}, extensions };
      const serverInfo = { name: 'catalogue', version: '1' };
      const result = {
        protocolVersion: '2025-11-25',
        capabilities,
        serverInfo,
        instructions: offer.instructions,
      };
      return exchange.result(result, { 'mcp-session-id': session });
    }
    const aboutFiles = message && answerAboutFiles(message, offer);
    if (aboutFiles) return exchange.json({ jsonrpc: '2.0', id, ...aboutFiles });
    const member = LISTS.find((list) => list.method === method)?.member;
    if (!member) return answerPlainly(exchange);
    if (isOwn) await upstream.beforeListing?.();
    const from = Number(params?.cursor ?? 0);
    const nextCursor = from + pageSize < offer[member].length ? String(from + pageSize) : undefined;
    exchange.result({ [member]: offer[member].slice(from, from + pageSize), nextCursor });
  });
  return Object.assign(upstream, { offer: { ...usualOffer(), ...changes }, listings: 0 });
}

/**
 * A gateway in this process, from a config file and a lock that pins the upstream as it is now.
 * `beforeStart` runs once the lock is written.
 */
export async function startPinned(changes = {}, { upstream: given, beforeStart } = {}) {
  const upstream = given ?? (await startCatalogue());
  const world = await surroundings({ upstream });
  const folder = scratchFolder();
  const lockFile = lockFileIn(folder);
  const pin = async ({ also, ...more } = {}) => {
    const live = joinCatalogues(await listAsEachHost({ url: upstream.url, fetch }, {}));
    const pinned = merge(also && readLock(lockFile).lock.get('cases'), { ...live, ambiguous: [] }, { also });
    writeLock(lockFile, new Map([['cases', { ...pinned, ...more }]]));
  };
  await pin();
  await beforeStart?.(upstream);

  const logs = [];
  const note = (fields, msg) => logs.push({ msg, ...fields });
  const config = baseConfig(world, changes);
  const log = { debug: note, info: note, warn: note, error: note };
  const gatehouse = await createGatehouse(writeConfig(config, folder), { log });
  atEnd(() => gatehouse.close());
  const gateway = await handleOn(world, config, await gatehouse.listen());
  return Object.assign(gateway, {
    logs,
    lockFile,
    pin,
    readLock: () => readLock(lockFile).lock,
    close: () => gatehouse.close(),
    reload: (next = changes) => gatehouse.reload(writeConfig(baseConfig(world, next), folder)),
    drift: () => gateway.records('drift').map(({ reason, capability }) => `${reason} ${capability}`),
    drifted: async () =>
      Number(/^gatehouse_drifted_definitions\{upstream="cases"\} (\d+)/m.exec(await gateway.metrics())[1]),
  });
}

export const statusOf = async (answer) => (await answer).status;

/** The reason of a refusal, or `ran`. */
export const outcomeOf = async (answer) => reasonOf(await answer) ?? 'ran';

export async function toolsOf(caller) {
  return (await caller.ask('tools/list')).json.result.tools.map(({ name }) => name);
}
