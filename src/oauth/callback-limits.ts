import { Allowance } from '../core/allowance.ts';
import { Slots } from '../core/async/slots.ts';
import { MINUTE } from '../core/clock.ts';
import type { Monotonic } from '../core/clock.ts';

export const ATTEMPT_LASTS = 15 * MINUTE;
const SLOTS = 16;
/** A failed request keeps its slot this long, so the issuer sees at most 64 of them a second. */
const FAILURE_PAUSE_MS = 250;

export const CALLBACK_REFUSALS = {
  notBegun: 'this sign-in took too long, or began in another browser.',
  replayed: 'this sign-in has been used already, so begin another.',
  busy: 'too many sign-ins are waiting; try again in a few seconds.',
};

/** Anyone can begin a sign-in. Its callback asks the issuer with the gateway's secret, and uses the gateway's quota. */
export class CallbackLimits {
  readonly #attempts: Allowance;
  readonly #slots = new Slots(SLOTS);

  constructor(monotonic: Monotonic) {
    this.#attempts = new Allowance(1, ATTEMPT_LASTS, monotonic);
  }

  /** `request` never rejects, and `hasFailed` tells its outcomes apart. */
  async run<Outcome extends object>(
    state: string,
    address: string,
    request: () => Promise<Outcome>,
    hasFailed: (outcome: Outcome) => boolean,
  ): Promise<Outcome | 'replayed' | 'busy'> {
    if (!this.#attempts.take(state)) return 'replayed';
    const release = await this.#slots.take(address);
    if (!release) return 'busy';
    const outcome = await request();
    release(hasFailed(outcome) ? FAILURE_PAUSE_MS : 0);
    return outcome;
  }
}
