import type { Step } from '../../store/store.ts';
import { toDropTimeline } from '../activity/timeline.ts';
import { toDropCounters } from '../budgets/budgets.ts';
import type { Context } from '../context.ts';
import { callerId } from '../keys.ts';
import { absent, put, read } from '../records.ts';
import type { Stored } from '../records.ts';
import { isOver } from './run-records.ts';
import type { RunRecord, RunRecords } from './run-records.ts';

const MAX_EVICTED_AT_ONCE = 200;

/** Holds the newest id that was evicted. A session up to it that has no record has ended for good. */
const floorKey = (owner: string) => `run-floor/${owner}`;

/** Keeps each person within `runs.maxPerPrincipal`, by evicting runs with all that is stored about them. */
export class RunLimit {
  readonly #enforcing = new Map<string, Promise<void>>();
  readonly #context: Context;
  readonly #records: RunRecords;
  readonly #onEvicted: (run: RunRecord) => void;

  constructor(context: Context, records: RunRecords, onEvicted: (run: RunRecord) => void) {
    this.#context = context;
    this.#records = records;
    this.#onEvicted = onEvicted;
  }

  /** Never rejects. */
  enforce(owner: string): Promise<void> {
    return this.#enforcing.getOrInsertComputed(owner, async () => {
      await this.#evictExcess(owner).catch(this.#context.fault);
      this.#enforcing.delete(owner);
    });
  }

  /** Whether a session that has no record was evicted. Taking it up again would reset its budget. */
  async wasEvicted(id: string, owner: string): Promise<boolean> {
    return id <= ((await read<string>(this.#context.store, floorKey(owner)))?.value ?? '');
  }

  async #evictExcess(owner: string): Promise<void> {
    const { maxPerPrincipal } = this.#context.options.runs;
    while ((await this.#records.countOf(owner)) > maxPerPrincipal) {
      const runs = await this.#records.allOf(owner);
      if (runs.length <= maxPerPrincipal) return;
      // Evicting a tenth more than needed spreads the cost of choosing over many sessions.
      const due = leastNeededFirst(runs).slice(0, runs.length - Math.ceil(maxPerPrincipal * 0.9));
      if (due.length === 0) return;
      while (due.length > 0) await this.#evict(owner, due.splice(0, MAX_EVICTED_AT_ONCE));
    }
  }

  async #evict(owner: string, runs: readonly Stored<RunRecord>[]): Promise<void> {
    const { store, clock, options } = this.#context;
    const key = floorKey(owner);
    const floor = await read<string>(store, key);
    const newest = [floor?.value ?? '', ...runs.map(({ value }) => value.id)].sort().at(-1);
    // A full store still takes a transaction that deletes.
    const raise: Step[] = [
      floor?.unchanged ?? absent(key),
      { op: 'delete', key },
      put(key, newest, clock() + options.runs.sessionLifetime),
    ];
    if (await store.transact(raise)) return;
    await Promise.all(
      runs.map(async ({ value: run, unchanged }) => {
        const steps: Step[] = [
          unchanged,
          ...this.#records.toDelete(run),
          toDropTimeline(run.id),
          toDropCounters(run.id),
        ];
        if (await store.transact(steps)) return;
        this.#onEvicted(run);
        if (run.state === 'open') this.#records.audit(run, 'evicted');
      }),
    );
  }
}

/**
 * Runs that are over go first, then the idlest sessions of the client that has the most, so that one agent
 * in a loop does not end a person's other sessions. An open run without a session always stays.
 */
function leastNeededFirst(runs: readonly Stored<RunRecord>[]): Stored<RunRecord>[] {
  const { over = [], live = [] } = Object.groupBy(runs, ({ value }) => (isOver(value) ? 'over' : 'live'));
  const sessions = live
    .filter(({ value }) => value.session)
    .sort(
      (one, other) =>
        other.value.lastSeenAt - one.value.lastSeenAt || (one.value.id < other.value.id ? 1 : -1),
    );
  const ranked = Map.groupBy(sessions, ({ value }) => callerId(value.principal, value.upstream))
    .values()
    .flatMap((ofClient) => ofClient.map((run, newer) => ({ run, newer })))
    .toArray();
  return [...over, ...ranked.sort((one, other) => other.newer - one.newer).map(({ run }) => run)];
}
