import { SECOND } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Credentials, HeaderList } from './credentials.ts';

export interface FetchedToken {
  readonly headers: HeaderList;
  /** The token's lifetime in milliseconds. */
  readonly lifetime: number;
}

/** Asks for a token. It never rejects. */
export type Obtain = () => Promise<FetchedToken | Refusal>;

const RENEW_AFTER = 0.75;
/** A token is retired this long before it expires at most, so that it is still valid on arrival. */
const MAX_MARGIN = 10 * SECOND;
const MAX_BACKOFF = 30 * SECOND;
const BETWEEN_DROPS = 10 * SECOND;

/** One access token over time: renewed early, with one request in flight and a pause after each failure. */
export class CachedToken {
  #held: { headers: HeaderList; renewAt: number; usableUntil: number } | undefined;
  #failed: { refusal: Refusal; pause: number; retryAt: number } | undefined;
  #pending: Promise<HeaderList | Refusal> | undefined;
  #droppedAt = -Infinity;
  readonly #clock: Monotonic;

  /** A token's lifetime is a duration, so a step of the wall clock neither ends it nor extends it. */
  constructor(clock: Monotonic = () => performance.now()) {
    this.#clock = clock;
  }

  /** The token, if there is a usable one. Nothing is fetched. */
  peek(now = this.#clock()): HeaderList | undefined {
    return this.#held && now < this.#held.usableUntil ? this.#held.headers : undefined;
  }

  get(obtain: Obtain): Credentials {
    const now = this.#clock();
    const usable = this.peek(now);
    if (usable && this.#held && now < this.#held.renewAt) return usable;
    if (this.#failed && now < this.#failed.retryAt) return usable ?? this.#failed.refusal;
    this.#pending ??= this.#renew(obtain, now);
    return usable ?? this.#pending;
  }

  /**
   * The upstream refused a token. Requests that were under way with it are refused too, and an upstream may
   * refuse every token, so further refusals are ignored for a while.
   */
  drop(): void {
    const now = this.#clock();
    if (now - this.#droppedAt < BETWEEN_DROPS) return;
    this.#droppedAt = now;
    this.#held = undefined;
  }

  async #renew(obtain: Obtain, askedAt: number): Promise<HeaderList | Refusal> {
    const grant = await obtain();
    this.#pending = undefined;
    if (grant instanceof Refusal) {
      const pause = this.#failed ? Math.min(2 * this.#failed.pause, MAX_BACKOFF) : SECOND;
      this.#failed = { refusal: grant, pause, retryAt: this.#clock() + pause };
      return grant;
    }
    const { headers, lifetime } = grant;
    this.#failed = undefined;
    this.#held = {
      headers,
      renewAt: askedAt + lifetime * RENEW_AFTER,
      usableUntil: askedAt + lifetime - Math.min(lifetime / 10, MAX_MARGIN),
    };
    return headers;
  }
}
