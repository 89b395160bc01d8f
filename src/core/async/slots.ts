/** Of addresses that wait for a slot, and of the requests that wait from each. */
const MAX_WAITING = 256;

/**
 * Paces work that anyone can ask for. Behind a proxy all callers have one address, so a quota would let a flood
 * lock everyone out. Here a flood only delays others, and addresses take turns.
 */
export class Slots {
  /** By address, in the order of their turns. */
  readonly #waiting = new Map<string, (() => void)[]>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Waits for a slot, and gives the function that frees it after a pause. Gives nothing if too many are waiting. */
  async take(address: string): Promise<((pause: number) => void) | undefined> {
    if (this.#free > 0) this.#free--;
    else if ((this.#waiting.get(address)?.length ?? this.#waiting.size) >= MAX_WAITING) return undefined;
    else await new Promise<void>((resolve) => this.#waiting.getOrInsert(address, []).push(resolve));
    return (pause) => void setTimeout(() => this.#release(), pause).unref();
  }

  #release(): void {
    const [next] = this.#waiting;
    if (!next) {
      this.#free++;
      return;
    }
    const [address, queue] = next;
    queue.shift()?.();
    this.#waiting.delete(address);
    if (queue.length > 0) this.#waiting.set(address, queue);
  }
}
