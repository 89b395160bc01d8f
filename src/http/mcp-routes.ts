import type { IncomingMessage, ServerResponse } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { perTurn } from '../core/async/turn.ts';
import type { Gate } from '../gate/gate.ts';
import { endpointAt } from '../gate/settings.ts';
import type { Settings } from '../gate/settings.ts';
import { HttpReply } from './reply.ts';
import { HttpRequest } from './request.ts';

/** Hands a request to the gate, and returns false if it is not on an endpoint's path. */
export type McpHandler = (request: IncomingMessage, response: ServerResponse, headers: string[]) => boolean;

export function pathOf({ url = '' }: { readonly url?: string | undefined }): string {
  const query = url.indexOf('?');
  return query === -1 ? url : url.slice(0, query);
}

/** A reload can add and remove endpoints, so their paths are looked up for each request. */
export function mcpHandler(gate: Gate, settingsNow: () => Settings): McpHandler {
  const serve = perTurn((request: Parameters<Gate['serve']>) => void gate.serve(...request));
  return (request, response, headers) => {
    const settings = settingsNow();
    const endpoint = endpointAt(settings, pathOf(request));
    if (!endpoint) return false;
    const reply = new HttpReply(response, headers, settings.limits.readTimeout);
    serve([new HttpRequest(request, reply), endpoint, settings]);
    return true;
  };
}

/** The way in for browsers, which need the CORS headers of the hooks before this one. */
export function addMcpRoutes(server: FastifyInstance, enter: McpHandler): void {
  // As a hook, this runs before Fastify reads or parses anything: the token is checked first.
  server.addHook('onRequest', (request, reply, next) => {
    const headers = Object.entries(reply.getHeaders()).flatMap(([name, value]) => [name, String(value)]);
    if (enter(request.raw, reply.raw, headers)) reply.hijack();
    else next();
  });
  const method = ['POST', 'GET', 'DELETE', 'PUT', 'PATCH'];
  server.route({ method, url: '*', handler: (_, reply) => reply.callNotFound() });
}
