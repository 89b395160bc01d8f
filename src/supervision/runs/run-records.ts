import { DAY, SECOND } from '../../core/clock.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { Budget } from '../../policy/evaluate/obligations.ts';
import type { Step } from '../../store/store.ts';
import { toDropCounters, toExpireCounters } from '../budgets/budgets.ts';
import type { Context } from '../context.ts';
import { callerId, fingerprint, isId, newId, timeKey, timeOf } from '../keys.ts';
import type { Caller, Session } from '../supervision.ts';
import { absent, entriesUnder, page, put, read, scan } from '../records.ts';
import type { Page, PageQuery, Stored } from '../records.ts';
import { sessionEnd } from './run-id.ts';

export type RunState = 'open' | 'closed' | 'abandoned' | 'stopped';

export interface Run {
  readonly id: string;
  readonly principal: Actor;
  readonly upstream: string;
  readonly state: RunState;
  readonly openedAt: number;
  readonly lastSeenAt: number;
  readonly endedAt?: number | undefined;
  readonly stoppedBy?: Actor | undefined;
  /** Every call, refused ones included. */
  readonly calls: number;
  readonly refusals: number;
}

export interface RunRecord extends Run {
  readonly owner: string;
  /** The upstream's session id and its cookies, each sealed. */
  readonly session?: string | undefined;
  readonly cookie?: string | undefined;
  readonly budgets: readonly Budget[];
  /** The run's place in the reaper's queue: `lastSeenAt` as it was when the reaper last looked. */
  readonly queuedAt: number;
}

export interface RunQuery extends PageQuery {
  readonly state?: RunState | undefined;
  /** Lists only this person's runs. */
  readonly owner?: Actor | undefined;
  /** A further test, for what no index holds. */
  readonly where?: ((run: Run) => boolean | Promise<boolean>) | undefined;
}

/** A run's next version, and further steps for the same transaction. */
export interface RunUpdate {
  readonly run: RunRecord;
  readonly steps?: readonly Step[];
}

const RUNS = 'run/';
const QUEUE = 'run-queue/';
const byState = (state: RunState) => `run-state/${state}/`;
const byOwner = (owner: string) => `run-owner/${owner}/`;
const currentKey = (actor: Actor, upstream: string) => `run-current/${callerId(actor, upstream)}`;

/** How long another replica may take to write a run's latest activity. */
const FLUSH_MARGIN = 2 * SECOND;

/** Runs in the store. Each change is a compare-and-set, so exactly one replica makes and audits it. */
export class RunRecords {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  create(id: string, { principal, upstream }: Caller, session: Session | undefined, now: number): RunRecord {
    return {
      id,
      principal: actorOf(principal),
      upstream,
      state: 'open',
      openedAt: timeOf(id),
      lastSeenAt: now,
      calls: 0,
      refusals: 0,
      owner: this.ownerOf(principal),
      session: session && this.#context.keyring.seal(`run ${id}`, session.id),
      cookie: session?.cookie && this.#context.keyring.seal(`cookie ${id}`, session.cookie),
      budgets: [],
      queuedAt: now,
    };
  }

  upstreamSession({ id, session, cookie }: RunRecord): Pick<Session, 'id' | 'cookie'> | undefined {
    const { keyring } = this.#context;
    const opened = session && keyring.open(`run ${id}`, session);
    return opened ? { id: opened, cookie: cookie && keyring.open(`cookie ${id}`, cookie) } : undefined;
  }

  async find(id: string): Promise<RunRecord | undefined> {
    return isId(id) ? (await this.#read(id))?.value : undefined;
  }

  /** Stores a new session's run, whose opening the caller has audited. */
  async insert(run: RunRecord): Promise<void> {
    await this.#context.store.transact([absent(RUNS + run.id), ...this.#toWrite(undefined, run)]);
  }

  /** Applies `revise` to the latest version of the run. If `revise` returns undefined, nothing changes. */
  async update(
    id: string,
    revise: (run: RunRecord | undefined) => RunUpdate | undefined | Promise<RunUpdate | undefined>,
    audited = false,
  ): Promise<RunRecord | undefined> {
    const { store } = this.#context;
    for (;;) {
      const stored = await this.#read(id);
      const before = stored?.value;
      const update = await revise(before);
      if (!update) return before;
      const { run, steps = [] } = update;
      const all = [stored?.unchanged ?? absent(RUNS + id), ...this.#toWrite(before, run), ...steps];
      if (before?.state === 'open' && run.state !== 'open' && !run.session) {
        all.push({ op: 'delete', key: currentKey(run.principal, run.upstream) });
        all.push(...(await toExpireCounters(store, id, this.#expiry(run))));
      }
      if (await store.transact(all)) continue;
      const wasOpen = before?.state === 'open';
      if (before ? !wasOpen && run.state === 'open' : !audited) this.audit(run, 'opened');
      if ((wasOpen || !before) && run.state !== 'open') this.audit(run, run.state);
      return run;
    }
  }

  /** The open run of a caller without a session, which all replicas agree on. */
  async current(caller: Caller): Promise<string> {
    const { store, clock } = this.#context;
    const key = currentKey(caller.principal, caller.upstream);
    for (;;) {
      const pointer = await read<string>(store, key);
      if (pointer) {
        const run = await this.update(pointer.value, (found) => this.#abandonIfIdle(found, 0));
        if (run?.state === 'open') return run.id;
        await store.transact([
          pointer.unchanged,
          { op: 'delete', key },
          ...(run ? [] : [toDropCounters(pointer.value)]),
        ]);
      }
      const run = this.create(newId(clock()), caller, undefined, clock());
      if (await store.transact([absent(key), put(key, run.id), ...this.#toWrite(undefined, run)])) continue;
      this.audit(run, 'opened');
      return run.id;
    }
  }

  audit(run: Run, event: 'opened' | 'evicted' | Exclude<RunState, 'open'>): void {
    const about = { run: run.id, ...run.principal, upstream: run.upstream };
    const ending = { reason: event, durationMs: run.lastSeenAt - run.openedAt };
    this.#context.meter.run(event);
    void this.#context.audit.append(
      event === 'opened' ? { event: 'run.opened', ...about } : { event: 'run.closed', ...about, ...ending },
    );
  }

  /** Abandons the runs that have been idle for too long, a page at a time, whichever replica opened them. */
  async *reap(): AsyncGenerator<void> {
    const { store, clock, options } = this.#context;
    const horizon = QUEUE + timeKey(clock() - options.runs.idle - FLUSH_MARGIN);
    const revise = (run: RunRecord | undefined) => {
      if (run?.state !== 'open') return undefined;
      return this.#abandonIfIdle(run, FLUSH_MARGIN) ?? { run: { ...run, queuedAt: run.lastSeenAt } };
    };
    for await (const entries of scan(store, { prefix: QUEUE, limit: 100 })) {
      const due = entries.filter(({ key }) => key < horizon);
      await Promise.all(due.map(({ key }) => this.update(key.slice(key.lastIndexOf('/') + 1), revise)));
      if (due.length < entries.length) return;
      yield;
    }
  }

  /** Lists runs, newest first. */
  list(query: RunQuery): Promise<Page<Run>> {
    const { owner, state, where } = query;
    const prefix = owner ? byOwner(this.ownerOf(owner)) : state ? byState(state) : RUNS;
    return page(this.#context.store, { prefix, descending: true }, query, async ({ key, value }) => {
      if (state && JSON.parse(value) !== state) return undefined;
      const run =
        prefix === RUNS ? (JSON.parse(value) as RunRecord) : await this.find(key.slice(prefix.length));
      return run && (!where || (await where(run))) ? summarise(run) : undefined;
    });
  }

  countOpen(): Promise<number> {
    return this.#context.store.count(byState('open'));
  }

  countOf(owner: string): Promise<number> {
    return this.#context.store.count(byOwner(owner));
  }

  async allOf(owner: string): Promise<Stored<RunRecord>[]> {
    const index = await entriesUnder(this.#context.store, byOwner(owner));
    const runs = await Promise.all(index.map(({ key }) => this.#read(key.slice(byOwner(owner).length))));
    return runs.filter((run) => run !== undefined);
  }

  toDelete(run: RunRecord): Step[] {
    return [RUNS + run.id, ...indexKeys(run)].map((key) => ({ op: 'delete', key }));
  }

  #read(id: string): Promise<Stored<RunRecord> | undefined> {
    return read(this.#context.store, RUNS + id);
  }

  ownerOf(actor: Actor): string {
    return fingerprint(this.#context.personKey(actor));
  }

  #abandonIfIdle(run: RunRecord | undefined, margin: number): RunUpdate | undefined {
    const now = this.#context.clock();
    if (run?.state !== 'open' || now - run.lastSeenAt < this.#context.options.runs.idle + margin)
      return undefined;
    return { run: { ...run, state: 'abandoned', endedAt: now } };
  }

  /** When a run's records expire. A stopped session's stay for as long as its id is valid. */
  #expiry({ id, state, endedAt, queuedAt }: RunRecord): number {
    const { idle, retention, sessionLifetime } = this.#context.options.runs;
    // The reaper ends or renews an open run long before this, unless no gateway is running.
    if (endedAt === undefined) return queuedAt + idle + Math.max(sessionLifetime, DAY);
    return Math.max(endedAt + retention, state === 'stopped' ? (sessionEnd(id) ?? 0) : 0);
  }

  #toWrite(before: RunRecord | undefined, run: RunRecord): Step[] {
    const expiresAt = this.#expiry(run);
    const steps = [put(RUNS + run.id, run, expiresAt)];
    if (before?.state === run.state && before.queuedAt === run.queuedAt) return steps;
    const keys = indexKeys(run);
    for (const key of before ? indexKeys(before) : [])
      if (!keys.includes(key)) steps.push({ op: 'delete', key });
    return [...steps, ...keys.map((key) => put(key, run.state, expiresAt))];
  }
}

function indexKeys({ id, state, owner, queuedAt }: RunRecord): string[] {
  const keys = [byState(state) + id, byOwner(owner) + id];
  return state === 'open' ? [...keys, `${QUEUE}${timeKey(queuedAt)}/${id}`] : keys;
}

/** Whether a run has ended for good. An abandoned run reopens if its session is used again. */
export function isOver({ state, session }: RunRecord): boolean {
  return state !== 'open' && (state !== 'abandoned' || session === undefined);
}

export function summarise(record: RunRecord): Run {
  const {
    owner: _owner,
    session: _session,
    cookie: _cookie,
    budgets: _budgets,
    queuedAt: _queuedAt,
    ...run
  } = record;
  return run;
}
