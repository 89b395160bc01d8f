import { KeyObject } from 'node:crypto';
import { createLocalJWKSet, errors } from 'jose';
import type { CryptoKey, JSONWebKeySet, JWK, JWSHeaderParameters } from 'jose';
import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import { discoverEndpoint } from '../../oauth/discovery.ts';
import type { IssuerConnection } from '../../oauth/issuer-connection.ts';
import { describeError } from '../../core/log.ts';
import type { Log } from '../../core/log.ts';
import type { IssuerOptions } from '../options.ts';
import { isStrong } from './signature.ts';

export interface KeyServices {
  readonly clock: Clock;
  readonly log: Log;
  readonly meter: { keyFetch(issuer: string, outcome: 'success' | 'failure'): void };
}

/** Why a token asks for a fetch: no key fits its header, or none that fits has signed it. */
export type Demand = 'unknown_key' | 'signature';

const REFRESH_AFTER = 5 * MINUTE;
const RETRY_AFTER = 2 * SECOND;
/** Forged tokens cause at most one fetch for each kind of demand in this time. */
const COOLDOWN = 10 * SECOND;

/** One issuer's signing keys. Those last fetched keep working for as long as the issuer is down. */
export class KeySet {
  /** As they were last fetched. */
  keys: readonly JWK[] = [];
  /** Why the last fetch failed, if it did. */
  problem: string | undefined;
  #find: ReturnType<typeof createLocalJWKSet> | undefined;
  /** What `#find` gave. Only published ids get here, so the key set bounds it. */
  #found = new Map<string, readonly KeyObject[]>();
  #epoch = 0;
  #jwksUri: string | undefined;
  #fetching: Promise<void> | undefined;
  readonly #quietUntil = new Map<Demand, number>();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;
  readonly #options: IssuerOptions;
  readonly #connection: IssuerConnection;
  readonly #services: KeyServices;
  readonly #onNewKey: () => void;

  constructor(
    options: IssuerOptions,
    connection: IssuerConnection,
    services: KeyServices,
    onNewKey: () => void,
  ) {
    this.#options = options;
    this.#connection = connection;
    this.#services = services;
    this.#onNewKey = onNewKey;
    this.#jwksUri = options.jwksUri;
  }

  get loaded(): boolean {
    return this.#find !== undefined;
  }

  /** Starts with the keys that `earlier` has, if they come from the same place. */
  inherit(earlier: KeySet): void {
    const { keys, loaded } = earlier;
    const options = earlier.#options;
    const { issuer, jwksUri, ca } = this.#options;
    if (loaded && options.issuer === issuer && options.jwksUri === jwksUri && options.ca === ca)
      this.#adopt({ keys: [...keys] });
  }

  /** Gives a test that holds until a key is withdrawn. What was verified before must then be verified again. */
  untilWithdrawal(): () => boolean {
    const epoch = this.#epoch;
    return () => this.#epoch === epoch;
  }

  /** Fetches the keys now and from then on. It never rejects. */
  refresh(): Promise<void> {
    return (this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined)));
  }

  /** The fetch that is under way, or a new one. `undefined` if such a fetch was just made in vain. */
  refreshOnDemand(demand: Demand): Promise<void> | undefined {
    if (this.#fetching) return this.#fetching;
    const now = this.#services.clock();
    if (now < (this.#quietUntil.get(demand) ?? 0)) return undefined;
    this.#quietUntil.set(demand, now + (this.loaded ? COOLDOWN : RETRY_AFTER));
    return this.refresh();
  }

  /** What `candidates` would give, if that takes no waiting. */
  candidatesAtHand(header: JWSHeaderParameters): readonly KeyObject[] | undefined {
    // jose would throw, and building its error costs more than checking a signature.
    if (header.kid !== undefined && !this.keys.some(({ kid }) => kid === header.kid)) return [];
    return this.#found.get(nameOf(header));
  }

  /** The keys that jose finds fit for a header. Without a `kid` there may be several. */
  async candidates(header: JWSHeaderParameters): Promise<readonly KeyObject[]> {
    const atHand = this.candidatesAtHand(header);
    if (atHand) return atHand;
    // A fetch may replace the keys meanwhile, and what is found here must go with the old ones.
    const memory = this.#found;
    const found: CryptoKey[] = [];
    try {
      if (this.#find) found.push(await this.#find(header));
    } catch (error) {
      if (error instanceof errors.JWKSMultipleMatchingKeys) for await (const key of error) found.push(key);
    }
    const strong = found.map((key) => KeyObject.from(key)).filter(isStrong);
    memory.set(nameOf(header), strong);
    return strong;
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  async #fetch(): Promise<void> {
    const { issuer, introspection } = this.#options;
    const { log, meter } = this.#services;
    let next = REFRESH_AFTER;
    try {
      this.#jwksUri ??= await discoverEndpoint(this.#connection, issuer, 'jwks_uri');
      this.#adopt((await this.#connection.json(this.#jwksUri)) as unknown as JSONWebKeySet);
      this.problem = undefined;
      meter.keyFetch(issuer, 'success');
    } catch (error) {
      this.#jwksUri = this.#options.jwksUri;
      this.problem = describeError(error);
      next = this.loaded ? COOLDOWN : RETRY_AFTER;
      meter.keyFetch(issuer, 'failure');
      log.warn({ issuer, error: this.problem }, "could not fetch the issuer's keys");
    }
    clearTimeout(this.#timer);
    // An issuer of opaque tokens may have no keys at all. It is asked again when a JWT names it.
    if (this.#closed || (introspection && !this.loaded)) return;
    this.#timer = setTimeout(() => void this.refresh(), next).unref();
  }

  #adopt(jwks: JSONWebKeySet): void {
    const find = createLocalJWKSet(jwks);
    const withdrawn = hasMore(this.keys, jwks.keys);
    const added = hasMore(jwks.keys, this.keys);
    if (withdrawn) this.#epoch++;
    if (withdrawn || added || !this.#find) {
      this.#find = find;
      this.#found = new Map();
    }
    this.keys = jwks.keys;
    if (!added) return;
    this.#quietUntil.clear();
    this.#onNewKey();
  }
}

const nameOf = ({ alg = '', kid }: JWSHeaderParameters) => (kid === undefined ? alg : `${alg} ${kid}`);

function hasMore(these: readonly JWK[], those: readonly JWK[]): boolean {
  const known = new Set(those.map((key) => JSON.stringify(key)));
  return these.some((key) => !known.has(JSON.stringify(key)));
}
