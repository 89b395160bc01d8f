import type { AuditEntry } from '../../core/audit-entry.ts';
import type { WouldRefuse } from '../../core/findings.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import { fingerprint } from '../keys.ts';
import { page, put } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';
import { shownAs } from './timeline.ts';

const ROWS = 'observed/';
const COUNTS = 'observed-count/';
/** Callers choose names, so the rows are bounded. The audit trail has every call. */
const ROWS_PER_FLUSH = 200;
const ROWS_KEPT = 5000;

/** How often an observing guard would have changed one caller's calls of one capability, for one reason. */
export interface ObservedCalls
  extends WouldRefuse, Pick<AuditEntry, 'issuer' | 'sub' | 'email' | 'client' | 'upstream' | 'capability'> {
  readonly id: string;
  readonly count: number;
  readonly lastAt: number;
}

export class Observations {
  #unflushed = new Map<string, ObservedCalls>();
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  record(entry: AuditEntry, wouldRefuse: readonly WouldRefuse[]): void {
    const { issuer, sub, email, client, upstream } = entry;
    const capability = shownAs(entry.capability ?? '', true);
    for (const { by, reason } of wouldRefuse) {
      // The rows of one guard, and of one caller under it, are listed together.
      const id = [[by], [issuer, sub, client], [upstream, capability, reason]]
        .map((part) => fingerprint(JSON.stringify(part)).slice(0, 10))
        .join('.');
      const count = 1 + (this.#unflushed.get(id)?.count ?? 0);
      if (count === 1 && this.#unflushed.size >= ROWS_PER_FLUSH) continue;
      const lastAt = this.#context.clock();
      this.#unflushed.set(id, {
        id,
        by,
        reason,
        issuer,
        sub,
        email,
        client,
        upstream,
        capability,
        count,
        lastAt,
      });
    }
  }

  async flush(): Promise<void> {
    if (this.#unflushed.size === 0) return;
    const { store, clock, options } = this.#context;
    const expiresAt = clock() + options.runs.retention;
    const steps = [...this.#unflushed.values()].flatMap(({ count, ...row }): Step[] => [
      put(ROWS + row.id, row, expiresAt),
      { op: 'add', key: COUNTS + row.id, by: count, expiresAt },
    ]);
    this.#unflushed = new Map();
    const trims = [ROWS, COUNTS].map((prefix): Step => ({ op: 'trim', prefix, keep: ROWS_KEPT }));
    await store.transact([...steps, ...trims]);
  }

  list(query: PageQuery): Promise<Page<ObservedCalls>> {
    const { store } = this.#context;
    return page(store, { prefix: ROWS }, query, async ({ value }) => {
      const row = JSON.parse(value) as ObservedCalls;
      return { ...row, count: Number((await store.get(COUNTS + row.id)) ?? 1) };
    });
  }
}
