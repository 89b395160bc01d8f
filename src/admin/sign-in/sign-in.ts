import { hash } from 'node:crypto';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { MINUTE } from '../../core/clock.ts';
import { SealedCookie } from '../../oauth/cookies.ts';
import { ATTEMPT_LASTS, CALLBACK_REFUSALS } from '../../oauth/callback-limits.ts';
import { TokenRequestLimits } from './limits.ts';
import { Failure } from '../failure.ts';
import type { LoginChecks, LoginTokens, OpenIdClient } from '../../oauth/openid-client.ts';
import type { Refusals } from '../refusals.ts';
import type { AdminServices } from '../services.ts';
import { checkFromConsole, ENDED } from './sessions.ts';
import type { Sessions, SessionTokens } from './sessions.ts';
import { loginCredentials, renewLogin } from './through-login.ts';
import type { SignInOffer } from '../types.ts';
import { authenticate } from '../authenticate.ts';

interface SignInAttempt {
  readonly checks: LoginChecks;
  /** The page of the console to come back to. A fragment never reaches a server, so it travels here. */
  readonly to: string;
  readonly endsAt: number;
}

const PAGE = /^\/[\w./-]{0,250}$/;
const NOT_BEGUN = new Failure('sign_in_failed', CALLBACK_REFUSALS.notBegun);

const failed = ({ message }: { readonly message: string }) => new Failure('sign_in_failed', message);

/** Only an OAuth error from the issuer ends a session (RFC 6749 section 5.2). After any other fault, it is asked again. */
function notRenewed(error: Error): Failure {
  const { error: code, status = 0 } = (error.cause ?? {}) as { error?: string; status?: number };
  return code && (status === 400 || status === 401)
    ? failed(error)
    : new Failure('issuer_unavailable', error.message);
}

const sessionTokens = (request: Promise<LoginTokens>, earlier?: string): Promise<SessionTokens | Failure> =>
  request.then(
    (tokens) => ({
      authorization: `Bearer ${tokens.access_token}`,
      refreshToken: tokens.refresh_token ?? earlier,
    }),
    earlier === undefined ? failed : notRenewed,
  );

/** The ways into and out of a session: a pasted token, a link, or OpenID Connect. */
export function addSignIn(
  server: FastifyInstance,
  services: AdminServices,
  sessions: Sessions,
  refusals: Refusals,
): void {
  const { options, signInAt, clock, monotonic, publicUrl, audiences } = services;
  // The issuer's redirect is a navigation from another site, which carries no strict cookie.
  // Each attempt has a cookie of its own, since several tabs can sign in at once.
  const attemptFor = (state: string) =>
    new SealedCookie<SignInAttempt>(
      'console',
      `attempt-${hash('sha256', state).slice(0, 8)}`,
      'lax',
      services,
    );
  const failures = new SealedCookie<{ message: string; endsAt: number }>(
    'console',
    'failure',
    'strict',
    services,
  );
  const limits = new TokenRequestLimits(monotonic);

  const login = services.loginClient ? services.signIn?.login : undefined;

  let loaded: Promise<OpenIdClient> | undefined;
  const provider = () => {
    const { signIn } = options;
    if (!signIn || !signInAt) return undefined;
    const resource = audiences.find((audience) => /^https?:/.test(audience));
    const parameters = signIn.parameters ?? (resource ? { resource } : {});
    const settings = { ...signIn, ...signInAt, parameters, redirectUri: `${publicUrl}/admin/callback` };
    return (loaded ??= import('../../oauth/openid-client.ts').then(
      ({ OpenIdClient }) => new OpenIdClient(settings, monotonic),
    ));
  };
  server.addHook('onClose', async () => (await loaded)?.close());

  /** Adds a route that answers before any body is read. */
  const action = (
    method: 'POST' | 'DELETE',
    url: string,
    work: (reply: FastifyReply) => Promise<Failure | void> | void,
  ) =>
    server.route({
      method,
      url,
      async onRequest(request, reply) {
        const failure = checkFromConsole(request) ?? (await work(reply));
        return failure ? refusals.answer(reply, failure) : reply.code(204).send();
      },
      handler: (_, reply) => reply.callNotFound(),
    });

  server.get('/admin/session', (request, reply): SignInOffer => {
    failures.clear(reply.raw);
    return {
      origin: publicUrl,
      issuer: (signInAt ?? login)?.issuer,
      failure: failures.read(request.raw)?.message,
    };
  });

  action('DELETE', '/admin/session', (reply) => sessions.end(reply));

  action('POST', '/admin/session', async (reply) => {
    const { authorization = '' } = reply.request.headers;
    const { replace } = reply.request.query as { replace?: unknown };
    const current = await sessions.current(reply);
    if (current instanceof Failure) return current;
    if (!current || replace === 'true') return sessions.begin(reply, { authorization });
    // Anyone can send a link, and whoever follows it would act in its sender's name without knowing.
    const user = await authenticate(authorization, services);
    if (user instanceof Failure) return user;
    if ('authorization' in current && current.authorization === authorization) return undefined;
    const { email, sub } = user.principal;
    return new Failure(
      'already_signed_in',
      `this link would end your session and sign you in as ${email ?? sub}.`,
    );
  });

  action('POST', '/admin/session/renewal', async (reply) => {
    const session = await sessions.current(reply);
    if (session instanceof Failure) return session;
    const refreshToken = session?.refreshToken;
    if (!session || !refreshToken) return ENDED;
    // Another tab may have renewed the session already.
    if (!((await sessions.userOf(session)) instanceof Failure)) return undefined;
    const renewed = await limits.renew(refreshToken, async () => {
      if ('claims' in session) return renewLogin(session.claims, refreshToken, services);
      const client = await provider();
      return client ? sessionTokens(client.refresh(refreshToken), refreshToken) : ENDED;
    });
    return renewed instanceof Failure ? renewed : sessions.begin(reply, renewed, session);
  });

  /** The console's URL. It shows the failure, if there is one. */
  function consoleUrl(reply: FastifyReply, to: string, failure: Failure | undefined): string {
    if (failure) {
      refusals.note(reply, failure);
      failures.write(reply.raw, { message: failure.message, endsAt: clock() + MINUTE });
    }
    return `${publicUrl}/admin#${to}`;
  }
  const backToConsole = (reply: FastifyReply, to: string, failure: Failure | undefined) =>
    reply.redirect(consoleUrl(reply, to, failure));

  const beginLogin = login?.addPurpose<string>('console', async (outcome, to, reply) => {
    if ('status' in outcome) return consoleUrl(reply, to, failed(outcome));
    const credentials = loginCredentials(outcome.claims, outcome.refreshToken, clock());
    return consoleUrl(reply, to, await sessions.begin(reply, credentials));
  });

  server.get<{ Querystring: { to?: unknown } }>('/admin/sign-in', async ({ query }, reply) => {
    const to = typeof query.to === 'string' && PAGE.test(query.to) ? query.to : '/';
    const url = await beginLogin?.(reply.raw, to);
    if (url) return typeof url === 'string' ? reply.redirect(url) : backToConsole(reply, to, failed(url));
    const started = await (await provider())?.start().catch(failed);
    if (!started || started instanceof Failure) return backToConsole(reply, to, started);
    attemptFor(started.checks.expectedState).write(reply.raw, {
      checks: started.checks,
      to,
      endsAt: clock() + ATTEMPT_LASTS,
    });
    return reply.redirect(started.url);
  });

  server.get('/admin/callback', async (request, reply) => {
    const { search, searchParams } = new URL(request.url, publicUrl);
    const cookie = attemptFor(searchParams.get('state') ?? '');
    const attempt = cookie.read(request.raw);
    // A callback that is not for this browser's attempt asks the issuer nothing, and leaves that attempt open.
    const client = attempt?.checks.expectedState === searchParams.get('state') && (await provider());
    if (!attempt || !client) return backToConsole(reply, '/', NOT_BEGUN);
    cookie.clear(reply.raw);
    const { checks } = attempt;
    const fetched = await limits.signIn(checks.expectedState, request.ip, () =>
      sessionTokens(client.finish(search, checks)),
    );
    return backToConsole(
      reply,
      attempt.to,
      fetched instanceof Failure ? fetched : await sessions.begin(reply, fetched),
    );
  });
}
