import type { FastifyInstance } from 'fastify';
import type { JWK } from 'jose';
import type { Settings } from '../gate/settings.ts';
import { pathOf } from './mcp-routes.ts';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';

export function addWellKnownRoutes(
  server: FastifyInstance,
  settingsNow: () => Settings,
  identityKeys: readonly JWK[],
): void {
  // RFC 9728 section 3. Some clients ask at the root, which has one meaning only where there is one upstream.
  server.get(`${METADATA_PATH}*`, (request, reply) => {
    const { routes, issuers } = settingsNow();
    const path = pathOf(request).slice(METADATA_PATH.length);
    const atRoot = path === '' || path === '/';
    const route = atRoot && routes.size === 1 ? [...routes.values()][0] : routes.get(path);
    if (!route) return reply.callNotFound();
    const scopes = route.scopes.filter((scope) => scope !== 'offline_access');
    return reply.send({
      resource: route.resource,
      resource_name: route.name,
      authorization_servers: issuers,
      bearer_methods_supported: ['header'],
      scopes_supported: scopes.length > 0 ? scopes : undefined,
    });
  });

  server.get('/.well-known/gatehouse/jwks.json', () => ({ keys: identityKeys }));
}
