import { LRUCache } from 'lru-cache';
import type { Monotonic } from './clock.ts';

interface Window {
  readonly endsAt: number;
  used: number;
}

/** So many uses for each key, in a window that opens with the first of them. It is kept per replica. */
export class Allowance {
  readonly #windows = new LRUCache<string, Window>({ max: 10_000 });
  readonly #uses: number;
  readonly #period: number;
  readonly #monotonic: Monotonic;

  constructor(uses: number, period: number, monotonic: Monotonic) {
    this.#uses = uses;
    this.#period = period;
    this.#monotonic = monotonic;
  }

  /** Takes one use, if one is left. */
  take(key: string): boolean {
    const window = this.#windowOf(key);
    if (window.used >= this.#uses) return false;
    window.used++;
    return true;
  }

  /** Counts more uses after the fact or, with a negative number, gives some back. */
  adjust(key: string, by: number): void {
    const window = this.#windowOf(key);
    window.used = Math.max(window.used + by, 0);
  }

  #windowOf(key: string): Window {
    const now = this.#monotonic();
    let window = this.#windows.get(key);
    if (!window || now >= window.endsAt)
      this.#windows.set(key, (window = { endsAt: now + this.#period, used: 0 }));
    return window;
  }
}
