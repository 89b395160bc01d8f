import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Step } from '../../store/store.ts';
import { newId } from '../../supervision/keys.ts';
import { entriesUnder, put } from '../../supervision/records.ts';
import { Repeater } from '../../supervision/repeater.ts';
import type { SignInServices } from '../services.ts';

const REVOKED = 'oauth/revoked/';
const LATEST = 'oauth/latest-revocation';
const POLL_MS = 250;
/** A verdict on a token is reused for this long, so a revocation need be announced for little longer. */
export const VERDICT_LASTS = MINUTE;
const ANNOUNCED_FOR = 5 * VERDICT_LASTS;

/** Tells every replica of the grants that were revoked lately, so that a call need not ask the store. */
export class Revocations {
  #revoked: ReadonlySet<string> = new Set();
  #latest: string | undefined;
  #trustedUntil = -Infinity;
  readonly #poller: Repeater;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    // While polls fail, each call asks the store itself, and reports what it finds.
    this.#poller = new Repeater(
      POLL_MS,
      () => this.#read(),
      () => {},
    );
  }

  /** False also if this replica has not heard from the store within a second. */
  isSurelyLive(grant: string, now: number): boolean {
    return now < this.#trustedUntil && !this.#revoked.has(grant);
  }

  toAnnounce(grant: string): Step[] {
    const now = this.#services.clock();
    return [put(REVOKED + grant, true, now + ANNOUNCED_FOR), put(LATEST, newId(now))];
  }

  /** Reads the announcements now, and from then on at intervals. */
  poll(): Promise<void> {
    return this.#poller.run();
  }

  close(): Promise<void> {
    return this.#poller.stop();
  }

  async #read(): Promise<void> {
    const { store, monotonic, onRevoked } = this.#services;
    const askedAt = monotonic();
    const latest = await store.get(LATEST);
    if (latest !== this.#latest) {
      const entries = await entriesUnder(store, REVOKED);
      this.#revoked = new Set(entries.map(({ key }) => key.slice(REVOKED.length)));
      this.#latest = latest;
      onRevoked(this.#revoked);
    }
    this.#trustedUntil = askedAt + SECOND;
  }
}
