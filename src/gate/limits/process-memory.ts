import { totalmem } from 'node:os';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** One caller's part of the process's memory. */
export interface MemoryUser {
  readonly weight: number;
}

/** A request that holds enough to be worth ending for another caller's sake. */
export interface Sheddable {
  readonly user: MemoryUser;
  readonly weight: number;
  /** Ends the request, and gives its weight back before it returns. */
  shed(): void;
}

/** A caller who holds no more than this may use the reserve, which lies beyond the cap. */
const LIGHT = 256 * 1024;
const RESERVE = 1.25;

const LOOK_EVERY = 8 * 2 ** 20;

/** V8 lets garbage grow with its heap's limit, and knows nothing of the container's. It has no other way to be asked. */
function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  (runInNewContext('gc') as () => void)();
}

function heapAndBuffers(): number {
  const { total_heap_size: heap, external_memory: buffers } = getHeapStatistics();
  return heap + buffers;
}

/** What all callers hold together. Past the cap, it is the heaviest caller who is refused. */
export class ProcessMemory {
  bytes = 0;
  readonly sheddable = new Set<Sheddable>();
  readonly #limit = Math.min(process.constrainedMemory() || Infinity, totalmem());
  /** The rest of the limit is for Node itself, and for garbage that has not been collected yet. */
  readonly #defaultCap = Math.min(this.#limit / 4, getHeapStatistics().heap_size_limit / 2);
  #collectAt = this.#limit / 2;
  #sinceLook = 0;

  /** Counts what a request takes or gives back. Garbage is collected early only where it could reach the limit. */
  add(bytes: number): void {
    this.bytes += bytes;
    if ((this.#sinceLook += Math.abs(bytes)) < LOOK_EVERY) return;
    this.#sinceLook = 0;
    if (heapAndBuffers() < this.#collectAt) return;
    collectGarbage();
    this.#collectAt = Math.max(this.#limit / 2, Math.min(heapAndBuffers(), 2 * this.bytes) + this.#limit / 8);
  }

  /** Whether `user` may take `more`. It makes room at the cost of callers who hold over twice as much. */
  makeRoom(user: MemoryUser, more: number, cap = this.#defaultCap): boolean {
    const weight = user.weight + more;
    while (this.bytes + more > (weight <= LIGHT ? cap * RESERVE : cap)) {
      const victim = this.#heaviest();
      if (!victim || victim.user.weight <= 2 * weight) return false;
      victim.shed();
    }
    return true;
  }

  /** The largest request of the heaviest caller. */
  #heaviest(): Sheddable | undefined {
    let found: Sheddable | undefined;
    for (const each of this.sheddable)
      if (!found || (each.user.weight - found.user.weight || each.weight - found.weight) >= 0) found = each;
    return found;
  }
}
