import type { FastifyInstance } from 'fastify';
import type { JWK } from 'jose';
import { endpointAt, METADATA_PATH } from '../gate/settings.ts';
import type { Settings } from '../gate/settings.ts';
import { pathOf } from './mcp-routes.ts';

export function addWellKnownRoutes(
  server: FastifyInstance,
  settingsNow: () => Settings,
  identityKeys: readonly JWK[],
): void {
  // RFC 9728 section 3. Some clients ask at the root, which has one meaning only where there is one endpoint.
  server.get(`${METADATA_PATH}*`, (request, reply) => {
    const { endpoints, issuers } = settingsNow();
    const path = pathOf(request).slice(METADATA_PATH.length);
    const atRoot = path === '' || path === '/';
    const endpoint =
      atRoot && endpoints.size === 1 ? [...endpoints.values()][0] : endpointAt({ endpoints }, path);
    if (!endpoint) return reply.callNotFound();
    const scopes = endpoint.scopes.filter((scope) => scope !== 'offline_access');
    return reply.send({
      resource: endpoint.resource,
      resource_name: endpoint.name,
      authorization_servers: issuers.length > 0 ? issuers : undefined,
      bearer_methods_supported: ['header'],
      scopes_supported: scopes.length > 0 ? scopes : undefined,
    });
  });

  server.get('/.well-known/gatehouse/jwks.json', () => ({ keys: identityKeys }));
}
