import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { Log } from '../../core/log.ts';
import { joinCatalogues, listAsEachHost, ListingRefused } from '../listing.ts';
import type { Catalogue, Lister } from '../listing.ts';

/** `list_changed` notifications come in bursts, one for each list or even for each tool. */
const DEBOUNCE_MS = 50;
const MIN_PAUSE = 2 * SECOND;
/** A server that is down may be in the middle of a release, so retries stay frequent unless it refuses the gateway. */
const MAX_RETRY_DELAY = 4 * SECOND;
const DEADLINE = 30 * SECOND;
/** The 4xx statuses of a busy server, or of a router with no server behind it yet. They do not reject the credential. */
const TRANSIENT_STATUSES = new Set([404, 408, 429]);

export interface ListingSource {
  readonly name: string;
  /** Absent where the gateway has no credential of its own. */
  readonly lister: Lister | undefined;
}

interface RelisterServices {
  readonly log: Log;
  readonly onListing: (listed: Catalogue) => void;
  readonly onSettled: () => void;
}

/** Lists one upstream in the background: one listing at a time, with a pause after each, however often it is asked. */
export class Relister {
  /** Whether the last listing worked. */
  working = false;
  /** Whether a listing has ever worked, or has shown that the gateway may not list. */
  settled = false;
  #failures = 0;
  #retryIn = Infinity;
  #pausedUntil = 0;
  #requested = false;
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;
  readonly #closed = new AbortController();
  source: ListingSource;
  interval: number;
  /** Whether to list as an Apps host too, and the skills to ask for by name. */
  scope: { readonly apps: boolean; readonly skills: readonly string[] } = { apps: false, skills: [] };
  readonly #services: RelisterServices;

  constructor(source: ListingSource, interval: number, services: RelisterServices) {
    this.source = source;
    this.interval = interval;
    this.#services = services;
  }

  /** Starts a listing unless one is running. The promise never rejects. */
  listNow(): Promise<void> {
    clearTimeout(this.#timer);
    this.#requested = false;
    return (this.#running ??= this.#list().then(() => {
      this.#running = undefined;
      this.#listIn(this.#requested ? 0 : Math.min(this.interval, this.#retryIn));
    }));
  }

  /** Lists without waiting for the pause to end, since an operator has changed the lock. */
  listNext(): void {
    if (this.#running) this.#requested = true;
    else void this.listNow();
  }

  listSoon(): void {
    if (this.#requested) return;
    this.#requested = true;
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
    this.#services.onSettled();
  }

  #listIn(delay: number): void {
    clearTimeout(this.#timer);
    if (this.#closed.signal.aborted) return;
    const wait = Math.max(delay, this.#pausedUntil - performance.now());
    this.#timer = setTimeout(() => void this.listNow(), wait).unref();
  }

  async #list(): Promise<void> {
    const { name, lister } = this.source;
    const { log, onListing } = this.#services;
    const { signal } = this.#closed;
    const started = performance.now();
    try {
      const { apps, skills } = this.scope;
      const options = { signal, deadline: DEADLINE, resources: false, skills };
      if (lister) onListing(joinCatalogues(await listAsEachHost(lister, options, apps)));
      this.working = lister !== undefined;
      this.#settle();
      if (this.#failures > 0) log.info({ upstream: name }, 'the upstream can be listed again');
      this.#failures = 0;
      this.#retryIn = Infinity;
    } catch (error) {
      this.working = false;
      const refused =
        error instanceof ListingRefused && error.status < 500 && !TRANSIENT_STATUSES.has(error.status);
      if (refused) this.#settle();
      this.#retryIn = Math.min((SECOND / 2) * 2 ** this.#failures, refused ? Infinity : MAX_RETRY_DELAY);
      if (this.#failures++ === 0 && !signal.aborted) {
        const message = this.settled
          ? 'the upstream cannot be listed, so drift shows only in the lists that clients ask for'
          : "the upstream cannot be listed yet, so only what a client's list has shown unchanged may be used";
        log.warn({ upstream: name, error: describeError(error).slice(0, 500) }, message);
      }
    }
    const now = performance.now();
    const pause = Math.max(this.#failures > 0 ? 0 : MIN_PAUSE, SECOND / 2, 4 * (now - started));
    this.#pausedUntil = now + Math.min(this.interval, pause);
  }
}
