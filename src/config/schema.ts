import { z } from 'zod';
import { auditOptions } from '../audit/options.ts';
import { authorizationServerOptions, loginOptions } from '../authorization/options.ts';
import { delay, httpUrl, listOf, text } from '../core/options.ts';
import { endpointOptions, memberShape } from '../endpoint/options.ts';
import { browserOrigin, limitOptions, origin, routeShape } from '../gate/options.ts';
import { adminOptions, listenOptions, opsOptions } from '../http/options.ts';
import { issuerOptions, keyName, keyOptions } from '../identity/options.ts';
import { policyShape, capabilityShape } from '../policy/options.ts';
import { storeOptions } from '../store/options.ts';
import { supervisionShape } from '../supervision/options.ts';
import { logOptions } from '../telemetry/options.ts';
import { connectionShape } from '../upstream/options.ts';

export const upstreamName = z
  .string()
  .regex(/^[A-Za-z\d][\w-]*$/, 'an upstream is named with letters, digits, - and _');
const secret = text.min(32, 'a secret needs at least 32 characters; make one with: openssl rand -base64 32');

/** The one definition of the config file. Each folder defines its own part. */
export const configSchema = z.strictObject({
  $schema: text.optional().describe('For editors.'),
  publicUrl: origin.describe('What clients dial. It is never taken from request headers.'),
  listen: listenOptions.prefault({}),
  ops: opsOptions.prefault({}).describe('Serves /metrics, /healthz and /readyz.'),
  dataDir: text.default('./data').describe('Holds the SQLite state, the audit files and a generated secret.'),
  secret: listOf(secret, 1).optional().describe('The first one writes, all read. Generated if absent.'),
  store: storeOptions,
  allowedOrigins: listOf(browserOrigin)
    .default([])
    .describe("Browser clients. publicUrl's origin is always allowed."),
  audit: auditOptions.prefault({}),
  limits: limitOptions.prefault({}),
  log: logOptions.prefault({}),
  admin: adminOptions.optional().describe('Absent: no admin API and no console.'),
  pinning: z
    .strictObject({
      relistEvery: delay
        .prefault('1m')
        .describe('How often each pinned upstream is listed in the background.'),
    })
    .prefault({}),
  ...supervisionShape,
  issuers: z.array(issuerOptions).default([]).describe('Whose tokens are taken.'),
  keys: z
    .record(keyName, keyOptions)
    .optional()
    .describe('For agents that nobody signs in. Make one with: gatehouse key NAME'),
  login: loginOptions.optional().describe('One OpenID client, for /connect, consent and the console.'),
  authorizationServer: authorizationServerOptions
    .optional()
    .describe('The gateway signs MCP clients in itself. It needs login.'),
  help: httpUrl
    .optional()
    .describe('Where people ask for access. Shown on /connect and in refusals by role.'),
  ...policyShape,
  endpoints: z.record(upstreamName, endpointOptions).optional().describe('One URL for several upstreams.'),
  upstreams: z
    .record(
      upstreamName,
      z.strictObject({ ...connectionShape, ...routeShape, ...memberShape, ...capabilityShape }),
    )
    .refine((upstreams) => Object.keys(upstreams).length > 0, 'name at least one upstream'),
});

/** A config as it is written. */
export type ConfigInput = z.input<typeof configSchema>;
export type Config = z.output<typeof configSchema>;

/** Where clients find an endpoint, or an upstream that has a path of its own. */
export function addressOf({ publicUrl, upstreams, endpoints = {} }: Config, name: string) {
  const isEndpoint = Object.hasOwn(endpoints, name);
  const { path: given, audiences, refusals = 'http' } = (isEndpoint ? endpoints : upstreams)[name] ?? {};
  const path = given || `/${name}/mcp`;
  const resource = publicUrl + path;
  const members = isEndpoint ? (endpoints[name]?.upstreams ?? Object.keys(upstreams)) : [name];
  return { name, isEndpoint, members, path, resource, audiences: audiences ?? [resource], refusals };
}

/** All that clients can dial, the endpoints first. */
export function addressesOf(config: Config) {
  const direct = Object.entries(config.upstreams).flatMap(([name, { path }]) => (path === false ? [] : name));
  return [...new Set([...Object.keys(config.endpoints ?? {}), ...direct])].map((name) =>
    addressOf(config, name),
  );
}

/** Those of every URL that leads to an upstream. */
export function audiencesOf(config: Config, upstream: string): string[] {
  return addressesOf(config).flatMap(({ members, audiences }) =>
    members.includes(upstream) ? audiences : [],
  );
}

/** Where clients are told to sign in. */
export function authorizationServersOf({ authorizationServer, publicUrl, issuers }: Config): string[] {
  return authorizationServer ? [publicUrl] : issuers.map(({ issuer }) => issuer);
}

export function adminAudiences({ admin, publicUrl }: Config): string[] {
  return admin ? (admin.audiences ?? [`${publicUrl}/admin`]) : [];
}
