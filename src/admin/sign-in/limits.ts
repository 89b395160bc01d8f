import { hash } from 'node:crypto';
import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import { Allowance } from '../allowance.ts';
import { Failure } from '../failure.ts';
import type { SessionTokens } from './sessions.ts';

type TokenRequest = () => Promise<SessionTokens | Failure>;

export const ATTEMPT_LASTS = 15 * MINUTE;
/** The window is short, since behind a proxy everyone has one address. */
const FAILURE_WINDOW = 5 * SECOND;
const FAILURES_PER_ADDRESS = 20;
const FAILURES_IN_ALL = 100;
const RENEWALS_PER_MINUTE = 10;
const EVERYONE = '';

const REPLAYED = new Failure('sign_in_failed', 'this sign-in has been used already, so begin another.');
const BUSY = new Failure('rate_limited', 'too many sign-ins have just failed; try again in a few seconds.');
const RENEWED_TOO_OFTEN = new Failure('rate_limited', 'this session has been renewed too often.');

/** Bounds the requests to the issuer's token endpoint, which carry the console's secret and use its quota. */
export class TokenRequestLimits {
  readonly #attempts: Allowance;
  readonly #byAddress: Allowance;
  readonly #inAll: Allowance;
  readonly #renewals: Allowance;

  constructor(clock: Clock) {
    this.#attempts = new Allowance(1, ATTEMPT_LASTS, clock);
    this.#byAddress = new Allowance(FAILURES_PER_ADDRESS, FAILURE_WINDOW, clock);
    this.#inAll = new Allowance(FAILURES_IN_ALL, FAILURE_WINDOW, clock);
    this.#renewals = new Allowance(RENEWALS_PER_MINUTE, MINUTE, clock);
  }

  /** Anyone can begin a sign-in. One counts as failed until it has succeeded, so a burst is bounded too. */
  async signIn(state: string, address: string, exchange: TokenRequest): Promise<SessionTokens | Failure> {
    if (!this.#attempts.take(state)) return REPLAYED;
    if (!this.#byAddress.take(address) || !this.#inAll.take(EVERYONE)) return BUSY;
    const outcome = await exchange();
    if (outcome instanceof Failure) return outcome;
    this.#byAddress.adjust(address, -1);
    this.#inAll.adjust(EVERYONE, -1);
    return outcome;
  }

  /** Only someone who has signed in has a refresh token, so anonymous callers cannot use this allowance up. */
  async renew(refreshToken: string, exchange: TokenRequest): Promise<SessionTokens | Failure> {
    return this.#renewals.take(hash('sha256', refreshToken)) ? exchange() : RENEWED_TOO_OFTEN;
  }
}
