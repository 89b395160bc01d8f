import type { AttemptEntry } from '../../core/audit-entry.ts';
import { SECOND } from '../../core/clock.ts';
import type { Context } from '../context.ts';
import { newId } from '../keys.ts';
import { put, readAll } from '../records.ts';
import { summariseCall } from './timeline.ts';
import type { CallSummary } from './timeline.ts';

const RUNNING = 'running/';
/** A quicker call is in the timeline about as soon as it would be here. */
const SHOWN_AFTER = SECOND / 2;
/** Each flush renews a record, so the calls of a replica that has died do not run for ever. */
const LASTS = 5 * SECOND;
const MAX_PER_RUN = 50;

/** The calls that an upstream has yet to answer. Each replica stores its own, by run. */
export class RunningCalls {
  readonly #calls = new Map<string | undefined, { readonly entry: AttemptEntry; readonly at: number }>();
  readonly #replica: string;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
    this.#replica = newId(context.clock());
  }

  start(entry: AttemptEntry): void {
    this.#calls.set(entry.callId, { entry, at: this.#context.clock() });
  }

  end(callId: string | undefined): void {
    this.#calls.delete(callId);
  }

  async flush(): Promise<void> {
    const { store, clock } = this.#context;
    const now = clock();
    const slow = this.#calls.values().filter(({ entry, at }) => entry.run && now - at >= SHOWN_AFTER);
    const steps = [...Map.groupBy(slow, ({ entry }) => entry.run)].map(([run, calls]) => {
      const shown = calls.slice(0, MAX_PER_RUN).map(({ entry, at }) => summariseCall(entry, undefined, at));
      return put(`${RUNNING}${run}/${this.#replica}`, shown, now + LASTS);
    });
    if (steps.length > 0) await store.transact(steps);
  }

  /** It can still name a call that has just ended. */
  async of(run: string): Promise<CallSummary[]> {
    return (await readAll<CallSummary[]>(this.#context.store, `${RUNNING}${run}/`)).flat();
  }
}
