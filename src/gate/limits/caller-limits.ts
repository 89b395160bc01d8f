import { FairQueue } from '../../core/async/fair-queue.ts';
import { MINUTE } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import { keyPer } from '../../core/collections/key-per.ts';
import { principalKey } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { Limits } from '../options.ts';
import { Lease, Usage } from './lease.ts';
import { ProcessMemory } from './process-memory.ts';

const keyOf = keyPer((actor: Actor) => principalKey(actor));

/** Limits each principal, and shares the thread and the memory among them, so that none can starve the others. */
export class CallerLimits {
  readonly #usage = new Map<string, Usage>();
  readonly #shared = { queue: new FairQueue(), memory: new ProcessMemory() };
  readonly #monotonic: Monotonic;

  constructor(monotonic: Monotonic) {
    this.#monotonic = monotonic;
  }

  /** Requests under way, not counting streams that only listen. */
  get inFlight(): number {
    return this.#usage.values().reduce((count, { requests }) => count + requests, 0);
  }

  /** The memory that all requests and answers are reckoned to take. */
  get bytes(): number {
    return this.#shared.memory.bytes;
  }

  leaseFor(actor: Actor, limits: Limits): Lease {
    const usage = this.#usage.getOrInsertComputed(keyOf(actor), () => new Usage());
    const now = (usage.seenAt = this.#monotonic());
    if (now >= usage.minuteEndsAt) {
      usage.minuteEndsAt = now + MINUTE;
      usage.requestsThisMinute = usage.denialsThisMinute = 0;
    }
    return new Lease(usage, limits, this.#shared);
  }

  forgetIdle(): void {
    const now = this.#monotonic();
    for (const [key, usage] of this.#usage) {
      if (usage.requests + usage.streams === 0 && now >= usage.minuteEndsAt) this.#usage.delete(key);
    }
  }
}
