import { LRUCache } from 'lru-cache';
import type { Budget } from '../../policy/evaluate/obligations.ts';
import type { Context } from '../context.ts';
import { callerId } from '../keys.ts';
import { isStoreError } from '../records.ts';
import type { Caller, Session } from '../supervision.ts';
import { newSessionRunId, UNKNOWN_RUN } from './run-id.ts';
import { RunLimit } from './run-limit.ts';
import { isOver } from './run-records.ts';
import type { RunUpdate, RunRecord, RunRecords } from './run-records.ts';
import { newTimeline, toExtend } from '../activity/timeline.ts';
import type { CallSummary, Timeline } from '../activity/timeline.ts';

const MAX_REMEMBERED = 20_000;
/** How many runs may have statistics waiting for the store. Later ones are dropped; no budget depends on them. */
const MAX_UNFLUSHED = 20_000;
const FLUSH_CHUNK = 100;
const MAX_BUDGETS_SHOWN = 50;

/** What this replica has seen of a run since the last flush. */
class Activity {
  /** What is needed to create the run's record again, if the store lacks it. */
  origin: { readonly caller: Caller; readonly session: Session } | undefined;
  /** The `callerId` of a run without a session. */
  caller: string | undefined;
  /** Whether the run's opening has been audited. */
  audited = false;
  recreated = false;
  seenAt = 0;
  closedAt: number | undefined;
  calls = 0;
  refusals = 0;
  timeline: Timeline | undefined;
  budgets: Map<string, Budget> | undefined;
}

/** Tracks runs in memory, so that a call need not wait for the store, and writes them once a second. */
export class Runs {
  #unflushed = new Map<string, Activity>();
  #unsent = new Map<string, Activity>();
  /** Whether each session's run has ended for good. */
  readonly #sessions = new LRUCache<string, boolean>({ max: MAX_REMEMBERED });
  readonly #stateless = new LRUCache<string, { readonly run: string; seenAt: number }>({
    max: MAX_REMEMBERED,
  });
  readonly #lookups = new Map<string, Promise<string>>();
  readonly #context: Context;
  readonly #records: RunRecords;
  readonly #limit: RunLimit;

  constructor(context: Context, records: RunRecords) {
    this.#context = context;
    this.#records = records;
    this.#limit = new RunLimit(context, records, (run) => this.forget(run));
  }

  open(caller: Caller, id: string, cookie?: string): Session {
    const now = this.#context.clock();
    const expiresAt = now + this.#context.options.runs.sessionLifetime;
    const session = { run: newSessionRunId(now, expiresAt), id, cookie, expiresAt };
    const run = this.#records.create(session.run, caller, session, now);
    this.#sessions.set(run.id, false);
    this.#records.audit(run, 'opened');
    this.#records.insert(run).then(
      () => this.#limit.enforce(run.owner),
      (error: unknown) => {
        this.#context.fault(error);
        this.#touchSession(caller, session).audited = true;
      },
    );
    return session;
  }

  close(caller: Caller, session: Session): void {
    this.#touchSession(caller, session).closedAt ??= this.#context.clock();
    this.#sessions.set(session.run, true);
  }

  hasEnded({ run }: Session): boolean {
    return this.#sessions.peek(run) === true;
  }

  /** Asks the store, since this replica learns of another one's eviction only at its next flush. */
  async wasEvicted(id: string, { principal }: Caller): Promise<boolean> {
    if (await this.#records.find(id)) return false;
    const wasEvicted = await this.#limit.wasEvicted(id, this.#records.ownerOf(principal));
    if (wasEvicted) this.#sessions.set(id, true);
    return wasEvicted;
  }

  /** Records that a run has ended for good, here or on another replica. */
  forget({ id, principal, upstream }: Pick<RunRecord, 'id' | 'principal' | 'upstream'>): void {
    const caller = callerId(principal, upstream);
    if (this.#stateless.peek(caller)?.run === id) this.#stateless.delete(caller);
    else this.#sessions.set(id, true);
  }

  touch(caller: Caller, session: Session | undefined): string | Promise<string> {
    if (session) {
      this.#touchSession(caller, session);
      return this.#sessions.get(session.run) === undefined
        ? this.#loadSession(session.run, caller)
        : session.run;
    }
    const key = callerId(caller.principal, caller.upstream);
    const current = this.#stateless.get(key);
    const now = this.#context.clock();
    if (!current || now - current.seenAt >= this.#context.options.runs.idle)
      return this.#lookups.getOrInsertComputed(key, () => this.#lookUp(key, caller));
    const activity = this.#activity(current.run);
    activity.caller = key;
    activity.seenAt = current.seenAt = now;
    return current.run;
  }

  recordCall(run: string, call: CallSummary, count: number): void {
    const activity = this.#activity(run);
    activity.calls += count;
    if (call.verdict === 'refused') activity.refusals += count;
    (activity.timeline ??= newTimeline()).add(call.verdict, call);
  }

  recordBudgets(run: string, budgets: readonly Budget[]): void {
    for (const budget of budgets) (this.#activity(run).budgets ??= new Map()).set(budget.key, budget);
  }

  /** Sends what an earlier flush could not, and then what has happened since. */
  async flush(): Promise<void> {
    await this.#send();
    this.#unsent = this.#unflushed;
    this.#unflushed = new Map();
    await this.#send();
  }

  async #send(): Promise<void> {
    const due = [...this.#unsent];
    // Chunks grow with the backlog, so that a flush keeps up however many calls a turn brings.
    const size = Math.max(FLUSH_CHUNK, Math.ceil(due.length / 20));
    for (let at = 0; at < due.length; at += size) {
      const sent = await Promise.allSettled(
        due.slice(at, at + size).map((entry) => this.#flushRun(...entry)),
      );
      for (const result of sent) if (result.status === 'rejected') throw result.reason;
    }
  }

  #activity(run: string): Activity {
    const isKept = this.#unflushed.size < MAX_UNFLUSHED && run !== UNKNOWN_RUN;
    if (isKept) return this.#unflushed.getOrInsertComputed(run, () => new Activity());
    return this.#unflushed.get(run) ?? new Activity();
  }

  #touchSession(caller: Caller, session: Session): Activity {
    const activity = this.#activity(session.run);
    // `caller` may be a whole request, so only these two fields are kept.
    activity.origin ??= { caller: { principal: caller.principal, upstream: caller.upstream }, session };
    activity.seenAt = this.#context.clock();
    return activity;
  }

  async #loadSession(id: string, { principal }: Caller): Promise<string> {
    try {
      const run = await this.#records.find(id);
      const hasEnded = run ? isOver(run) : await this.#limit.wasEvicted(id, this.#records.ownerOf(principal));
      if (!this.#sessions.has(id)) this.#sessions.set(id, hasEnded);
    } catch (error) {
      this.#context.fault(error);
    }
    return id;
  }

  async #lookUp(key: string, caller: Caller): Promise<string> {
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
  }

  async #flushRun(id: string, activity: Activity): Promise<void> {
    this.#unsent.delete(id);
    const run = await this.#records
      .update(id, (found) => this.#revise(id, found, activity), activity.audited)
      .catch((error: unknown) => {
        if (isStoreError(error)) this.#unsent.set(id, activity);
        throw error;
      });
    if (run && isOver(run)) this.forget(run);
    if (run && activity.recreated) void this.#limit.enforce(run.owner);
    // The store has lost this run, so the next call must agree on a new one with the other replicas.
    if (!run && activity.caller) this.#stateless.delete(activity.caller);
  }

  async #revise(
    id: string,
    found: RunRecord | undefined,
    activity: Activity,
  ): Promise<RunUpdate | undefined> {
    const { origin, seenAt, closedAt, timeline } = activity;
    const before = found ?? (origin && this.#records.create(id, origin.caller, origin.session, seenAt));
    if (!before) return undefined;
    if (!found) {
      activity.recreated = !(await this.#limit.wasEvicted(id, before.owner));
      if (!activity.recreated) return void this.#sessions.set(id, true);
    }
    const budgets = new Map(
      [...before.budgets, ...(activity.budgets?.values() ?? [])].map((each) => [each.key, each]),
    );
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
    // The timeline must last as long as the run's record does if the run is abandoned now.
    return {
      run,
      steps: timeline && toExtend(run, timeline, clock(), options.runs.idle + options.runs.retention),
    };
  }
}
