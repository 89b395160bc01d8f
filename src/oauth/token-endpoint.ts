import { MINUTE, SECOND } from '../core/clock.ts';
import type { Json } from '../core/json.ts';
import { lazyEndpoint } from './discovery.ts';
import { asClient, IssuerConnection } from './issuer-connection.ts';

export interface TokenEndpointOptions {
  readonly clientId: string;
  readonly clientSecret: string;
  readonly clientAuth: 'basic' | 'post';
  /** Without a `tokenUrl`, the endpoint is discovered at `issuer`. */
  readonly tokenUrl?: string | undefined;
  readonly issuer?: string | undefined;
  readonly ca?: string | undefined;
}

const TIMEOUT = 10 * SECOND;
/** RFC 6749 section 5.1 lets an issuer leave `expires_in` out. */
const ASSUMED_LIFETIME = 5 * MINUTE;

/** The gateway as a confidential client of one authorization server's token endpoint. */
export class TokenEndpoint {
  readonly #connection: IssuerConnection;
  readonly #options: TokenEndpointOptions;
  readonly #locate: () => Promise<string>;

  constructor(options: TokenEndpointOptions) {
    this.#options = options;
    this.#connection = new IssuerConnection(options.ca, TIMEOUT);
    this.#locate = lazyEndpoint(this.#connection, options.issuer ?? '', 'token_endpoint', options.tokenUrl);
  }

  /** Gives a bearer token and its lifetime in milliseconds. If the server refuses, it rejects with an `AnswerError`. */
  async request(form: Record<string, string>): Promise<{ token: string; lifetime: number }> {
    const post = asClient(this.#options, this.#options.clientAuth, form);
    const answer = await this.#connection.json(await this.#locate(), post);
    const { access_token: token, token_type: type } = answer;
    const isBearer = typeof type === 'string' && type.toLowerCase() === 'bearer';
    if (!isBearer || typeof token !== 'string' || !/^[!-~]+$/.test(token))
      throw new Error('its answer is not a bearer token');
    if (token === form.subject_token) throw new Error("it handed the caller's own token back");
    return { token, lifetime: lifetimeOf(answer.expires_in) };
  }

  close(): Promise<void> {
    return this.#connection.close();
  }
}

/** Some issuers send `expires_in` as a string. */
function lifetimeOf(expiresIn: Json | undefined): number {
  if (expiresIn === undefined || expiresIn === null) return ASSUMED_LIFETIME;
  const seconds = typeof expiresIn === 'string' ? Number.parseFloat(expiresIn) : expiresIn;
  if (typeof seconds === 'number' && Number.isFinite(seconds) && seconds >= 0) return seconds * SECOND;
  throw new Error('its expires_in is not a number of seconds');
}
