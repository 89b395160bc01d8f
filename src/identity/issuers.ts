import { IssuerConnection } from '../oauth/issuer-connection.ts';
import { accessTokenOf, checkAudience } from './access-token.ts';
import type { VerifiedClaims, Token } from './access-token.ts';
import { TokenFault } from './faults.ts';
import type { CheckListener } from './faults.ts';
import { Introspection } from './introspection/introspection.ts';
import { readJwt, resemblesJwt, verifyJwt } from './jwt/jwt.ts';
import { KeySet } from './jwt/key-set.ts';
import type { IdentityServices } from './jwt/key-set.ts';
import type { IssuerOptions } from './options.ts';
import { tokenIdsFrom } from './token-id.ts';
import type { TokenIds } from './token-id.ts';

export interface Issuer {
  readonly options: IssuerOptions;
  readonly connection: IssuerConnection;
  readonly keys: KeySet;
  readonly introspection: Introspection | undefined;
}

interface VerifyOptions {
  /** The token was good when it was last verified, so `failuresPerSecond` does not apply to it. */
  readonly known?: boolean;
  /** A token that is meant for none of these counts against `failuresPerSecond`. */
  readonly audiences?: readonly string[];
  readonly onPass?: CheckListener;
}

const OPAQUE = /^[!-~]{1,4096}$/;

/** Finds the one issuer that a token can belong to, and checks it there. The gate and `doctor` share this. */
export class Issuers {
  readonly byUrl: ReadonlyMap<string, Issuer>;
  /** The issuers that take opaque tokens, the longest prefix first. */
  readonly #introspecting: readonly (readonly [Introspection, IssuerOptions])[];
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
      .flatMap(({ introspection, options }) => (introspection ? [[introspection, options] as const] : []))
      .sort(([a], [b]) => b.prefix.length - a.prefix.length);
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

  /** Every check but the audience's. A JWT, good or bad, is never sent anywhere. */
  verify(token: string, options: VerifyOptions = {}): Promise<Token | TokenFault> {
    return resemblesJwt(token) ? this.#jwt(token, options) : this.#opaque(token, options);
  }

  close(): void {
    this.#closed = true;
    for (const { keys } of this.byUrl.values()) keys.close();
  }

  async #jwt(token: string, { onPass }: VerifyOptions): Promise<Token | TokenFault> {
    const jwt = readJwt(token);
    if (jwt instanceof TokenFault) return jwt;
    onPass?.('format', 'a JWT');
    const { iss } = jwt.claims;
    const issuer = typeof iss === 'string' && this.byUrl.get(iss);
    if (!issuer) return new TokenFault('unknown_issuer', iss, [...this.byUrl.keys()]);
    onPass?.('issuer', iss);
    return this.#accept(token, false, await verifyJwt(jwt, issuer.keys, onPass), issuer.options, onPass);
  }

  async #opaque(
    token: string,
    { known, audiences = [], onPass }: VerifyOptions,
  ): Promise<Token | TokenFault> {
    const owner = this.#introspecting.find(([{ prefix }]) => token.startsWith(prefix));
    if (!owner || !OPAQUE.test(token)) {
      const others = this.#introspecting.map(([{ prefix }]) => `up to 4096 characters like ${prefix}*`);
      return new TokenFault(
        'opaque',
        `${token.length} opaque characters`,
        ['a JWT', ...others].join(', or '),
      );
    }
    const [introspection, options] = owner;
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
    const whileOpen = (now: number) => !this.#closed && isFresh(now);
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
