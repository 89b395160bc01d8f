import type { IssuerConnection } from './issuer-connection.ts';
import type { JsonObject } from '../core/json.ts';
import { describeError } from '../core/log.ts';
import { isLoopback, trustedUrl } from '../core/options.ts';

/** RFC 8414 section 3.1, then OpenID Connect's two forms: the order in which MCP clients try them. */
function metadataUrls(issuer: string): Set<string> {
  const { origin, pathname } = new URL(issuer);
  const path = pathname.replace(/\/$/, '');
  return new Set([
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`,
  ]);
}

/** The first of an issuer's metadata documents that names it. */
export function discover(
  connection: IssuerConnection,
  issuer: string,
): Promise<{ url: string; metadata: JsonObject }> {
  return firstOf(connection, issuer, (url, metadata) => ({ url, metadata }));
}

/** The URL that an issuer's metadata gives under `member`, such as `jwks_uri`. */
export function discoverEndpoint(
  connection: IssuerConnection,
  issuer: string,
  member: string,
): Promise<string> {
  return firstOf(connection, issuer, (url, metadata) => {
    const endpoint = trustedUrl.safeParse(metadata[member]);
    if (!endpoint.success) throw new Error(`${url} has no https ${member}`);
    if (isForbiddenLoopback(issuer, endpoint.data))
      throw new Error(`${url} gives the loopback address ${endpoint.data} as ${member}`);
    return endpoint.data;
  });
}

/** Gives `configured`, or discovers the endpoint on first use and keeps it. A failure is not kept. */
export function lazyEndpoint(
  connection: IssuerConnection,
  issuer: string,
  member: string,
  configured?: string,
) {
  let url = configured;
  let pending: Promise<string> | undefined;
  return async () =>
    (url ??= await (pending ??= discoverEndpoint(connection, issuer, member).finally(
      () => (pending = undefined),
    )));
}

/** A remote issuer must not make the gateway send requests, or secrets, to a service on the gateway's host. */
export const isForbiddenLoopback = (issuer: string, endpoint: string) =>
  isLoopback(endpoint) && !isLoopback(issuer);

async function firstOf<Found>(
  connection: IssuerConnection,
  issuer: string,
  read: (url: string, metadata: JsonObject) => Found,
): Promise<Found> {
  const faults: string[] = [];
  for (const url of metadataUrls(issuer)) {
    try {
      const metadata = await connection.json(url);
      // RFC 8414 section 3.3.
      if (metadata.issuer === issuer) return read(url, metadata);
      const seen =
        metadata.issuer === undefined ? 'no issuer' : `the issuer ${JSON.stringify(metadata.issuer)}`;
      faults.unshift(`${url} names ${seen}, where the config says "${issuer}"`);
    } catch (error) {
      faults.push(describeError(error));
    }
  }
  throw new Error(`discovery failed: ${[...new Set(faults)].join('; ')}`);
}
