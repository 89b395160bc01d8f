import { SECOND } from '../../core/clock.ts';
import { lazyEndpoint } from '../../oauth/discovery.ts';
import { AnswerError, asClient } from '../../oauth/issuer-connection.ts';
import type { IssuerConnection } from '../../oauth/issuer-connection.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { describeError } from '../../core/log.ts';
import type { VerifiedClaims } from '../access-token.ts';
import { TokenFault } from '../faults.ts';
import type { CheckListener } from '../faults.ts';
import type { IntrospectionOptions } from '../options.ts';
import type { IdentityServices } from '../services.ts';

/** This many seconds' worth of `failuresPerSecond` may be spent at once, as when a replica has just started. */
const BURST_SECONDS = 10;
/** Added to an assumed expiry, so that a request admitted just before the cache lapses is not cut off. */
const GRACE = 5 * SECOND;
const WARN_INTERVAL = 10 * SECOND;

/** Asks one issuer about its opaque tokens (RFC 7662). */
export class Introspection {
  readonly #locate: () => Promise<string>;
  #spent = 0;
  #spentAt = 0;
  #quietUntil = 0;
  readonly #issuer: string;
  readonly #options: IntrospectionOptions;
  readonly #connection: IssuerConnection;
  readonly #services: IdentityServices;

  constructor(
    issuer: string,
    options: IntrospectionOptions,
    connection: IssuerConnection,
    services: IdentityServices,
  ) {
    this.#issuer = issuer;
    this.#options = options;
    this.#connection = connection;
    this.#services = services;
    this.#locate = lazyEndpoint(connection, issuer, 'introspection_endpoint', options.endpoint);
  }

  /** How this issuer's tokens begin. */
  get prefix(): string {
    return this.#options.prefix?.replace('*', '') ?? '';
  }

  /** Counts a request about an unknown token against `failuresPerSecond`. */
  reserve(): TokenFault | undefined {
    const { failuresPerSecond: rate } = this.#options;
    const now = this.#services.monotonic();
    this.#spent = Math.max(0, this.#spent - ((now - this.#spentAt) / SECOND) * rate);
    this.#spentAt = now;
    if (this.#spent + 1 > rate * BURST_SECONDS) {
      this.#warn('too many bad tokens; unknown ones are being refused');
      return new TokenFault('introspection_busy', 'more', `at most ${rate} bad tokens a second`);
    }
    this.#spent++;
    return undefined;
  }

  /** Undoes `reserve`, for a token that turned out to be good and meant for this gateway. */
  release(): void {
    this.#spent--;
  }

  /** Asks the issuer about a token. It never rejects. */
  async introspect(token: string, onPass?: CheckListener): Promise<VerifiedClaims | TokenFault> {
    const { clock, monotonic } = this.#services;
    const until = monotonic() + this.#options.cache;
    let answer: JsonObject;
    try {
      answer = await (this.#options.style === 'tokeninfo' ? this.#tokeninfo(token) : this.#rfc7662(token));
    } catch (error) {
      this.#warn(describeError(error));
      return new TokenFault('introspection_failed', describeError(error), 'an answer with status 200');
    }
    if (answer.active !== true)
      return new TokenFault('inactive', { active: answer.active }, { active: true });
    if (answer.iss !== undefined && answer.iss !== this.#issuer)
      return new TokenFault('unknown_issuer', answer.iss, [this.#issuer]);
    onPass?.('introspection', { active: true });

    // Section 2.1 lets an issuer answer for a refresh token as well. Those that do give it neither of these.
    if (answer.token_type === undefined && answer.aud === undefined)
      return new TokenFault(
        'not_access_token',
        'no token_type and no aud, as for a refresh token',
        'one of them',
      );
    // Section 2.2 makes `exp` optional. The issuer is asked again soon in any case.
    const exp = secondsOf(answer.exp) ?? Math.ceil((clock() + this.#options.cache + GRACE) / SECOND);
    const claims = { ...answer, exp, nbf: secondsOf(answer.nbf) };
    return { claims, size: JSON.stringify(answer).length, isFresh: () => monotonic() < until };
  }

  async #rfc7662(token: string): Promise<JsonObject> {
    const style = this.#options.style === 'post' ? 'post' : 'basic';
    const post = asClient(this.#options, style, { token, token_type_hint: 'access_token' });
    const endpoint = await this.#locate();
    const answer = await this.#connection.json(endpoint, post);
    if (answer.active === undefined) throw new Error(`${endpoint} answered without "active"`);
    return answer;
  }

  /** With `tokeninfo` the token is its own credential, and the status says whether it is active. */
  async #tokeninfo(token: string): Promise<JsonObject> {
    try {
      const post = { form: {}, authorization: `Bearer ${token}` };
      return { active: true, ...(await this.#connection.json(await this.#locate(), post)) };
    } catch (error) {
      if (error instanceof AnswerError && [400, 401].includes(error.status)) return { active: false };
      throw error;
    }
  }

  #warn(error: string): void {
    const now = this.#services.monotonic();
    if (now < this.#quietUntil) return;
    this.#quietUntil = now + WARN_INTERVAL;
    this.#services.log.warn({ issuer: this.#issuer, error }, 'could not introspect a token');
  }
}

/** Some issuers send a time as digits in a string, or `null` for none. */
const secondsOf = (time: Json | undefined) =>
  typeof time === 'string' && /^\d+$/.test(time) ? Number(time) : (time ?? undefined);
