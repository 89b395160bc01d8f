import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createGatehouse } from '../../src/app.ts';
import { callerOf } from './caller.js';
import { startIssuer } from './issuer.js';
import { atEnd, scratchFolder } from './servers.js';
import { startUpstream } from './upstream.js';

export const PUBLIC_URL = 'https://mcp.acme.test';

const employee = (name) => ({
  sub: name,
  email: `${name}@acme.test`,
  email_verified: true,
  hd: 'acme.test',
  client_id: 'agent',
});

/** Under `baseConfig`, alice is an editor, bob a reader, root holds `*` and mallory has no role. */
export const PEOPLE = {
  alice: employee('alice'),
  bob: employee('bob'),
  root: employee('root'),
  mallory: { sub: 'mallory', client_id: 'agent' },
};

/** `cases` is laid over the settings of the one upstream, and the rest over the top level. */
export function baseConfig({ issuer, upstream, dataDir }, { cases, upstreams, limits, ...rest } = {}) {
  return {
    publicUrl: PUBLIC_URL,
    listen: { port: 0 },
    ops: { port: 0 },
    dataDir,
    limits: { shutdownTimeout: '200ms', ...limits },
    issuers: [{ issuer: issuer.url }],
    roles: { reader: ['cases:read'], editor: ['cases:read', 'cases:write'], admin: ['*'] },
    rules: [
      { match: { domain: 'acme.test' }, role: 'reader' },
      { match: { email: 'alice@acme.test' }, role: 'editor' },
      { match: { sub: 'root' }, role: 'admin' },
    ],
    upstreams: {
      cases: {
        url: upstream.url,
        path: '/mcp',
        tools: {
          'list_*': 'cases:read',
          update_case: { permission: 'cases:write', audit: 'case:{id}' },
          delete_case: 'cases:write',
        },
        prompts: { summarise: 'cases:read', triage_case: 'cases:write' },
        resources: {
          'cases://all': 'cases:read',
          'case://{id}': 'cases:read',
          'case://secret': 'cases:write',
        },
        ...cases,
      },
      ...upstreams,
    },
    ...rest,
  };
}

export function readAudit(dataDir) {
  const folder = join(dataDir, 'audit');
  const lines = readdirSync(folder)
    .sort()
    .flatMap((name) => readFileSync(join(folder, name), 'utf8').split('\n').slice(0, -1));
  return lines.map((line) => JSON.parse(line));
}

/** The issuer, upstream and folder that a gateway stands on. Pass a gateway to share its own. */
export async function surroundings({ issuer, upstream, dataDir, answer } = {}) {
  return {
    issuer: issuer ?? (await startIssuer()),
    upstream: upstream ?? (await startUpstream(answer)),
    dataDir: dataDir ?? scratchFolder(),
  };
}

/** The ways to talk to a gateway that is listening, and to see what it did. */
export async function handleOn(world, config, { url, opsUrl }) {
  const gateway = {
    ...world,
    config,
    url,
    opsUrl,
    /** A caller with these claims, on one upstream's path. */
    as: async (claims, path = '/mcp') =>
      callerOf(url + path, await world.issuer.token({ aud: config.publicUrl + path, ...claims })),
    records: (...events) =>
      readAudit(world.dataDir).filter(({ event }) => events.length === 0 || events.includes(event)),
    metrics: async () => (await fetch(`${opsUrl}/metrics`)).text(),
  };
  for (const [name, claims] of Object.entries(PEOPLE)) gateway[name] = await gateway.as(claims);
  return gateway;
}

/**
 * A gateway in this process, until the test ends. `changes` are laid over `baseConfig`, or are a function
 * of the surroundings that gives them. `options` are those of `surroundings` and of `createGatehouse`.
 */
export async function startGateway(changes = {}, options = {}) {
  const world = await surroundings(options);
  const configWith = (given) => baseConfig(world, typeof given === 'function' ? given(world) : given);
  const logs = [];
  const logAt = (level) => (fields, msg) => logs.push({ level, msg, ...fields });
  const log = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, logAt(level)]));
  const { onAudit, onDecision, onResult, guard, clock } = options;

  const config = configWith(changes);
  const gatehouse = await createGatehouse(config, { log, onAudit, onDecision, onResult, guard, clock });
  atEnd(() => gatehouse.close());
  const gateway = await handleOn(world, config, await gatehouse.listen());
  return Object.assign(gateway, {
    logs,
    close: () => gatehouse.close(),
    reload: (next) => gatehouse.reload(configWith(next)),
  });
}
