import cookie from '@fastify/cookie';
import helmet from '@fastify/helmet';
import type { FastifyError, FastifyInstance } from 'fastify';
import { describeError } from '../core/log.ts';
import { addAssets } from '../net/assets.ts';
import { isStoreError } from '../supervision/records.ts';
import { SignInFailure } from './failure.ts';
import type { Login } from './login/login.ts';
import { CALLBACK_PATH } from './options.ts';
import { addConnect } from './pages/connect.ts';
import { Pages } from './pages/pages.ts';
import type { SignInServices } from './services.ts';

const MAX_BODY = 16 * 1024;
const [SELF, NONE] = [["'self'"], ["'none'"]];
/** It has no `form-action`, which Chromium applies to each redirect after a form, the client's own included. */
const CONTENT_POLICY = {
  defaultSrc: NONE,
  scriptSrc: SELF,
  styleSrc: SELF,
  imgSrc: SELF,
  baseUri: NONE,
  frameAncestors: NONE,
};

/** Adds `/connect` and the login's callback. Further features add their routes and sections to the result. */
export async function addPages(
  server: FastifyInstance,
  login: Login,
  services: SignInServices,
): Promise<Pages> {
  await server.register(helmet, {
    contentSecurityPolicy: { useDefaults: false, directives: CONTENT_POLICY },
    frameguard: { action: 'deny' },
    // Under no-referrer, a browser may send its own POST with the Origin "null".
    referrerPolicy: { policy: 'same-origin' },
    // A client in a browser signs in through a pop-up, which must keep its opener.
    crossOriginOpenerPolicy: false,
    hsts: false,
  });
  // This loads the parser that `SealedCookie` uses.
  await server.register(cookie, { hook: false });
  server.addHook('onRequest', async (_, reply) => void reply.header('cache-control', 'no-store'));
  server.removeAllContentTypeParsers();
  server.addContentTypeParser('*', { parseAs: 'buffer', bodyLimit: MAX_BODY }, (_, body, done) =>
    done(null, body),
  );

  const pages = new Pages(server, login, services);
  server.setErrorHandler((error: FastifyError, _, reply) => {
    const failure = failureFor(error);
    if (failure.status === 500)
      services.log.error({ error: describeError(error) }, 'a sign-in request failed');
    return pages.answer(reply, failure);
  });
  server.get(CALLBACK_PATH, async (request, reply) =>
    pages.answer(reply, await login.callback(request, reply)),
  );
  addConnect(server, pages, services);
  addAssets(server, {
    '/connect/connect.css': 'connect.css',
    '/connect/connect.js': 'connect.js',
    '/connect/icon.svg': 'icon.svg',
  });
  return pages;
}

function failureFor(error: FastifyError): SignInFailure {
  const { statusCode = 500 } = error;
  if (isStoreError(error)) return new SignInFailure(503, "the gateway's store is down; try again shortly.");
  if (statusCode === 413) return new SignInFailure(413, `a request has at most ${MAX_BODY / 1024} KiB.`);
  if (statusCode < 500) return new SignInFailure(400, 'the request could not be read.');
  return new SignInFailure(500, 'the gateway failed.');
}
