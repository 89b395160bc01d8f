import { LRUCache } from 'lru-cache';
import type { Budget } from '../../policy/evaluate/obligations.ts';
import type { Context } from '../context.ts';
import { callerId } from '../keys.ts';
import type { Caller, Session } from '../supervision.ts';
import { newSessionRunId, UNKNOWN_RUN } from './run-id.ts';
import type { Revision, RunRecord, RunRecords } from './run-records.ts';
import { newTimeline, toExtend } from '../activity/timeline.ts';
import type { CallSummary, Latest } from '../activity/timeline.ts';

const MAX_REMEMBERED = 20_000;
/** Runs with news that wait for the store. Past this, statistics are dropped; budgets never depend on them. */
const MAX_UNFLUSHED = 20_000;
const FLUSH_PART = 100;
const MAX_BUDGETS_SHOWN = 50;

/** What this replica has seen of a run since the last flush. */
class Activity {
  /** Enough to make the record again, where the store lacks it. */
  origin: { readonly caller: Caller; readonly session: Session } | undefined;
  /** The `callerId` of a run without a session. */
  caller: string | undefined;
  /** The run's opening is audited already. */
  announced = false;
  seenAt = 0;
  closedAt: number | undefined;
  calls = 0;
  refusals = 0;
  timeline: Latest<CallSummary> | undefined;
  budgets: Map<string, Budget> | undefined;
}

/** Follows runs in memory, off the store, and tells the store once a second. */
export class Runs {
  readonly #unflushed = new Map<string, Activity>();
  /** Whether each session's run has ended for good. */
  readonly #sessions = new LRUCache<string, boolean>({ max: MAX_REMEMBERED });
  readonly #stateless = new LRUCache<string, { readonly run: string; seenAt: number }>({
    max: MAX_REMEMBERED,
  });
  readonly #lookups = new Map<string, Promise<string>>();
  readonly #context: Context;
  readonly #records: RunRecords;

  constructor(context: Context, records: RunRecords) {
    this.#context = context;
    this.#records = records;
  }

  open(caller: Caller, id: string): Session {
    const now = this.#context.clock();
    const expiresAt = now + this.#context.options.runs.sessionLifetime;
    const session = { run: newSessionRunId(now, expiresAt), id, expiresAt };
    const run = this.#records.create(session.run, caller, session, now);
    this.#sessions.set(run.id, false);
    this.#records.announce(run, 'opened');
    this.#records.insert(run).catch((error: unknown) => {
      this.#context.fault(error);
      this.#touch(caller, session).announced = true;
    });
    return session;
  }

  close(caller: Caller, session: Session): void {
    this.#touch(caller, session).closedAt ??= this.#context.clock();
    this.#sessions.set(session.run, true);
  }

  hasEnded({ run }: Session): boolean {
    return this.#sessions.peek(run) === true;
  }

  /** Takes note that a run has ended for good, here or on another replica. */
  forget({ id, principal, upstream }: Pick<RunRecord, 'id' | 'principal' | 'upstream'>): void {
    const caller = callerId(principal, upstream);
    if (this.#stateless.peek(caller)?.run === id) this.#stateless.delete(caller);
    else this.#sessions.set(id, true);
  }

  attend(caller: Caller, session: Session | undefined): string | Promise<string> {
    if (session) {
      this.#touch(caller, session);
      return this.#sessions.get(session.run) === undefined ? this.#recall(session.run) : session.run;
    }
    const key = callerId(caller.principal, caller.upstream);
    const current = this.#stateless.get(key);
    const now = this.#context.clock();
    if (!current || now - current.seenAt >= this.#context.options.runs.idle) return this.#lookUp(key, caller);
    const activity = this.#activity(current.run);
    activity.caller = key;
    activity.seenAt = current.seenAt = now;
    return current.run;
  }

  noteCall(run: string, call: CallSummary, count: number): void {
    const activity = this.#activity(run);
    activity.calls += count;
    if (call.verdict === 'refused') activity.refusals += count;
    (activity.timeline ??= newTimeline()).add(call.verdict, call);
  }

  noteBudgets(run: string, budgets: readonly Budget[]): void {
    for (const budget of budgets) (this.#activity(run).budgets ??= new Map()).set(budget.key, budget);
  }

  async flush(): Promise<void> {
    const ids = [...this.#unflushed.keys()];
    // Parts grow with the backlog, so that a flush keeps up however many calls a turn brings.
    const size = Math.max(FLUSH_PART, Math.ceil(ids.length / 20));
    for (let at = 0; at < ids.length; at += size) {
      await Promise.all(ids.slice(at, at + size).map((id) => this.#flushRun(id)));
    }
  }

  #activity(run: string): Activity {
    let activity = this.#unflushed.get(run);
    if (activity) return activity;
    activity = new Activity();
    if (this.#unflushed.size < MAX_UNFLUSHED && run !== UNKNOWN_RUN) this.#unflushed.set(run, activity);
    return activity;
  }

  #touch(caller: Caller, session: Session): Activity {
    const activity = this.#activity(session.run);
    // The caller may be a whole request, which must not be kept.
    activity.origin ??= { caller: { principal: caller.principal, upstream: caller.upstream }, session };
    activity.seenAt = this.#context.clock();
    return activity;
  }

  async #recall(id: string): Promise<string> {
    try {
      const run = await this.#records.find(id);
      if (!this.#sessions.has(id)) this.#sessions.set(id, run !== undefined && isOver(run));
    } catch (error) {
      this.#context.fault(error);
    }
    return id;
  }

  #lookUp(key: string, caller: Caller): Promise<string> {
    const ask = async () => {
      try {
        const run = await this.#records.current(caller);
        const seenAt = (this.#activity(run).seenAt = this.#context.clock());
        this.#stateless.set(key, { run, seenAt });
        return run;
      } catch (error) {
        this.#context.fault(error);
        return UNKNOWN_RUN;
      } finally {
        this.#lookups.delete(key);
      }
    };
    let lookup = this.#lookups.get(key);
    if (!lookup) this.#lookups.set(key, (lookup = ask()));
    return lookup;
  }

  async #flushRun(id: string): Promise<void> {
    const activity = this.#unflushed.get(id);
    if (!activity) return;
    this.#unflushed.delete(id);
    try {
      const run = await this.#records.update(
        id,
        (found) => this.#revise(id, found, activity),
        activity.announced,
      );
      if (run && isOver(run)) this.forget(run);
      // The store has lost this run, so the next call must agree on a new one with the other replicas.
      if (!run && activity.caller) this.#stateless.delete(activity.caller);
    } catch (error) {
      this.#unflushed.set(id, merge(activity, this.#unflushed.get(id)));
      throw error;
    }
  }

  #revise(id: string, found: RunRecord | undefined, activity: Activity): Revision | undefined {
    const { origin, seenAt, closedAt, timeline } = activity;
    const before = found ?? (origin && this.#records.create(id, origin.caller, origin.session, seenAt));
    if (!before) return undefined;
    const budgets = new Map(before.budgets.map((budget) => [budget.key, budget]));
    for (const [key, budget] of activity.budgets ?? []) budgets.set(key, budget);
    let run: RunRecord = {
      ...before,
      lastSeenAt: Math.max(before.lastSeenAt, seenAt),
      calls: before.calls + activity.calls,
      refusals: before.refusals + activity.refusals,
      budgets: [...budgets.values()].slice(-MAX_BUDGETS_SHOWN),
    };
    if (!isOver(run) && closedAt !== undefined) run = { ...run, state: 'closed', endedAt: closedAt };
    else if (!isOver(run) && run.state === 'abandoned' && seenAt > before.lastSeenAt) {
      run = { ...run, state: 'open', endedAt: undefined, queuedAt: seenAt };
    }
    const { clock, options } = this.#context;
    // Calls last as long as a run that is abandoned after them.
    return {
      run,
      steps: timeline && toExtend(run, timeline, clock(), options.runs.idle + options.runs.retention),
    };
  }
}

/** Only a session can come back after it was abandoned. */
function isOver({ state, session }: RunRecord): boolean {
  return state !== 'open' && (state !== 'abandoned' || session === undefined);
}

function merge(earlier: Activity, later: Activity | undefined): Activity {
  if (!later) return earlier;
  earlier.origin ??= later.origin;
  earlier.caller ??= later.caller;
  earlier.announced ||= later.announced;
  earlier.closedAt ??= later.closedAt;
  earlier.seenAt = Math.max(earlier.seenAt, later.seenAt);
  earlier.calls += later.calls;
  earlier.refusals += later.refusals;
  earlier.budgets = new Map([...(earlier.budgets ?? []), ...(later.budgets ?? [])]);
  if (later.timeline) (earlier.timeline ??= newTimeline()).addAll(later.timeline);
  return earlier;
}
