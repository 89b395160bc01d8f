import { createLocalJWKSet, errors } from 'jose';
import type { CryptoKey, JSONWebKeySet, JWK, JWSHeaderParameters } from 'jose';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { discoverEndpoint } from '../../oauth/discovery.ts';
import type { IssuerConnection } from '../../oauth/issuer-connection.ts';
import { describeError } from '../../core/log.ts';
import type { IssuerOptions } from '../options.ts';
import type { IdentityServices } from '../services.ts';

/** Why a token asks for a fetch: no key fits its header, or none that fits has signed it. */
type FetchCause = 'unknown_key' | 'signature';

const REFRESH_AFTER = 5 * MINUTE;
const RETRY_AFTER = 2 * SECOND;
/** Forged tokens cause at most one fetch for each cause in this time. */
const COOLDOWN = 10 * SECOND;

/** One issuer's signing keys. The last ones fetched keep working for as long as the issuer is down. */
export class KeySet {
  keys: readonly JWK[] = [];
  /** Why the last fetch failed, if it did. */
  problem: string | undefined;
  #find: ReturnType<typeof createLocalJWKSet> | undefined;
  #epoch = 0;
  #jwksUri: string | undefined;
  #fetching: Promise<void> | undefined;
  readonly #quietUntil = new Map<FetchCause, number>();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;
  readonly #options: IssuerOptions;
  readonly #connection: IssuerConnection;
  readonly #services: IdentityServices;
  readonly #onNewKey: () => void;

  constructor(
    options: IssuerOptions,
    connection: IssuerConnection,
    services: IdentityServices,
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

  /** Gives a predicate that holds until any key is withdrawn, when every token must be verified again. */
  untilWithdrawal(): () => boolean {
    const epoch = this.#epoch;
    return () => this.#epoch === epoch;
  }

  /** Fetches the keys now and from then on. It never rejects. */
  refresh(): Promise<void> {
    return (this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined)));
  }

  /** The fetch that is under way, or a new one. `undefined` during the cool-down for this cause. */
  refreshOnDemand(cause: FetchCause): Promise<void> | undefined {
    if (this.#fetching) return this.#fetching;
    const now = this.#services.monotonic();
    if (now < (this.#quietUntil.get(cause) ?? 0)) return undefined;
    this.#quietUntil.set(cause, now + (this.loaded ? COOLDOWN : RETRY_AFTER));
    return this.refresh();
  }

  /** The keys that fit a header. Without a `kid` there may be several. */
  async candidates({ alg, kid }: JWSHeaderParameters): Promise<CryptoKey[]> {
    // A kid is only a hint (RFC 7515 section 4.1.4), and says nothing of a set whose keys have none.
    const header = { alg, kid: this.keys.some((key) => key.kid !== undefined) ? kid : undefined };
    try {
      return this.#find ? [await this.#find(header)].filter(isStrong) : [];
    } catch (error) {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys)) return [];
      return (await Array.fromAsync(error)).filter(isStrong);
    }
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
    this.#find = createLocalJWKSet(jwks);
    const [before, after] = [membersOf(this.keys), membersOf(jwks.keys)];
    this.keys = jwks.keys;
    if (!before.isSubsetOf(after)) this.#epoch++;
    if (after.isSubsetOf(before)) return;
    this.#quietUntil.clear();
    this.#onNewKey();
  }
}

const membersOf = (keys: readonly JWK[]) => new Set(keys.map((key) => JSON.stringify(key)));

/** RFC 7518 section 3.3. jose refuses a short RSA key too, but only as it verifies a token. */
const isStrong = ({ algorithm }: CryptoKey) =>
  !('modulusLength' in algorithm) || Number(algorithm.modulusLength) >= 2048;
