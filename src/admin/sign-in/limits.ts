import { hash } from 'node:crypto';
import { Allowance } from '../../core/allowance.ts';
import { MINUTE } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { CALLBACK_REFUSALS, CallbackLimits } from '../../oauth/callback-limits.ts';
import { Failure } from '../failure.ts';
import type { SessionTokens } from './sessions.ts';

type TokenRequest = () => Promise<SessionTokens | Failure>;

const RENEWALS_PER_MINUTE = 10;

const REFUSED = {
  replayed: new Failure('sign_in_failed', CALLBACK_REFUSALS.replayed),
  busy: new Failure('rate_limited', CALLBACK_REFUSALS.busy),
};
const RENEWED_TOO_OFTEN = new Failure('rate_limited', 'this session has been renewed too often.');

/** Bounds the console's requests to the issuer's token endpoint. */
export class TokenRequestLimits {
  readonly #callbacks: CallbackLimits;
  readonly #renewals: Allowance;

  constructor(monotonic: Monotonic) {
    this.#callbacks = new CallbackLimits(monotonic);
    this.#renewals = new Allowance(RENEWALS_PER_MINUTE, MINUTE, monotonic);
  }

  async signIn(state: string, address: string, request: TokenRequest): Promise<SessionTokens | Failure> {
    const outcome = await this.#callbacks.run(state, address, request, (each) => each instanceof Failure);
    return typeof outcome === 'string' ? REFUSED[outcome] : outcome;
  }

  /** Only someone who has signed in has a refresh token, so anonymous callers cannot use this allowance up. */
  async renew(refreshToken: string, request: TokenRequest): Promise<SessionTokens | Failure> {
    return this.#renewals.take(hash('sha256', refreshToken)) ? request() : RENEWED_TOO_OFTEN;
  }
}
