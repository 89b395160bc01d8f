import { IncomingMessage } from 'node:http';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type Provider from 'oidc-provider';
import { Allowance } from '../../core/allowance.ts';
import { Slots } from '../../core/async/slots.ts';
import { MINUTE } from '../../core/clock.ts';
import { SignInFailure } from '../failure.ts';
import { personOfGrant } from '../grants/grant.ts';
import type { Pages } from '../pages/pages.ts';
import { authorizationQuery, tokenForm } from './parameters.ts';
import type { ServerContext } from './parts.ts';
import { ROUTES } from './provider.ts';

const METADATA = '/.well-known/oauth-authorization-server';
/** The request must fit in a cookie. */
const MAX_QUERY = 6 * 1024;
/** Strangers may begin 320 requests a second. A turn does not wait for its answer, which a slow document could delay. */
const [SLOTS, SLOT_PAUSE_MS] = [16, 50];
const UNPACED_PER_MINUTE = 120;
const RELAYED_HEADERS = ['accept', 'authorization', 'content-type', 'cookie'];
/** What the library would advertise as an OpenID provider, which the gateway is not. */
const UNADVERTISED = /^(claim|id_token|jwks|scopes|subject)/;

const TOO_LONG = new SignInFailure(414, `your client's request is over ${MAX_QUERY / 1024} KiB.`);
const BUSY = { error: 'temporarily_unavailable', error_description: 'too many requests; try again shortly' };

interface Rewritten {
  readonly url?: string;
  readonly body?: Buffer;
  /** The grant that the request names, which may have ended. */
  readonly grant?: string | undefined;
}

/** The routes that oidc-provider answers. Each request is bounded, paced and put in its plain form first. */
export function addProviderRoutes(
  server: FastifyInstance,
  provider: Provider,
  pages: Pages,
  context: ServerContext,
): void {
  const { services, tickets } = context;
  const { publicUrl, settings, monotonic, meter } = services;
  const strangers = new Slots(SLOTS);
  const holders = new Allowance(UNPACED_PER_MINUTE, MINUTE, monotonic);

  provider.use(async (request, next) => {
    await next();
    if (request.path !== METADATA) return;
    const advertised = Object.entries(request.body as object).filter(([name]) => !UNADVERTISED.test(name));
    request.body = { ...Object.fromEntries(advertised), response_modes_supported: ['query'] };
  });
  const serve = provider.callback();

  async function handOver(reply: FastifyReply, url?: string, body?: Buffer): Promise<FastifyReply> {
    for (const [name, value] of Object.entries(reply.getHeaders())) reply.raw.setHeader(name, value ?? '');
    reply.hijack();
    await serve(copyOf(reply.request, publicUrl, url, body), reply.raw);
    return reply;
  }

  /**
   * A request with a code or token goes ahead of strangers, so that their flood delays no refresh. Past its person's
   * allowance it waits with them, and is not refused, since whoever finds a spent code can use that up.
   */
  async function relay(reply: FastifyReply, { url, body, grant }: Rewritten = {}): Promise<FastifyReply> {
    if (grant === undefined || !holders.take(personOfGrant(grant))) {
      const release = await strangers.take(reply.request.ip);
      if (!release) {
        meter.signIn('rate_limited');
        return reply.code(429).header('retry-after', '1').send(BUSY);
      }
      release(SLOT_PAUSE_MS);
    }
    return handOver(reply, url, body);
  }

  /** For a client in a browser. The listener answers the preflight. */
  const onRequest = async ({ headers: { origin } }: FastifyRequest, reply: FastifyReply) => {
    reply.header('vary', 'origin');
    if (origin && settings().origins.has(origin)) reply.header('access-control-allow-origin', origin);
  };

  // Clients read this before a refresh, so it does not wait behind strangers.
  server.get(METADATA, { onRequest }, (_, reply) => handOver(reply));
  server.get(`${ROUTES.authorization}/:uid`, (_, reply) => relay(reply));
  server.get(ROUTES.authorization, (request, reply) => {
    if (request.url.length > MAX_QUERY) return pages.answer(reply, TOO_LONG);
    const query = authorizationQuery(new URL(request.url, publicUrl).searchParams, publicUrl, settings());
    return relay(reply, { url: `${ROUTES.authorization}?${query.toString()}` });
  });
  server.post(ROUTES.registration, { onRequest }, (request, reply) =>
    relay(reply, { body: bodyOf(request) }),
  );
  for (const path of [ROUTES.token, ROUTES.revocation]) {
    server.post(path, { onRequest }, (request, reply) => {
      const form = tokenForm(new URLSearchParams(bodyOf(request).toString()), publicUrl, settings(), tickets);
      return relay(reply, {
        body: Buffer.from(form.toString()),
        grant: tickets.grantNamedIn(Object.fromEntries(form)),
      });
    });
  }
}

const bodyOf = ({ body }: FastifyRequest) => (Buffer.isBuffer(body) ? body : Buffer.alloc(0));

/** The request that the library sees. Its scheme and host are those of `publicUrl`, whatever the caller sent. */
function copyOf(
  { raw }: FastifyRequest,
  publicUrl: string,
  url = raw.url ?? '',
  body?: Buffer,
): IncomingMessage {
  const { protocol, host } = new URL(publicUrl);
  const { pathname, search } = new URL(url, publicUrl);
  const headers = {
    ...Object.fromEntries(Object.entries(raw.headers).filter(([name]) => RELAYED_HEADERS.includes(name))),
    host,
    'x-forwarded-proto': protocol.slice(0, -1),
    ...(body && { 'content-length': `${body.length}` }),
  };
  const fields = { method: raw.method, url: pathname + search, headers, complete: true };
  const copy = Object.assign(new IncomingMessage(raw.socket), fields);
  if (body) copy.push(body);
  copy.push(null);
  return copy;
}
