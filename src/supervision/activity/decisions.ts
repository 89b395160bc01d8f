import type { AuditEntry } from '../../core/audit-entry.ts';
import { DAY, MINUTE } from '../../core/clock.ts';
import { foldCase } from '../../core/text/fold.ts';
import type { Actor } from '../../core/principal.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import { isId, newId, timeKey, timeOf } from '../keys.ts';
import { pageSize, scan } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';
import { withConcealedReason, RecentItems, VERDICTS } from './timeline.ts';
import type { CallSummary, Verdict } from './timeline.ts';

export const DECISIONS = 'decisions/';
const MINUTES = 'minute/';
const DECISIONS_PER_FLUSH = 200;
const FLUSHES_KEPT = 300;
/** The characters of each verdict's records that one request reads: some 3,000 decisions. */
const MAX_SCANNED = 2 ** 20;

interface StoredDecision extends Partial<Actor>, Pick<AuditEntry, 'run' | 'upstream' | 'count'> {
  readonly call: CallSummary;
}

export interface RecentDecision extends Omit<StoredDecision, 'call'>, CallSummary {
  readonly id: string;
}

export interface DecisionQuery extends PageQuery {
  readonly verdict?: Verdict | undefined;
  readonly upstream?: string | undefined;
  readonly reason?: string | undefined;
  readonly run?: string | undefined;
  /** Part of a capability, email, sub, client or reason, in any case. */
  readonly search?: string | undefined;
  /** Lists only this person's decisions, with the reasons that their agents were given. */
  readonly owner?: Actor | undefined;
}

interface DecisionScan {
  readonly found: RecentDecision[];
  /** The last record that was read, where older ones were left for another request. */
  readonly stoppedAt?: string;
}

export type ChartPoint = { readonly at: number } & Record<Verdict, number>;

/** A sample of the latest decisions, and exact counts per minute. The audit trail has every one. */
export class Decisions {
  #latest = new RecentItems<StoredDecision>(DECISIONS_PER_FLUSH);
  readonly #minutes = new Map<number, ChartPoint>();
  #unsent: Step[] | undefined;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  record({ run, upstream, issuer, sub, email, client, count }: AuditEntry, call: CallSummary): void {
    this.#latest.add(call.verdict, { call, run, upstream, issuer, sub, email, client, count });
    this.#minutes.getOrInsertComputed(minuteOf(call.at), emptyPoint)[call.verdict] += count ?? 1;
  }

  /** Sends what an earlier flush could not, and then what has happened since. */
  async flush(): Promise<void> {
    const { store, clock, options } = this.#context;
    if (this.#unsent) await store.transact(this.#unsent);
    this.#unsent = undefined;
    if (this.#minutes.size === 0) return;
    this.#unsent = [
      ...this.#latest.toAppend(DECISIONS, newId(clock()), FLUSHES_KEPT, clock() + options.runs.retention),
      ...this.#minutes.values().flatMap(toCount),
    ];
    this.#latest = new RecentItems(DECISIONS_PER_FLUSH);
    this.#minutes.clear();
    await store.transact(this.#unsent);
    this.#unsent = undefined;
  }

  /** Lists decisions, newest first. */
  async list(query: DecisionQuery): Promise<Page<RecentDecision>> {
    if (query.cursor && !isId(query.cursor)) return { items: [] };
    const size = pageSize(query);
    const verdicts = VERDICTS.filter((verdict) => verdict === (query.verdict ?? verdict));
    const scans = await Promise.all(verdicts.map((verdict) => this.#find(verdict, query, size + 1)));
    // Past the point where one verdict's scan stopped, the other's finds would leave gaps between them.
    const stoppedAt = scans
      .flatMap((each) => each.stoppedAt ?? [])
      .sort()
      .at(-1);
    const found = scans.flatMap((each) => each.found).filter(({ id }) => !stoppedAt || id > stoppedAt);
    const items = found.sort((one, other) => (one.id < other.id ? 1 : -1)).slice(0, size);
    return { items, nextCursor: found.length > size ? items.at(-1)?.id : stoppedAt };
  }

  /** One point for each of the last `minutes` minutes, at most a day's, oldest first. */
  async chart(minutes: number): Promise<ChartPoint[]> {
    const { store, clock } = this.#context;
    const length = Math.min(Math.max(Math.floor(minutes) || 1, 1), DAY / MINUTE);
    const first = minuteOf(clock()) - (length - 1) * MINUTE;
    const points = Array.from({ length }, (_, index) => emptyPoint(first + index * MINUTE));
    const after = MINUTES + timeKey(first);
    const counters = await store.list({ prefix: MINUTES, after, limit: 2 * length });
    for (const { key, value } of counters) {
      const [, time = '', verdict] = key.split('/');
      const point = points[(timeOf(time) - first) / MINUTE];
      if (point) point[verdict as Verdict] = Number(value);
    }
    return points;
  }

  async #find(verdict: Verdict, query: DecisionQuery, wanted: number): Promise<DecisionScan> {
    const prefix = `${DECISIONS}${verdict}/`;
    const { cursor, owner } = query;
    const matches = this.#filter(query);
    // Most records hold no match for a narrow filter, and looking is far cheaper than parsing.
    const needles = [query.upstream, query.run, owner ? owner.sub : query.reason].flatMap((each) =>
      each ? JSON.stringify(each) : [],
    );
    const found: RecentDecision[] = [];
    let scanned = 0;
    const range = { prefix, after: cursor ? prefix + cursor : undefined, descending: true, limit: 10 };
    for await (const entries of scan(this.#context.store, range)) {
      for (const { key, value } of entries) {
        const record = key.slice(prefix.length);
        const mayHold = needles.every((needle) => value.includes(needle));
        for (const stored of mayHold ? (JSON.parse(value) as StoredDecision[]).reverse() : []) {
          const seen = owner ? { ...stored, call: withConcealedReason(stored.call) } : stored;
          if (!matches(seen)) continue;
          const { call, ...caller } = seen;
          const id = `${record}.${timeKey(call.turn)}`;
          if ((!cursor || id < cursor) && found.push({ id, ...caller, ...call }) === wanted) return { found };
        }
        scanned += value.length;
        if (scanned > MAX_SCANNED) return { found, stoppedAt: record };
      }
    }
    return { found };
  }

  #filter({ upstream, reason, run, search, owner }: DecisionQuery): (stored: StoredDecision) => boolean {
    const { personKey } = this.#context;
    const person = owner && personKey(owner);
    const part = foldCase(search?.trim() ?? '');
    const hasPart = (field: string | undefined) => field !== undefined && foldCase(field).includes(part);
    return (stored) =>
      (!upstream || stored.upstream === upstream) &&
      (!reason || stored.call.reason === reason) &&
      (!run || stored.run === run) &&
      (!owner || (stored.sub !== undefined && personKey(stored as Actor) === person)) &&
      (!part ||
        [stored.call.capability, stored.call.reason, stored.email, stored.sub, stored.client].some(hasPart));
  }
}

const minuteOf = (time: number) => time - (time % MINUTE);
const emptyPoint = (at: number): ChartPoint => ({ at, allowed: 0, refused: 0 });

function toCount(point: ChartPoint): Step[] {
  return VERDICTS.map((verdict) => {
    const key = `${MINUTES}${timeKey(point.at)}/${verdict}`;
    return { op: 'add', key, by: point[verdict], expiresAt: point.at + DAY };
  });
}
