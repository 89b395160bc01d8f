import { MINUTE, SECOND } from '../../core/clock.ts';
import { discoverEndpoint } from '../../oauth/discovery.ts';
import { AnswerError, asClient, IssuerConnection } from '../../oauth/issuer-connection.ts';
import type { Json } from '../../core/json.ts';
import { describeError } from '../../core/log.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Grant } from './cached-token.ts';
import { noCredential } from './credentials.ts';
import type { CredentialContext } from './credentials.ts';
import type { OAuthClientOptions } from '../options.ts';

const TIMEOUT = 10 * SECOND;
/** RFC 6749 section 5.1 lets an issuer leave `expires_in` out. */
const ASSUMED_LIFETIME = 5 * MINUTE;
/** The errors that speak of the caller's token (RFC 8693 section 2.2.2, and what issuers send instead). */
const ABOUT_SUBJECT = new Set(['invalid_request', 'invalid_grant', 'access_denied']);

/** The gateway as an OAuth client of one authorization server. */
export class TokenEndpoint {
  #discovered: Promise<string> | undefined;
  readonly #connection: IssuerConnection;
  readonly #options: OAuthClientOptions;
  readonly #context: CredentialContext;

  constructor(options: OAuthClientOptions, context: CredentialContext) {
    this.#options = options;
    this.#context = context;
    this.#connection = new IssuerConnection(options.ca, TIMEOUT);
  }

  /** Requests a token. A failure resolves as a refusal. */
  async request(grantType: string, parameters: Record<string, string> = {}): Promise<Grant | Refusal> {
    const { upstream, log, headersWith } = this.#context;
    try {
      const { token, lifetime } = await this.#ask(grantType, parameters);
      return { headers: headersWith('authorization', `Bearer ${token}`), lifetime };
    } catch (error) {
      const answer = error instanceof AnswerError && error.status !== 200 ? error : undefined;
      const why = answer ? `it answered ${answer.status} ${answer.oauthError}`.trim() : describeError(error);
      const detail = `the token endpoint gave no token: ${why}`;
      log.warn({ upstream, error: detail }, 'a token for the upstream could not be had');
      if (parameters.subject_token && answer && ABOUT_SUBJECT.has(answer.oauthError))
        return noCredential(detail);
      const message = 'the gateway could not get a token for the server, so try again later.';
      return new Refusal('upstream_token_unavailable', message, { detail });
    }
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  /** An ID token or a refresh token in the answer is of no use here, so neither is read. */
  async #ask(grantType: string, parameters: Record<string, string>) {
    const { scopes, audience, resource, clientAuth } = this.#options;
    const form = {
      grant_type: grantType,
      ...parameters,
      ...(scopes.length > 0 && { scope: scopes.join(' ') }),
      ...(audience && { audience }),
      ...(resource && { resource }),
    };
    const answer = await this.#connection.json(
      await this.#locate(),
      asClient(this.#options, clientAuth, form),
    );
    const { access_token: token, token_type: type } = answer;
    const isBearer = typeof type === 'string' && type.toLowerCase() === 'bearer';
    if (!isBearer || typeof token !== 'string' || !/^[!-~]+$/.test(token))
      throw new Error('its answer is not a bearer token');
    if (token === parameters.subject_token) throw new Error("it handed the caller's own token back");
    return { token, lifetime: lifetimeOf(answer.expires_in) };
  }

  #locate(): Promise<string> | string {
    const { tokenUrl, issuer = '' } = this.#options;
    if (tokenUrl) return tokenUrl;
    return (this.#discovered ??= discoverEndpoint(this.#connection, issuer, 'token_endpoint').catch(
      (error: unknown) => {
        this.#discovered = undefined;
        throw error;
      },
    ));
  }
}

/** Some issuers send `expires_in` as a string. */
function lifetimeOf(expiresIn: Json | undefined): number {
  if (expiresIn === undefined || expiresIn === null) return ASSUMED_LIFETIME;
  const seconds = typeof expiresIn === 'string' ? Number.parseFloat(expiresIn) : expiresIn;
  if (typeof seconds === 'number' && Number.isFinite(seconds) && seconds >= 0) return seconds * SECOND;
  throw new Error('its expires_in is not a number of seconds');
}
