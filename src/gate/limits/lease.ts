import { WorkAccount } from '../../core/async/fair-queue.ts';
import type { FairQueue, Job } from '../../core/async/fair-queue.ts';
import type { Steps } from '../../core/async/slices.ts';
import { SECOND } from '../../core/clock.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Limits } from '../options.ts';
import type { MemoryUser, ProcessMemory, Sheddable } from './process-memory.ts';

/** What one principal is using on this replica. */
export class Usage extends WorkAccount implements MemoryUser {
  requests = 0;
  streams = 0;
  /** In messages. `weight` also counts what each request takes by being open. */
  bytes = 0;
  weight = 0;
  seenAt = 0;
  minuteEndsAt = -Infinity;
  requestsThisMinute = 0;
  denialsThisMinute = 0;
}

interface SharedResources {
  readonly queue: FairQueue;
  readonly memory: ProcessMemory;
}

/** Two sockets and their parsers. */
const OPEN_REQUEST = 24 * 1024;
/** For a byte to be read from one socket, and later written to another. */
const MS_PER_BYTE = 1e-6;
const WORTH_SHEDDING = 64 * 1024;

const tooMany = (what: string, retryAfterMs = SECOND) =>
  new Refusal('rate_limited', `you have too many ${what}, so wait and try again.`, { retryAfterMs });

const OUT_OF_MEMORY = tooMany('large messages under way');
const GONE = new Refusal('cancelled', 'the client left before its request was read.');
export const OVERLOADED = new Refusal('overloaded', 'the gateway is short of memory, so wait and try again.');
export const NO_ROOM = new Refusal(
  'overloaded',
  'the gateway ran short of memory; the call may still have run.',
);

/** One request's part of its principal's limits, of the thread and of the process's memory. */
export class Lease implements Sheddable {
  readonly user: Usage;
  weight = 0;
  /** Is told when the request must end, to make room for another caller. */
  onShed: (() => void) | undefined;
  readonly #limits: Limits;
  readonly #shared: SharedResources;
  #kind: 'requests' | 'streams' = 'requests';
  /** Why it holds nothing any more. */
  #ended: Refusal | undefined;
  /** `original` is a body that is still held beside the repaired message that was made of it. */
  readonly #bytes = { request: 0, original: 0, answer: 0 };
  /** A request has one job at a time. */
  #job: Job | undefined;

  constructor(usage: Usage, limits: Limits, shared: SharedResources) {
    this.user = usage;
    this.#limits = limits;
    this.#shared = shared;
    usage.requests++;
    usage.requestsThisMinute++;
  }

  check(): Refusal | undefined {
    const [usage, limits] = [this.user, this.#limits];
    if (usage.requestsThisMinute > limits.requestsPerMinute)
      return tooMany('requests this minute', usage.minuteEndsAt - usage.seenAt);
    if (usage.requests > limits.requestsInFlight) return tooMany('requests in flight');
    return this.#ended ?? this.#grow(OPEN_REQUEST);
  }

  /** Counts the request as a stream from here on. */
  becomeStream(): Refusal | undefined {
    if (this.user.streams >= this.#limits.streams) return tooMany('open streams');
    if (this.#ended) return this.#ended;
    this.#kind = 'streams';
    this.user.requests--;
    this.user.streams++;
    return undefined;
  }

  /** Says how much is to be held for one part from now on, and gives a refusal if that does not fit. */
  hold(part: 'request' | 'original' | 'answer', bytes: number): Refusal | undefined {
    const more = bytes - this.#bytes[part];
    const refusal =
      this.#ended ??
      (more > 0 && this.user.bytes + more > this.#limits.memory ? OUT_OF_MEMORY : this.#grow(more));
    if (refusal) return refusal;
    this.#bytes[part] = bytes;
    this.user.bytes += more;
    return undefined;
  }

  /** Does work at the caller's cost: at once, or in slices between other callers' work. */
  run<Result>(steps: Steps<Result>): Result | Refusal | Promise<Result | Refusal> {
    return this.#ended ?? this.#shared.queue.run(this.user, steps, (job) => (this.#job = job));
  }

  /** Charges for bytes that a socket has brought. While the promise that it may give is open, no more are to be read. */
  pace(bytes: number): Promise<void> | undefined {
    return this.#shared.queue.charge(this.user, bytes * MS_PER_BYTE);
  }

  /** Counts a denial, and says whether it still gets a record of its own. */
  mayRecordDenial(): boolean {
    return ++this.user.denialsThisMinute <= this.#limits.denialsPerMinute;
  }

  shed(): void {
    this.release(OVERLOADED);
    this.onShed?.();
  }

  release(why = GONE): void {
    if (this.#ended) return;
    this.#ended = why;
    this.user.bytes -= this.#bytes.request + this.#bytes.original + this.#bytes.answer;
    this.user[this.#kind]--;
    this.#grow(-this.weight);
    if (this.#job) this.#shared.queue.cancel(this.user, this.#job, why);
  }

  #grow(more: number): Refusal | undefined {
    const { memory } = this.#shared;
    if (more > 0 && !memory.makeRoom(this.user, more, this.#limits.totalMemory)) return OVERLOADED;
    if (this.weight + more >= WORTH_SHEDDING) memory.sheddable.add(this);
    else if (this.weight >= WORTH_SHEDDING) memory.sheddable.delete(this);
    this.weight += more;
    this.user.weight += more;
    memory.add(more);
    return undefined;
  }
}
