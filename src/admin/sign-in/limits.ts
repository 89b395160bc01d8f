import { hash } from 'node:crypto';
import { MINUTE } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { Allowance } from '../allowance.ts';
import { Failure } from '../failure.ts';
import type { SessionTokens } from './sessions.ts';

type TokenRequest = () => Promise<SessionTokens | Failure>;

export const ATTEMPT_LASTS = 15 * MINUTE;
const SLOTS = 16;
/** A failed request keeps its slot this long, so the issuer sees at most 64 of them a second. */
const FAILURE_PAUSE_MS = 250;
/** Of addresses that wait for a slot, and of the sign-ins that wait from each. */
const MAX_WAITING = 256;
const RENEWALS_PER_MINUTE = 10;

const REPLAYED = new Failure('sign_in_failed', 'this sign-in has been used already, so begin another.');
const BUSY = new Failure('rate_limited', 'too many sign-ins are waiting; try again in a few seconds.');
const RENEWED_TOO_OFTEN = new Failure('rate_limited', 'this session has been renewed too often.');

/** Bounds the requests to the issuer's token endpoint, which carry the console's secret and use its quota. */
export class TokenRequestLimits {
  readonly #attempts: Allowance;
  readonly #renewals: Allowance;
  /** By address. Addresses take turns, in the order of this map. */
  readonly #waiting = new Map<string, (() => void)[]>();
  #free = SLOTS;

  constructor(monotonic: Monotonic) {
    this.#attempts = new Allowance(1, ATTEMPT_LASTS, monotonic);
    this.#renewals = new Allowance(RENEWALS_PER_MINUTE, MINUTE, monotonic);
  }

  /** Anyone can begin a sign-in, and behind a proxy all have one address. So failures delay others, but refuse nobody. */
  async signIn(state: string, address: string, request: TokenRequest): Promise<SessionTokens | Failure> {
    if (!this.#attempts.take(state)) return REPLAYED;
    if (this.#free > 0) this.#free--;
    else if ((this.#waiting.get(address)?.length ?? this.#waiting.size) >= MAX_WAITING) return BUSY;
    else await new Promise<void>((resolve) => this.#waiting.getOrInsert(address, []).push(resolve));
    const outcome = await request();
    setTimeout(() => this.#release(), outcome instanceof Failure ? FAILURE_PAUSE_MS : 0).unref();
    return outcome;
  }

  /** Only someone who has signed in has a refresh token, so anonymous callers cannot use this allowance up. */
  async renew(refreshToken: string, request: TokenRequest): Promise<SessionTokens | Failure> {
    return this.#renewals.take(hash('sha256', refreshToken)) ? request() : RENEWED_TOO_OFTEN;
  }

  #release(): void {
    const [next] = this.#waiting;
    if (!next) {
      this.#free++;
      return;
    }
    const [address, queue] = next;
    queue.shift()?.();
    this.#waiting.delete(address);
    if (queue.length > 0) this.#waiting.set(address, queue);
  }
}
