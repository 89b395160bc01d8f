import type { IncomingMessage, ServerResponse } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { perTurn } from '../core/async/turn.ts';
import type { Gate } from '../gate/gate.ts';
import { Reply } from '../gate/reply/reply.ts';
import type { Settings } from '../gate/settings.ts';
import type { IncomingRequest } from '../gate/request/context.ts';

/** Hands a request to the gate, and returns false if it is not on an upstream's path. */
export type Entrance = (request: IncomingMessage, response: ServerResponse, headers: string[]) => boolean;

export function pathOf({ url = '' }: { readonly url?: string | undefined }): string {
  const query = url.indexOf('?');
  return query === -1 ? url : url.slice(0, query);
}

/** A reload can add and remove upstreams, so their paths are looked up for each request, byte for byte. */
export function entranceTo(gate: Gate, settingsNow: () => Settings): Entrance {
  const serve = perTurn((arrival: IncomingRequest) => void gate.serve(arrival));
  return (request, response, headers) => {
    const settings = settingsNow();
    const route = settings.routes.get(pathOf(request));
    if (route)
      serve({ request, reply: new Reply(response, headers, settings.limits.readTimeout), route, settings });
    return route !== undefined;
  };
}

/** The way in for browsers, which need the CORS headers of the hooks before this one. */
export function addMcpRoutes(server: FastifyInstance, enter: Entrance): void {
  // As a hook, this runs before Fastify reads or parses anything: the token is checked first.
  server.addHook('onRequest', (request, reply, next) => {
    const headers = Object.entries(reply.getHeaders()).flatMap(([name, value]) => [name, String(value)]);
    if (enter(request.raw, reply.raw, headers)) reply.hijack();
    else next();
  });
  const method = ['POST', 'GET', 'DELETE', 'PUT', 'PATCH'];
  server.route({ method, url: '*', handler: (_, reply) => reply.callNotFound() });
}
