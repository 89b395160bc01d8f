import { LRUCache } from 'lru-cache';
import type { AuditRecord } from '../../audit/record.ts';
import { HOUR } from '../../core/clock.ts';

/** Callers choose client ids and tool names, so memory stays flat only with limits on them. */
export const MAX_CLIENTS = 1000;
export const MAX_NAMES = 100_000;
/** A long URI counts as one more name for each so many characters. */
const NAME_LENGTH = 256;
const MAX_OPEN_COUNTS = 50_000;

/** How often each size of a run, or of a caller's hour, was seen. */
export class Sizes {
  readonly #seen = new Map<number, number>();
  count = 0;
  largest = 0;

  add(size: number): void {
    this.#seen.set(size, (this.#seen.get(size) ?? 0) + 1);
    this.count++;
    this.largest = Math.max(this.largest, size);
  }

  /** The 90th percentile, so that one runaway run does not set the budget. */
  get usual(): number {
    let left = Math.ceil(this.count * 0.9);
    const rising = [...this.#seen].sort(([a], [b]) => a - b);
    return rising.find(([, times]) => (left -= times) <= 0)?.[0] ?? 0;
  }
}

interface ClientUsage {
  /** The labels of the tools, prompts and resources that the client used. */
  readonly used: Set<string>;
  readonly runs: Sizes;
  readonly hours: Sizes;
  calls: number;
}

/** Counts that may still grow. The least recently used one makes room, and is taken as final. */
class OpenCounts {
  readonly #open = new LRUCache<string, { readonly into: Sizes; calls: number }>({
    max: MAX_OPEN_COUNTS,
    dispose: ({ into, calls }) => into.add(calls),
  });

  add(key: string, into: Sizes): void {
    const open = this.#open.get(key);
    if (open) open.calls++;
    else this.#open.set(key, { into, calls: 1 });
  }

  end(): void {
    this.#open.clear();
  }
}

/** What each client did, from the calls that were let through. */
export class TrailUsage {
  readonly clients = new Map<string, ClientUsage>();
  /** Calls that count for no client. */
  readonly skipped = { withoutClient: 0, beyondLimits: 0 };
  readonly #runs = new OpenCounts();
  readonly #hours = new OpenCounts();
  #names = 0;

  add({ event, capability, client, run, issuer, sub, at }: AuditRecord): void {
    if (event !== 'attempt' || typeof capability !== 'string') return;
    if (typeof client !== 'string') {
      this.skipped.withoutClient++;
      return;
    }
    if (!this.clients.has(client) && this.clients.size < MAX_CLIENTS)
      this.clients.set(client, { used: new Set(), runs: new Sizes(), hours: new Sizes(), calls: 0 });
    const usage = this.clients.get(client);
    const isNew = !usage?.used.has(capability);
    if (!usage || (isNew && this.#names >= MAX_NAMES)) {
      this.skipped.beyondLimits++;
      return;
    }
    if (isNew) this.#names += Math.ceil(capability.length / NAME_LENGTH);
    usage.used.add(capability);
    usage.calls++;
    if (run) this.#runs.add(`${run} ${client}`, usage.runs);
    this.#hours.add(`${Math.floor(Date.parse(at) / HOUR)} ${issuer} ${sub} ${client}`, usage.hours);
  }

  end(): void {
    this.#runs.end();
    this.#hours.end();
  }
}
