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
import type { Eventually } from './jwt/jwt.ts';
import type { KeyServices } from './jwt/key-set.ts';
import type { IssuerOptions } from './options.ts';

export type { Token };

const MISSING_TOKEN = new Refusal('missing_token', 'send a bearer token in the Authorization header.');
/** Short, since a token that is early now will be good later. */
const REMEMBER_REFUSAL = 5 * SECOND;
const REMEMBER_OUTAGE = SECOND / 2;

const sizeCalculation = ({ size }: Token) => size;

/** Verifies bearer tokens for all configured issuers, and remembers the verdicts by the tokens' digests. */
export class Tokens {
  readonly #issuers: Issuers;
  readonly #verified = new LRUCache<string, Token>({ max: 20_000, maxSize: 32 * 2 ** 20, sizeCalculation });
  /** Valid, but not for the audience that they were brought to. */
  readonly #strays = new LRUCache<string, Token>({ max: 2000, maxSize: 4 * 2 ** 20, sizeCalculation });
  /** Like the strays, these are apart from the good ones, so that a flood cannot push those out. */
  readonly #refused = new LRUCache<string, { refusal: Refusal; until: number }>({ max: 10_000 });
  readonly #examining = new BusyMap<string, Promise<Token | Refusal>>();
  readonly #services: KeyServices;

  /** `earlier` is what a reload replaces. Its keys serve until they can be fetched again. */
  constructor(issuers: readonly IssuerOptions[], services: KeyServices, earlier?: Tokens) {
    this.#services = services;
    this.#issuers = new Issuers(issuers, services, () => this.#refused.clear(), earlier && earlier.#issuers);
  }

  /** One issuer that is down must not take the service from the users of the others. */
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
    if (refused && now < refused.until) return refused.refusal;
    const stray = this.#strays.get(key);
    if (stray?.isCurrent(now)) return this.#keep(key, stray, audiences);
    const examining = this.#examining.get(key) ?? this.#examine(key, bearer, known !== undefined, audiences);
    const token = examining instanceof Promise ? await examining : examining;
    return token instanceof Refusal ? token : this.#keep(key, token, audiences);
  }

  close(): void {
    this.#issuers.close();
  }

  #examine(
    key: string,
    bearer: string,
    known: boolean,
    audiences: readonly string[],
  ): Eventually<Token | Refusal> {
    const verdict = this.#issuers.examine(bearer, { known, audiences });
    if (!(verdict instanceof Promise)) return this.#settle(key, verdict);
    const examining = verdict
      .then((awaited) => this.#settle(key, awaited))
      .finally(() => this.#examining.delete(key));
    this.#examining.set(key, examining);
    return examining;
  }

  #settle(key: string, verdict: Token | TokenFault): Token | Refusal {
    return verdict instanceof TokenFault ? this.#refuse(key, verdict.refusal) : verdict;
  }

  /** A token earns its place among the good ones by being brought to an audience of its own. */
  #keep(key: string, token: Token, audiences: readonly string[]): Token | Refusal {
    const foreign = checkAudience(token, audiences);
    (foreign ? this.#verified : this.#strays).delete(key);
    (foreign ? this.#strays : this.#verified).set(key, token);
    return foreign?.refusal ?? token;
  }

  #refuse(key: string, refusal: Refusal): Refusal {
    const isFinal = refusal.reason === 'invalid_token';
    // Through an outage a token stays known, so that it is first in line when the issuer is back.
    if (isFinal) this.#verified.delete(key);
    const until = this.#services.clock() + (isFinal ? REMEMBER_REFUSAL : REMEMBER_OUTAGE);
    this.#refused.set(key, { refusal, until });
    return refusal;
  }
}
