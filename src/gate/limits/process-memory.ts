import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';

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

/** The rest of the process's limit is for Node itself, and for garbage that has not been collected yet. */
function defaultCap(): number {
  const limit = Math.min(process.constrainedMemory() || Infinity, totalmem());
  return Math.floor(Math.min(limit / 4, getHeapStatistics().heap_size_limit / 2));
}

/** What all callers hold together. Past the cap, it is the heaviest caller who is refused. */
export class ProcessMemory {
  bytes = 0;
  readonly sheddable = new Set<Sheddable>();
  readonly #defaultCap = defaultCap();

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
