import { createServer } from 'node:http';
import type { RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import cors from '@fastify/cors';
import Fastify from 'fastify';
import type { FastifyInstance } from 'fastify';
import type { JWK } from 'jose';
import { SECOND } from '../core/clock.ts';
import type { Gate } from '../gate/gate.ts';
import type { Settings } from '../gate/settings.ts';
import { addMcpRoutes, mcpHandler } from './mcp-routes.ts';
import type { ListenOptions } from './options.ts';
import { addWellKnownRoutes } from './metadata.ts';

export interface ServerParts {
  readonly gate: Gate;
  readonly settings: () => Settings;
  readonly identityKeys: readonly JWK[];
}

/** The public port. Building it is apart from listening on it. */
export function createPublicServer(
  { tls }: ListenOptions,
  { gate, settings, identityKeys }: ServerParts,
): FastifyInstance {
  const { headersTimeout, requestTimeout } = settings().limits;
  const options = {
    headersTimeout: Math.min(headersTimeout, requestTimeout),
    requestTimeout,
    connectionsCheckingInterval: Math.min(SECOND, headersTimeout),
    // Longer than the 60 s after which load balancers drop an idle connection, so that they close it first.
    keepAliveTimeout: 75 * SECOND,
    // Tokens that list many groups outgrow Node's 16 KiB.
    maxHeaderSize: 64 * 1024,
  };
  const enter = mcpHandler(gate, settings);
  const server = Fastify({
    serverFactory(fastify) {
      // Without an Origin, an MCP request needs nothing of Fastify.
      const handler: RequestListener = (request, response) => {
        if (request.headers.origin !== undefined || !enter(request, response, [])) fastify(request, response);
      };
      return tls
        ? createTlsServer({ ...options, ...tls, handshakeTimeout: headersTimeout }, handler)
        : createServer(options, handler);
    },
    // The gate has drained by the time that the server closes.
    forceCloseConnections: true,
    // A control's name is part of a path.
    routerOptions: { maxParamLength: 4096 },
  });
  server.setNotFoundHandler((_, reply) => reply.code(404).send({ error: 'not_found' }));

  void server.register(async (mcp) => {
    await mcp.register(cors, {
      origin: (origin, allow) => allow(null, origin !== undefined && settings().origins.has(origin)),
      methods: ['GET', 'POST', 'DELETE'],
      exposedHeaders: ['WWW-Authenticate', 'Mcp-Session-Id', 'MCP-Protocol-Version', 'Retry-After'],
      maxAge: 600,
    });
    addWellKnownRoutes(mcp, settings, identityKeys);
    addMcpRoutes(mcp, enter);
  });
  return server;
}
