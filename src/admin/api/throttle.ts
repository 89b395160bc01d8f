import { MINUTE } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { principalKey } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { Allowance } from '../../core/allowance.ts';
import { Failure } from '../failure.ts';

/** A console's busiest page asks 200 times a minute, and for five things at once. */
const PER_MINUTE = 1200;
const IN_FLIGHT = 32;
/** Held arguments make an answer costly, so this many characters of an answer count as one more request. */
const CHARACTERS_PER_REQUEST = 2 ** 20;

const TOO_OFTEN = new Failure('rate_limited', `you may make ${PER_MINUTE} requests a minute.`);
const TOO_MANY = new Failure('rate_limited', `you may have ${IN_FLIGHT} requests under way.`);

/** Limits each admin caller, since the API shares a thread with the gate and takes any admin token. */
export class Throttle {
  readonly #rate: Allowance;
  readonly #inFlight = new Map<string, number>();

  constructor(monotonic: Monotonic) {
    this.#rate = new Allowance(PER_MINUTE, MINUTE, monotonic);
  }

  /** Gives the work's answer, or a `Failure` without doing the work. */
  async run(by: Actor, work: () => unknown): Promise<unknown> {
    const key = principalKey(by);
    if (this.#inFlight.get(key) === IN_FLIGHT) return TOO_MANY;
    if (!this.#rate.take(key)) return TOO_OFTEN;
    this.#count(key, 1);
    try {
      const answer = await work();
      if (typeof answer === 'string')
        this.#rate.adjust(key, Math.floor(answer.length / CHARACTERS_PER_REQUEST));
      return answer;
    } finally {
      this.#count(key, -1);
    }
  }

  #count(key: string, by: number): void {
    const count = (this.#inFlight.get(key) ?? 0) + by;
    if (count > 0) this.#inFlight.set(key, count);
    else this.#inFlight.delete(key);
  }
}
