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
import { ApiKeys } from './keys/keys.ts';
import type { IssuerOptions } from './options.ts';
import type { IdentityServices } from './services.ts';

export type { Token };

const MISSING_TOKEN = new Refusal('missing_token', 'send a bearer token in the Authorization header.');
/** A refusal is cached only briefly, since a token that is not valid yet will be. */
const REMEMBER_REFUSAL = 5 * SECOND;
const REMEMBER_OUTAGE = SECOND / 2;

const sizeCalculation = ({ size }: Token) => size;

/** Verifies bearer tokens of the configured issuers and keys, and remembers the verdicts by the tokens' digests. */
export class Tokens {
  readonly keys = new ApiKeys();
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

  /** Ready once any caller can be verified, so that one issuer that is down does not lock out the others. */
  get ready(): boolean {
    const issuers = [...this.#issuers.byUrl.values()];
    return (
      !this.keys.isEmpty ||
      issuers.length === 0 ||
      issuers.some(({ keys, introspection }) => keys.loaded || introspection)
    );
  }

  /** One string per person, at whichever of the issuers that know them they signed in. A key stands for its owner. */
  personKey(actor: Pick<Actor, 'issuer' | 'sub'>): string {
    const { issuer, sub } = this.keys.ownerOf(actor) ?? actor;
    return principalKey({ issuer: this.#issuers.byUrl.get(issuer)?.options.samePeopleAs ?? issuer, sub });
  }

  /** Fetches every issuer's keys. It resolves whether or not that worked. */
  start(): Promise<void> {
    return this.#issuers.start();
  }

  /** Checks an `Authorization` header for a resource that goes by any of `audiences`. A key passes for any. */
  async verify(authorization: string | undefined, audiences: readonly string[]): Promise<Token | Refusal> {
    const bearer = bearerOf(authorization);
    if (!bearer) return MISSING_TOKEN;
    const digest = tokenDigest(bearer);
    const now = this.#services.clock();
    const known = this.#verified.get(digest);
    if (known?.isCurrent(now)) return checkAudience(known, audiences)?.refusal ?? known;
    const key = this.keys.verify(bearer, digest, now, this.#issuers.byUrl.size > 0);
    if (key) return key instanceof TokenFault ? key.refusal : key;

    const refused = this.#refused.get(digest);
    if (refused && this.#services.monotonic() < refused.until) return refused.refusal;
    const misdirected = this.#misdirected.get(digest);
    if (misdirected?.isCurrent(now)) return this.#keep(digest, misdirected, audiences);
    const token = await (this.#pending.get(digest) ??
      this.#verify(digest, bearer, known !== undefined, audiences));
    return token instanceof Refusal ? token : this.#keep(digest, token, audiences);
  }

  close(): void {
    this.#issuers.close();
    this.keys.set();
  }

  #verify(digest: string, bearer: string, known: boolean, audiences: readonly string[]) {
    const pending = this.#issuers
      .verify(bearer, { known, audiences })
      .then((verdict) => (verdict instanceof TokenFault ? this.#refuse(digest, verdict.refusal) : verdict))
      .finally(() => this.#pending.delete(digest));
    this.#pending.set(digest, pending);
    return pending;
  }

  /** A token enters the main cache only when it is presented at one of its own audiences. */
  #keep(digest: string, token: Token, audiences: readonly string[]): Token | Refusal {
    const foreign = checkAudience(token, audiences);
    (foreign ? this.#verified : this.#misdirected).delete(digest);
    (foreign ? this.#misdirected : this.#verified).set(digest, token);
    return foreign?.refusal ?? token;
  }

  #refuse(digest: string, refusal: Refusal): Refusal {
    const isFinal = refusal.reason === 'invalid_token';
    // Through an outage a token stays known, so that `failuresPerSecond` cannot delay it afterwards.
    if (isFinal) this.#verified.delete(digest);
    const until = this.#services.monotonic() + (isFinal ? REMEMBER_REFUSAL : REMEMBER_OUTAGE);
    this.#refused.set(digest, { refusal, until });
    return refusal;
  }
}
