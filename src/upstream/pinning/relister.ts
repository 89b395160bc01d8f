import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { Log } from '../../core/log.ts';
import { ListingRefused, listUpstream } from '../listing.ts';
import type { Lister, Listing } from '../listing.ts';

/** Notifications come in bursts, one for each list or even for each tool. */
const DEBOUNCE_MS = 50;
const LEAST_REST = 2 * SECOND;
/** A server that is down may be in the middle of a release, so it is tried again soon. One that refuses is not. */
const LONGEST_RETRY = 4 * SECOND;
const DEADLINE = 30 * SECOND;
/** What a busy server answers, or a router that has none behind it yet. Neither speaks of the credential. */
const PASSING_STATUSES = new Set([404, 408, 429]);

export interface ListingSource {
  readonly name: string;
  /** Absent where the gateway has no credential of its own. */
  readonly lister: Lister | undefined;
}

/** Lists one upstream in the background: one listing at a time, with a rest after each, however often it is asked. */
export class Relister {
  /** Whether the last listing worked. */
  working = false;
  /** Whether a listing has ever worked, or has shown that the gateway may not list. */
  settled = false;
  #failures = 0;
  #retryIn = Infinity;
  #restUntil = 0;
  #asked = false;
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;
  readonly #closed = new AbortController();
  source: ListingSource;
  interval: number;
  readonly #log: Log;
  readonly #onListing: (listing: Listing) => void;
  readonly #onSettled: () => void;

  constructor(
    source: ListingSource,
    interval: number,
    log: Log,
    onListing: (listing: Listing) => void,
    onSettled: () => void,
  ) {
    this.source = source;
    this.interval = interval;
    this.#log = log;
    this.#onListing = onListing;
    this.#onSettled = onSettled;
  }

  /** It never rejects. */
  listNow(): Promise<void> {
    clearTimeout(this.#timer);
    this.#asked = false;
    return (this.#running ??= this.#list().then(() => {
      this.#running = undefined;
      this.#listIn(this.#asked ? 0 : Math.min(this.interval, this.#retryIn));
    }));
  }

  /** For an operator's change, which need not wait for the rest to end. */
  listNext(): void {
    if (this.#running) this.#asked = true;
    else void this.listNow();
  }

  listSoon(): void {
    if (this.#asked) return;
    this.#asked = true;
    if (!this.#running) this.#listIn(DEBOUNCE_MS);
  }

  async close(): Promise<void> {
    this.#closed.abort();
    clearTimeout(this.#timer);
    await this.#running;
  }

  #settle(): void {
    if (this.settled) return;
    this.settled = true;
    this.#onSettled();
  }

  #listIn(delay: number): void {
    clearTimeout(this.#timer);
    if (this.#closed.signal.aborted) return;
    const wait = Math.max(delay, this.#restUntil - performance.now());
    this.#timer = setTimeout(() => void this.listNow(), wait).unref();
  }

  async #list(): Promise<void> {
    const { name, lister } = this.source;
    const { signal } = this.#closed;
    const started = performance.now();
    try {
      if (lister)
        this.#onListing(await listUpstream(lister, { signal, deadline: DEADLINE, resources: false }));
      this.working = lister !== undefined;
      this.#settle();
      if (this.#failures > 0) this.#log.info({ upstream: name }, 'the upstream can be listed again');
      this.#failures = 0;
      this.#retryIn = Infinity;
    } catch (error) {
      this.working = false;
      const refused =
        error instanceof ListingRefused && error.status < 500 && !PASSING_STATUSES.has(error.status);
      if (refused) this.#settle();
      this.#retryIn = Math.min((SECOND / 2) * 2 ** this.#failures, refused ? Infinity : LONGEST_RETRY);
      if (this.#failures++ === 0 && !signal.aborted) {
        const message = this.settled
          ? 'the upstream cannot be listed, so drift shows only in the lists that clients ask for'
          : "the upstream cannot be listed yet, so only what a client's list has shown unchanged may be used";
        this.#log.warn({ upstream: name, error: describeError(error).slice(0, 500) }, message);
      }
    }
    const now = performance.now();
    const rest = Math.max(this.#failures > 0 ? 0 : LEAST_REST, SECOND / 2, 4 * (now - started));
    this.#restUntil = now + Math.min(this.interval, rest);
  }
}
