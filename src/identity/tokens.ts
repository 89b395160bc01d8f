import { LRUCache } from 'lru-cache';
import { bearerOf, tokenDigest } from '../core/bearer.ts';
import { BusyMap } from '../core/collections/busy-map.ts';
import { SECOND } from '../core/clock.ts';
import { principalKey } from '../core/principal.ts';
import type { Actor } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import { checkAudience } from './access-token.ts';
import type { Token } from './access-token.ts';
import { TokenFault } from './faults.ts';
import { Issuers } from './issuers.ts';
import type { IssuerOptions } from './options.ts';
import type { IdentityServices } from './services.ts';

export type { Token };

const MISSING_TOKEN = new Refusal('missing_token', 'send a bearer token in the Authorization header.');
/** A refusal is cached only briefly, since a token that is not valid yet will be. */
const REMEMBER_REFUSAL = 5 * SECOND;
const REMEMBER_OUTAGE = SECOND / 2;

const sizeCalculation = ({ size }: Token) => size;

/** Verifies bearer tokens for all configured issuers, and remembers the verdicts by the tokens' digests. */
export class Tokens {
  readonly #issuers: Issuers;
  readonly #verified = new LRUCache<string, Token>({ max: 20_000, maxSize: 32 * 2 ** 20, sizeCalculation });
  /** Tokens that are valid, but not for the audience at which they were presented. */
  readonly #misdirected = new LRUCache<string, Token>({ max: 2000, maxSize: 4 * 2 ** 20, sizeCalculation });
  /** Refused and misdirected tokens have caches of their own, so that a flood of them evicts no good token. */
  readonly #refused = new LRUCache<string, { refusal: Refusal; until: number }>({ max: 10_000 });
  readonly #pending = new BusyMap<string, Promise<Token | Refusal>>();
  readonly #services: IdentityServices;

  /** `earlier` is the instance that a reload replaces. Its signing keys serve until they are fetched again. */
  constructor(issuers: readonly IssuerOptions[], services: IdentityServices, earlier?: Tokens) {
    this.#services = services;
    this.#issuers = new Issuers(issuers, services, () => this.#refused.clear(), earlier && earlier.#issuers);
  }

  /** Ready once any issuer is, so that one that is down does not lock out the users of the others. */
  get ready(): boolean {
    return [...this.#issuers.byUrl.values()].some(({ keys, introspection }) => keys.loaded || introspection);
  }

  /** One string per person, at whichever of the issuers that know them they signed in. */
  personKey({ issuer, sub }: Pick<Actor, 'issuer' | 'sub'>): string {
    return principalKey({ issuer: this.#issuers.byUrl.get(issuer)?.options.samePeopleAs ?? issuer, sub });
  }

  /** Fetches every issuer's keys. It resolves whether or not that worked. */
  start(): Promise<void> {
    return this.#issuers.start();
  }

  /** Checks an `Authorization` header for a resource that goes by any of `audiences`. */
  async verify(authorization: string | undefined, audiences: readonly string[]): Promise<Token | Refusal> {
    const bearer = bearerOf(authorization);
    if (!bearer) return MISSING_TOKEN;
    const key = tokenDigest(bearer);
    const now = this.#services.clock();
    const known = this.#verified.get(key);
    if (known?.isCurrent(now)) return checkAudience(known, audiences)?.refusal ?? known;

    const refused = this.#refused.get(key);
    if (refused && this.#services.monotonic() < refused.until) return refused.refusal;
    const misdirected = this.#misdirected.get(key);
    if (misdirected?.isCurrent(now)) return this.#keep(key, misdirected, audiences);
    const token = await (this.#pending.get(key) ?? this.#verify(key, bearer, known !== undefined, audiences));
    return token instanceof Refusal ? token : this.#keep(key, token, audiences);
  }

  close(): void {
    this.#issuers.close();
  }

  #verify(key: string, bearer: string, known: boolean, audiences: readonly string[]) {
    const pending = this.#issuers
      .verify(bearer, { known, audiences })
      .then((verdict) => (verdict instanceof TokenFault ? this.#refuse(key, verdict.refusal) : verdict))
      .finally(() => this.#pending.delete(key));
    this.#pending.set(key, pending);
    return pending;
  }

  /** A token enters the main cache only when it is presented at one of its own audiences. */
  #keep(key: string, token: Token, audiences: readonly string[]): Token | Refusal {
    const foreign = checkAudience(token, audiences);
    (foreign ? this.#verified : this.#misdirected).delete(key);
    (foreign ? this.#misdirected : this.#verified).set(key, token);
    return foreign?.refusal ?? token;
  }

  #refuse(key: string, refusal: Refusal): Refusal {
    const isFinal = refusal.reason === 'invalid_token';
    // Through an outage a token stays known, so that `failuresPerSecond` cannot delay it afterwards.
    if (isFinal) this.#verified.delete(key);
    const until = this.#services.monotonic() + (isFinal ? REMEMBER_REFUSAL : REMEMBER_OUTAGE);
    this.#refused.set(key, { refusal, until });
    return refusal;
  }
}
