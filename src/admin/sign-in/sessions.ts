import { randomUUID } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { HOUR } from '../../core/clock.ts';
import { SealedCookie } from '../../oauth/cookies.ts';
import { Failure, failureOf, isRefused } from '../failure.ts';
import type { AdminServices } from '../services.ts';
import { authenticate } from '../authenticate.ts';
import type { AdminUser } from '../authenticate.ts';
import { authenticateLogin } from './through-login.ts';
import type { LoginCredentials } from './through-login.ts';

interface TokenCredentials {
  readonly authorization: string;
  readonly refreshToken?: string | undefined;
}

export type SessionTokens = TokenCredentials | LoginCredentials;
type ConsoleSession = SessionTokens & {
  /** A renewal keeps the id, so signing out ends every copy of the cookie. */
  readonly id: string;
  readonly endsAt: number;
};

const MAX_LIFETIME = 12 * HOUR;
const CROSS_SITE = new Failure(
  'origin_denied',
  "a request with the console's cookie needs its Origin and the header Gatehouse-Console.",
);
export const ENDED = new Failure('missing_token', 'the session has ended.');
const TOO_LARGE = new Failure('request_too_large', 'the token is too large to keep in cookies.');

/**
 * Another site can make a browser send cookies, but cannot add a header. A foreign Origin has been refused
 * by now, and browsers leave Origin out only of their own GET requests.
 */
export function checkFromConsole({ method, headers }: FastifyRequest): Failure | undefined {
  return headers['gatehouse-console'] && (method === 'GET' || headers.origin) ? undefined : CROSS_SITE;
}

/** A session is a token, or a login's claims, in a cookie. It is checked on each request, as if it had been sent in a header. */
export class Sessions {
  readonly #cookie: SealedCookie<ConsoleSession>;
  readonly #services: AdminServices;

  constructor(services: AdminServices) {
    this.#services = services;
    this.#cookie = new SealedCookie('console', 'session', 'strict', services);
  }

  async identify(request: FastifyRequest): Promise<AdminUser | Failure> {
    const { authorization } = request.headers;
    const session = authorization === undefined ? await this.#read(request) : undefined;
    if (session instanceof Failure) return session;
    if (!session) return authenticate(authorization, this.#services);
    return checkFromConsole(request) ?? this.userOf(session);
  }

  async userOf(credentials: SessionTokens): Promise<AdminUser | Failure> {
    return 'claims' in credentials
      ? authenticateLogin(credentials, this.#services)
      : authenticate(credentials.authorization, this.#services);
  }

  /** The browser's session, unless its token is refused and cannot be renewed. Then its cookie is cleared. */
  async current(reply: FastifyReply): Promise<ConsoleSession | Failure | undefined> {
    const session = await this.#read(reply.request);
    if (!session || session instanceof Failure || session.refreshToken) return session;
    const user = await this.userOf(session);
    if (!(user instanceof Failure) || user.status !== 401) return session;
    this.#cookie.clear(reply.raw);
    return undefined;
  }

  /** `renewed` is the session that this one continues. */
  async begin(
    reply: FastifyReply,
    credentials: SessionTokens,
    renewed?: ConsoleSession,
  ): Promise<Failure | undefined> {
    const user = await this.userOf(credentials);
    if (user instanceof Failure) return user;
    // A session does not end at its token's expiry, which for an opaque token may be only when the cache lapses.
    const { id = randomUUID(), endsAt = this.#services.clock() + MAX_LIFETIME } = renewed ?? {};
    // The person may have signed out in another tab while the issuer answered.
    const hasEnded = renewed && (await this.#services.operator.hasSignedOut(id));
    if (hasEnded) return isRefused(hasEnded) ? failureOf(hasEnded) : ENDED;
    return this.#cookie.write(reply.raw, { ...credentials, id, endsAt }) ? undefined : TOO_LARGE;
  }

  /** Ends the browser's session on every replica. While the store is down it stays, and the person is told so. */
  async end(reply: FastifyReply): Promise<Failure | undefined> {
    const session = this.#cookie.read(reply.request.raw);
    const refusal = session?.id && (await this.#services.operator.signOut(session.id, session.endsAt));
    if (refusal) return failureOf(refusal);
    this.#cookie.clear(reply.raw);
    return undefined;
  }

  async #read({ raw }: FastifyRequest): Promise<ConsoleSession | Failure | undefined> {
    const session = this.#cookie.read(raw);
    const hasEnded = !session?.id || (await this.#services.operator.hasSignedOut(session.id));
    return isRefused(hasEnded) ? failureOf(hasEnded) : hasEnded ? undefined : session;
  }
}
