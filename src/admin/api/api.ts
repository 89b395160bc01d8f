import { hash } from 'node:crypto';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { accessEndpoints } from './access.ts';
import { approvalEndpoints } from './approvals.ts';
import { readBody } from './body.ts';
import { controlEndpoints } from './controls.ts';
import { decisionEndpoints } from './decisions.ts';
import { peopleEndpoints } from './people.ts';
import { grantEndpoints } from './grants.ts';
import { linkEndpoints } from './links.ts';
import type { AdminRoute } from './route.ts';
import { Failure, failureOf, invalid, isRefused } from '../failure.ts';
import type { Refusals } from '../refusals.ts';
import { nothing } from './requests.ts';
import { runEndpoints } from './runs.ts';
import type { AdminServices } from '../services.ts';
import type { Sessions } from '../sign-in/sessions.ts';
import { Throttle } from './throttle.ts';
import type { AdminUser } from '../authenticate.ts';

/** Adds the routes. Each checks the token and permission, both before and after it reads a body, and then the rate. */
export function addApi(
  server: FastifyInstance,
  services: AdminServices,
  sessions: Sessions,
  refusals: Refusals,
): void {
  const throttle = new Throttle(services.monotonic);
  const parse = (schema: z.ZodType = nothing, value: unknown) => {
    const { data, problems } = services.validate(schema, value);
    return problems.length > 0 ? invalid(problems) : data;
  };

  /** Gives the caller if they may use the route, and otherwise sends the refusal. */
  async function authorize({ needs }: AdminRoute, reply: FastifyReply): Promise<AdminUser | undefined> {
    const user = await sessions.identify(reply.request);
    if (user instanceof Failure) return void refusals.answer(reply, user);
    if (!needs || user.may[needs]) return user;
    const lacking = new Failure('forbidden', `this needs the permission ${services.permissions[needs]}.`);
    return void refusals.answer(reply, lacking, user.principal);
  }

  function ask(row: AdminRoute, request: FastifyRequest, user: AdminUser): unknown {
    const query = parse(row.query, request.query);
    if (query instanceof Failure) return query;
    const sent = readBody(request);
    const body = sent instanceof Failure ? sent : parse(row.body, sent);
    if (body instanceof Failure) return body;
    const { id = '' } = request.params as { id?: string };
    return row.answer({ ...user, id, query, body });
  }

  const tables = [
    approvalEndpoints,
    runEndpoints,
    decisionEndpoints,
    peopleEndpoints,
    controlEndpoints,
    grantEndpoints,
    linkEndpoints,
    accessEndpoints,
  ];
  for (const row of tables.flatMap((table) => table(services))) {
    server.route({
      method: row.method,
      url: `/admin/api${row.path}`,
      onRequest: async (_, reply) =>
        row.method === 'GET' || (await authorize(row, reply)) ? undefined : reply,
      async handler(request, reply) {
        // A body can take long to arrive, and its sender may have lost access meanwhile.
        const user = await authorize(row, reply);
        if (!user) return reply;
        const result = await throttle.run(user.principal, () => ask(row, request, user));
        if (isRefused(result)) return refusals.answer(reply, failureOf(result), user.principal);
        return result === undefined ? reply.code(204).send() : sendJson(reply, result);
      },
    });
  }
}

/** Answers a GET with an ETag, since the console polls every few seconds and mostly nothing has changed. */
function sendJson(reply: FastifyReply, result: unknown): FastifyReply {
  const text = typeof result === 'string' ? result : JSON.stringify(result);
  if (reply.request.method === 'GET') {
    const tag = `"${hash('sha256', text, 'base64url')}"`;
    reply.header('etag', tag);
    if (reply.request.headers['if-none-match']?.endsWith(tag)) return reply.code(304).send();
  }
  return reply.type('application/json').send(text);
}
