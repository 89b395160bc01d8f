import { LRUCache } from 'lru-cache';
import { bearerOf, ISSUED_PREFIX, tokenDigest } from '../../core/bearer.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { CachedToken } from './cached-token.ts';
import { noCredential } from './credentials.ts';
import type { CallerCredentials, CredentialContext, Credentials, HeaderList, Sender } from './credentials.ts';
import type { TokenExchangeOptions } from '../options.ts';
import { tokenSource } from './token-source.ts';
import type { TokenSource } from './token-source.ts';

const GRANT_TYPE = 'urn:ietf:params:oauth:grant-type:token-exchange';
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';
const MAX_TOKENS = 10_000;

const OTHER_ISSUER = noCredential("the caller's issuer is not the one in tokenExchange.issuer");
const ISSUED_HERE = noCredential("the caller's token is the gateway's own, which no issuer can trade");
const EXPIRED = new Refusal('invalid_token', 'the token is refused: it has expired.', {
  detail: 'it has expired',
});

interface ExchangedToken {
  readonly token: CachedToken;
  /** When the caller's own token expires. For an opaque one, each introspection may move that. */
  endsAt: number;
}

/**
 * RFC 8693. An exchange is kept under the digest of the token that was traded, so it serves only requests
 * that still bring that token, and a narrower token of the same person never gets a wider one's result.
 */
export class TokenExchange implements CallerCredentials {
  readonly header = 'authorization';
  readonly #endpoint: TokenSource;
  readonly #byToken = new LRUCache<string, ExchangedToken>({ max: MAX_TOKENS });
  /** The digest of each caller's longest-lived token. */
  readonly #byCaller = new LRUCache<string, string>({ max: MAX_TOKENS });
  readonly #options: TokenExchangeOptions;
  readonly #context: CredentialContext;

  constructor(options: TokenExchangeOptions, context: CredentialContext) {
    this.#options = options;
    this.#context = context;
    this.#endpoint = tokenSource({ ...options, issuer: options.issuer[0] }, context);
  }

  get(sender: Sender): Credentials {
    if (!this.#options.issuer.includes(sender.principal.issuer)) return OTHER_ISSUER;
    if (subjectTokenOf(sender).startsWith(ISSUED_PREFIX)) return ISSUED_HERE;
    if (this.#context.clock() >= sender.expiresAt) return EXPIRED;
    return this.#exchangeOf(sender).token.get(() =>
      this.#endpoint.request(GRANT_TYPE, {
        subject_token: subjectTokenOf(sender),
        subject_token_type: ACCESS_TOKEN,
        requested_token_type: ACCESS_TOKEN,
      }),
    );
  }

  /** Only a cached exchange can serve here, since the caller's own token is not kept. */
  onBehalfOf(owner: Actor): HeaderList | undefined {
    const exchange = this.#latestOf(owner);
    return this.#context.clock() < (exchange?.endsAt ?? 0) ? exchange?.token.peek() : undefined;
  }

  rejected(sender: Sender): void {
    this.#byToken.peek(digestOf(sender))?.token.drop();
  }

  close(): Promise<void> {
    return this.#endpoint.close();
  }

  #exchangeOf(sender: Sender): ExchangedToken {
    const { principal, expiresAt } = sender;
    const digest = digestOf(sender);
    let exchange = this.#byToken.get(digest);
    if (!exchange)
      this.#byToken.set(digest, (exchange = { token: new CachedToken(this.#context.monotonic), endsAt: 0 }));
    if (exchange.endsAt === expiresAt) return exchange;
    if (expiresAt >= (this.#latestOf(principal)?.endsAt ?? 0))
      this.#byCaller.set(callerKey(principal), digest);
    exchange.endsAt = expiresAt;
    return exchange;
  }

  #latestOf(caller: Actor): ExchangedToken | undefined {
    return this.#byToken.peek(this.#byCaller.get(callerKey(caller)) ?? '');
  }
}

const subjectTokenOf = ({ authorization }: Sender) => bearerOf(authorization) ?? '';
const digestOf = (sender: Sender) => tokenDigest(subjectTokenOf(sender));
const callerKey = ({ issuer, sub, client }: Actor) => JSON.stringify([issuer, sub, client]);
