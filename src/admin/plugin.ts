import cookie from '@fastify/cookie';
import helmet from '@fastify/helmet';
import type { FastifyError, FastifyInstance } from 'fastify';
import { describeError } from '../core/log.ts';
import { REPORT_PATH } from '../core/wrap-names.ts';
import { addApi } from './api/api.ts';
import { addAssets } from './assets.ts';
import { MAX_BODY } from './api/body.ts';
import { Failure } from './failure.ts';
import { Refusals } from './refusals.ts';
import { addReportRoutes } from './report/routes.ts';
import type { AdminServices } from './services.ts';
import { Sessions } from './sign-in/sessions.ts';
import { addSignIn } from './sign-in/sign-in.ts';

const [SELF, NONE] = [["'self'"], ["'none'"]];
const CONTENT_POLICY = {
  defaultSrc: NONE,
  scriptSrc: SELF,
  styleSrc: SELF,
  imgSrc: SELF,
  connectSrc: SELF,
  baseUri: NONE,
  formAction: NONE,
  frameAncestors: NONE,
  requireTrustedTypesFor: ["'script'"],
};

/** Everything under /admin and /report. */
export async function addAdmin(server: FastifyInstance, services: AdminServices): Promise<void> {
  const { publicUrl, log } = services;
  const refusals = new Refusals(services);
  const foreign = new Failure('origin_denied', `the console works only at ${publicUrl}/admin.`);

  await server.register(helmet, {
    contentSecurityPolicy: { useDefaults: false, directives: CONTENT_POLICY },
    frameguard: { action: 'deny' },
    // Under no-referrer, a browser may send its own POST with the Origin "null".
    referrerPolicy: { policy: 'same-origin' },
    // That would bind the whole host, which is for whoever runs it to decide.
    hsts: false,
  });
  await server.register(cookie);
  server.addHook('onRequest', async (request, reply) => {
    reply.header('cache-control', 'no-store');
    const { origin = publicUrl } = request.headers;
    // A browser asks for a module with an Origin. At a wrong address, the script must load to name the right one.
    const isOpen = origin === publicUrl || request.routeOptions.url === '/admin/console.js';
    return isOpen ? undefined : refusals.answer(reply, foreign);
  });
  server.removeAllContentTypeParsers();
  server.addContentTypeParser('*', { parseAs: 'buffer', bodyLimit: MAX_BODY }, (_, body, done) =>
    done(null, body),
  );
  server.setErrorHandler((error: FastifyError, { url, routeOptions }, reply) => {
    const failure = failureFor(error, url.startsWith(REPORT_PATH) ? routeOptions.bodyLimit : MAX_BODY);
    if (failure.status === 500) log.error({ error: describeError(error) }, 'an admin request failed');
    return refusals.answer(reply, failure);
  });

  const sessions = new Sessions(services);
  addApi(server, services, sessions, refusals);
  addSignIn(server, services, sessions, refusals);
  addAssets(server);
  addReportRoutes(server, services, refusals);
}

function failureFor({ statusCode = 500 }: FastifyError, maxBody: number): Failure {
  if (statusCode === 413)
    return new Failure('request_too_large', `a body has at most ${maxBody / 1024} KiB.`);
  if (statusCode === 415) return new Failure('unsupported_media_type', 'send the body as application/json.');
  if (statusCode < 500) return new Failure('invalid_request', 'the request could not be read.');
  return new Failure('internal_error', 'the gateway failed.');
}
