import { ISSUED_PREFIX } from '../core/bearer.ts';
import { IssuerConnection } from '../oauth/issuer-connection.ts';
import { accessTokenOf, checkAudience } from './access-token.ts';
import type { VerifiedClaims, Token } from './access-token.ts';
import { TokenFault } from './faults.ts';
import type { CheckListener } from './faults.ts';
import { Introspection } from './introspection/introspection.ts';
import { ALGORITHMS, issuerNamedIn, readJwt, verifyJwt } from './jwt/jwt.ts';
import type { Jwt } from './jwt/jwt.ts';
import { KeySet } from './jwt/key-set.ts';
import type { IssuerOptions } from './options.ts';
import type { IdentityServices } from './services.ts';
import { tokenIdsFrom } from './token-id.ts';
import type { TokenIds } from './token-id.ts';

export interface Issuer {
  readonly options: IssuerOptions;
  readonly connection: IssuerConnection;
  readonly keys: KeySet;
  readonly introspection: Introspection | undefined;
}

type IntrospectingIssuer = Issuer & { readonly introspection: Introspection };

interface TokenCheckOptions {
  /** The token was good when it was last verified, so `failuresPerSecond` does not apply to it. */
  readonly known?: boolean;
  /** A token that is meant for none of these counts against `failuresPerSecond`. */
  readonly audiences?: readonly string[];
  readonly onPass?: CheckListener;
}

const OPAQUE = /^[!-~]{1,16384}$/;

/** Finds the one issuer that a token can belong to, and checks it there. The gate and `doctor` share this. */
export class Issuers {
  readonly byUrl: ReadonlyMap<string, Issuer>;
  /** The issuers that take opaque tokens, the longest prefix first. */
  readonly #introspecting: readonly IntrospectingIssuer[];
  #closed = false;
  readonly #services: IdentityServices;
  readonly #tokenIds: TokenIds;

  constructor(
    settings: readonly IssuerOptions[],
    services: IdentityServices,
    onNewKey = () => {},
    earlier?: Issuers,
  ) {
    this.#services = services;
    this.#tokenIds = tokenIdsFrom(services.keyring);
    const all = settings.map((options) => {
      const connection = new IssuerConnection(options.ca);
      const keys = new KeySet(options, connection, services, onNewKey);
      const before = earlier?.byUrl.get(options.issuer);
      if (before) keys.inherit(before.keys);
      const introspection =
        options.introspection &&
        new Introspection(options.issuer, options.introspection, connection, services);
      return { options, connection, keys, introspection };
    });
    this.byUrl = new Map(all.map((issuer) => [issuer.options.issuer, issuer]));
    this.#introspecting = all
      .filter((issuer): issuer is IntrospectingIssuer => issuer.introspection !== undefined)
      .sort((a, b) => b.introspection.prefix.length - a.introspection.prefix.length);
  }

  /** Fetches every issuer's keys. It waits only for those that have none yet, and never rejects. */
  async start(): Promise<void> {
    await Promise.all(
      [...this.byUrl.values()].flatMap(({ keys }) => {
        const fetching = keys.refresh();
        return keys.loaded ? [] : fetching;
      }),
    );
  }

  /** Every check but the audience's. */
  async verify(token: string, options: TokenCheckOptions = {}): Promise<Token | TokenFault> {
    if (token.startsWith(ISSUED_PREFIX))
      return (
        this.#services.verifyIssued?.(token) ??
        new TokenFault('not_issued', "a gateway's token", "an issuer's")
      );
    const jwt = readJwt(token);
    const owner = this.#introspecting.find(({ introspection }) => token.startsWith(introspection.prefix));
    if (owner && isOpaqueAt(owner, token, jwt)) return this.#opaque(token, owner, options);
    if (!(jwt instanceof TokenFault)) return this.#jwt(jwt, options);
    if (token.includes('eyJ')) return jwt;
    const others = this.#introspecting.map(
      ({ introspection }) => `up to 16 KiB like ${introspection.prefix}*`,
    );
    return new TokenFault('opaque', `${token.length} opaque characters`, ['a JWT', ...others].join(', or '));
  }

  close(): void {
    this.#closed = true;
    for (const { keys } of this.byUrl.values()) keys.close();
  }

  async #jwt(jwt: Jwt, { onPass }: TokenCheckOptions): Promise<Token | TokenFault> {
    onPass?.('format', 'a JWT');
    const { iss } = jwt.claims;
    const issuer = typeof iss === 'string' && this.byUrl.get(iss);
    if (!issuer) return new TokenFault('unknown_issuer', iss, [...this.byUrl.keys()]);
    onPass?.('issuer', iss);
    return this.#accept(jwt.text, false, await verifyJwt(jwt, issuer.keys, onPass), issuer.options, onPass);
  }

  async #opaque(
    token: string,
    { introspection, options }: IntrospectingIssuer,
    { known, audiences = [], onPass }: TokenCheckOptions,
  ): Promise<Token | TokenFault> {
    onPass?.('format', 'opaque');
    onPass?.('issuer', options.issuer);
    const busy = !known && introspection.reserve();
    if (busy) return busy;
    const verdict = this.#accept(token, true, await introspection.introspect(token, onPass), options, onPass);
    if (!known && !(verdict instanceof TokenFault) && !checkAudience(verdict, audiences))
      introspection.release();
    return verdict;
  }

  #accept(
    token: string,
    isOpaque: boolean,
    verified: VerifiedClaims | TokenFault,
    options: IssuerOptions,
    onPass?: CheckListener,
  ): Token | TokenFault {
    if (verified instanceof TokenFault) return verified;
    const { claims, type, size, isFresh } = verified;
    // A reload replaces the issuers, and voids every verdict of the old ones.
    const whileOpen = () => !this.#closed && isFresh();
    const ids = this.#tokenIds(token, claims.jti, isOpaque);
    return accessTokenOf(
      { claims, type, size, isFresh: whileOpen },
      ids,
      options,
      this.#services.clock(),
      onPass,
    );
  }
}

/**
 * An opaque token can have any shape, that of a JWT included. But one that names another issuer must not be shown to
 * this one, and one that this issuer's keys can check is decided by them alone.
 */
function isOpaqueAt({ options }: Issuer, token: string, jwt: Jwt | TokenFault): boolean {
  if (!OPAQUE.test(token)) return false;
  const named = issuerNamedIn(token);
  const isSigned = !(jwt instanceof TokenFault) && ALGORITHMS.includes(jwt.header.alg ?? '');
  return named === undefined || (named === options.issuer && !isSigned);
}
