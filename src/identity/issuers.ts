import { IssuerConnection } from '../oauth/issuer-connection.ts';
import { accessTokenOf, checkAudience } from './access-token.ts';
import type { VerifiedClaims, Token } from './access-token.ts';
import { TokenFault } from './faults.ts';
import type { CheckListener } from './faults.ts';
import { Introspection } from './introspection/introspection.ts';
import { readJwt, resemblesJwt, verifyJwt } from './jwt/jwt.ts';
import type { Eventually } from './jwt/jwt.ts';
import { KeySet } from './jwt/key-set.ts';
import type { KeyServices } from './jwt/key-set.ts';
import type { IssuerOptions } from './options.ts';

export interface Issuer {
  readonly options: IssuerOptions;
  readonly connection: IssuerConnection;
  readonly keys: KeySet;
  readonly introspection: Introspection | undefined;
}

interface Examination {
  /** The token was good when it was last examined, so no flood of others keeps it waiting. */
  readonly known?: boolean;
  /** A token that is meant for none of these counts as a bad one. */
  readonly audiences?: readonly string[];
  readonly witness?: CheckListener;
}

const OPAQUE = /^[!-~]{1,4096}$/;

/** Finds the one issuer that a token can belong to, and checks it there. The gate and `doctor` share this. */
export class Issuers {
  readonly byUrl: ReadonlyMap<string, Issuer>;
  /** Those that take opaque tokens, the longest prefix first. */
  readonly #introspecting: readonly (readonly [Introspection, IssuerOptions])[];
  #closed = false;
  readonly #services: KeyServices;

  constructor(
    settings: readonly IssuerOptions[],
    services: KeyServices,
    onNewKey = () => {},
    earlier?: Issuers,
  ) {
    this.#services = services;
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
  examine(token: string, examination: Examination = {}): Eventually<Token | TokenFault> {
    return resemblesJwt(token) ? this.#jwt(token, examination) : this.#opaque(token, examination);
  }

  close(): void {
    this.#closed = true;
    for (const { keys } of this.byUrl.values()) keys.close();
  }

  #jwt(token: string, { witness }: Examination): Eventually<Token | TokenFault> {
    const jwt = readJwt(token);
    if (jwt instanceof TokenFault) return jwt;
    witness?.('format', 'a JWT');
    const { iss } = jwt.claims;
    const issuer = typeof iss === 'string' && this.byUrl.get(iss);
    if (!issuer) return new TokenFault('unknown_issuer', iss, [...this.byUrl.keys()]);
    witness?.('issuer', iss);
    const statement = verifyJwt(jwt, issuer.keys, witness);
    return statement instanceof Promise
      ? statement.then((awaited) => this.#accept(awaited, issuer.options, witness))
      : this.#accept(statement, issuer.options, witness);
  }

  async #opaque(token: string, { known, audiences = [], witness }: Examination): Promise<Token | TokenFault> {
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
    witness?.('format', 'opaque');
    witness?.('issuer', options.issuer);
    const busy = !known && introspection.reserve();
    if (busy) return busy;
    const verdict = this.#accept(await introspection.ask(token, witness), options, witness);
    if (!known && !(verdict instanceof TokenFault) && !checkAudience(verdict, audiences))
      introspection.release();
    return verdict;
  }

  #accept(
    statement: VerifiedClaims | TokenFault,
    options: IssuerOptions,
    witness?: CheckListener,
  ): Token | TokenFault {
    if (statement instanceof TokenFault) return statement;
    const { claims, type, size, stands } = statement;
    // A reload replaces the issuers, and what the old ones said goes with them.
    const whileOpen = (now: number) => !this.#closed && stands(now);
    return accessTokenOf({ claims, type, size, stands: whileOpen }, options, this.#services.clock(), witness);
  }
}
