import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { keyPer } from '../../core/collections/key-per.ts';
import { principalKey } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Limits } from '../options.ts';

/** What one principal is using on this replica. */
class Usage {
  requests = 0;
  streams = 0;
  bytes = 0;
  seenAt = 0;
  minuteEndsAt = -Infinity;
  requestsThisMinute = 0;
  denialsThisMinute = 0;
}

const keyOf = keyPer((actor: Actor) => principalKey(actor));

const tooMany = (what: string, retryAfterMs = SECOND) =>
  new Refusal('rate_limited', `you have too many ${what}, so wait and try again.`, { retryAfterMs });

export const OUT_OF_MEMORY = tooMany('large messages under way');

/** One request's part of its principal's limits. */
export class Lease {
  #kind: 'requests' | 'streams' | undefined = 'requests';
  readonly #bytes = { request: 0, answer: 0 };
  readonly #usage: Usage;
  readonly #limits: Limits;

  constructor(usage: Usage, limits: Limits) {
    this.#usage = usage;
    this.#limits = limits;
    usage.requests++;
    usage.requestsThisMinute++;
  }

  check(): Refusal | undefined {
    const [usage, limits] = [this.#usage, this.#limits];
    if (usage.requestsThisMinute > limits.requestsPerMinute)
      return tooMany('requests this minute', usage.minuteEndsAt - usage.seenAt);
    return usage.requests > limits.requestsInFlight ? tooMany('requests in flight') : undefined;
  }

  /** Counts the request as a stream from here on. */
  becomeStream(): Refusal | undefined {
    if (this.#usage.streams >= this.#limits.streams) return tooMany('open streams');
    if (this.#kind !== 'requests') return undefined;
    this.#kind = 'streams';
    this.#usage.requests--;
    this.#usage.streams++;
    return undefined;
  }

  /** Says how much is now held for one direction, and whether that fits. */
  holds(part: 'request' | 'answer', bytes: number): boolean {
    if (!this.#kind) return true;
    this.#usage.bytes += bytes - this.#bytes[part];
    this.#bytes[part] = bytes;
    return this.#usage.bytes <= this.#limits.memory;
  }

  /** Counts a denial, and says whether it still gets a record of its own. */
  mayRecordDenial(): boolean {
    return ++this.#usage.denialsThisMinute <= this.#limits.denialsPerMinute;
  }

  release(): void {
    if (!this.#kind) return;
    this.#usage.bytes -= this.#bytes.request + this.#bytes.answer;
    this.#usage[this.#kind]--;
    this.#kind = undefined;
  }
}

/** Limits each principal, so that one of them cannot starve the others. */
export class CallerLimits {
  readonly #usage = new Map<string, Usage>();
  readonly #clock: Monotonic;

  constructor(clock: Monotonic) {
    this.#clock = clock;
  }

  /** Requests under way, not counting streams that only listen. */
  get inFlight(): number {
    let count = 0;
    for (const { requests } of this.#usage.values()) count += requests;
    return count;
  }

  leaseFor(actor: Actor, limits: Limits): Lease {
    const usage = this.#usage.getOrInsertComputed(keyOf(actor), () => new Usage());
    const now = (usage.seenAt = this.#clock());
    if (now >= usage.minuteEndsAt) {
      usage.minuteEndsAt = now + MINUTE;
      usage.requestsThisMinute = usage.denialsThisMinute = 0;
    }
    return new Lease(usage, limits);
  }

  forgetIdle(): void {
    const now = this.#clock();
    for (const [key, usage] of this.#usage) {
      if (usage.requests + usage.streams === 0 && now >= usage.minuteEndsAt) this.#usage.delete(key);
    }
  }
}
