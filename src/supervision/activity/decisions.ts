import type { AuditEntry } from '../../core/audit-entry.ts';
import type { Actor } from '../../core/principal.ts';
import { searchFor } from '../../core/text/search.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import { isId, newId, principalId, timeKey, timeOf } from '../keys.ts';
import { pageSize, put, scan } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';
import { knownCallerId } from './callers.ts';
import type { Callers } from './callers.ts';
import { Chart, MinuteCounts } from './chart.ts';
import type { ChartPoint } from './chart.ts';
import { withConcealedReason, RecentItems, VERDICTS } from './timeline.ts';
import type { CallSummary, Verdict } from './timeline.ts';

export const DECISIONS = 'decisions/';
/** Each person's latest decisions are kept apart as well, where nobody else's can push them out. */
export const DECISIONS_OF = 'decisions-of/';
/** When a flush last had more decisions than it keeps. */
const SAMPLED_AT = 'decisions-sampled';
const SHARED = { perFlush: 200, flushes: 300 };
const PERSONAL = { perFlush: 10, flushes: 50 };
const MAX_PEOPLE_SEARCHED = 20;
const MAX_CHARTED = 10_000;
/** The characters of each verdict's records that one request reads: some 3,000 decisions. */
const MAX_SCANNED = 2 ** 20;

interface StoredDecision extends Partial<Actor>, Pick<AuditEntry, 'run' | 'upstream' | 'count'> {
  readonly call: CallSummary;
}

export interface RecentDecision extends Omit<StoredDecision, 'call'>, CallSummary {
  readonly id: string;
  /** The id of the known caller, unless there was no good token. */
  readonly caller?: string | undefined;
}

export interface DecisionQuery extends PageQuery {
  readonly verdict?: Verdict | undefined;
  readonly upstream?: string | undefined;
  readonly reason?: string | undefined;
  readonly run?: string | undefined;
  readonly person?: string | undefined;
  /** Part of a capability, email, sub, client or reason, in any case. */
  readonly search?: string | undefined;
  /** Lists only this person's decisions, with the reasons that their agents were given. */
  readonly owner?: Actor | undefined;
}

export interface DecisionPage extends Page<RecentDecision> {
  /** Decisions from before this time may be missing. */
  readonly completeSince?: number | undefined;
}

export interface DecisionChart {
  readonly items: ChartPoint[];
  /** False where only the decisions that are still kept could be counted. */
  readonly exact: boolean;
}

interface DecisionScan {
  readonly found: RecentDecision[];
  /** The last record that was read, where older ones were left for another request. */
  readonly stoppedAt?: string;
}

const verdictsOf = (query: DecisionQuery) => (query.verdict ? [query.verdict] : VERDICTS);
const hasActor = <Some extends Partial<Actor>>(some: Some): some is Some & Actor => some.sub !== undefined;

/** Which member of an endpoint refused a name would tell its caller that the name exists. */
function concealed(stored: StoredDecision): StoredDecision {
  const call = withConcealedReason(stored.call);
  return { ...stored, call, upstream: call.member ?? call.endpoint ?? stored.upstream };
}

/** A sample of the latest decisions, and exact counts per minute. The audit trail has every one. */
export class Decisions {
  #latest = new RecentItems<StoredDecision>(SHARED.perFlush);
  /** By issuer and sub. */
  readonly #personal = new Map<string, Map<string, RecentItems<StoredDecision>>>();
  #counts = new MinuteCounts();
  #unsent: Step[] | undefined;
  readonly #context: Context;
  readonly #callers: Callers;

  constructor(context: Context, callers: Callers) {
    this.#context = context;
    this.#callers = callers;
  }

  record({ run, upstream, issuer, sub, email, client, count }: AuditEntry, call: CallSummary): void {
    const decision = { call, run, upstream, issuer, sub, email, client, count };
    this.#latest.add(call.verdict, decision);
    this.#counts.add(upstream, call.at, call.verdict, count ?? 1);
    if (!this.#context.consoleUrl || issuer === undefined || sub === undefined) return;
    const people = this.#personal.getOrInsertComputed(issuer, () => new Map());
    people.getOrInsertComputed(sub, () => new RecentItems(PERSONAL.perFlush)).add(call.verdict, decision);
  }

  /** Sends what an earlier flush could not, and then what has happened since. */
  async flush(): Promise<void> {
    const { store } = this.#context;
    if (this.#unsent) await store.transact(this.#unsent);
    this.#unsent = undefined;
    if (this.#counts.isEmpty) return;
    await store.transact((this.#unsent = this.#takeSteps()));
    this.#unsent = undefined;
  }

  /** Lists decisions, newest first. */
  async list(query: DecisionQuery): Promise<DecisionPage> {
    const [found, completeSince] = await Promise.all([
      this.#search(query, pageSize(query)),
      this.#completeSince(query),
    ]);
    return { ...found, completeSince };
  }

  /** Counters answer for a verdict and an upstream. Any other filter is counted from the decisions that are kept. */
  async chart(minutes: number, query: DecisionQuery): Promise<DecisionChart> {
    const { store, clock } = this.#context;
    const chart = new Chart(minutes, clock());
    const exact = ![query.search, query.reason, query.run, query.person].some(Boolean);
    if (exact) await chart.addCounters(store, verdictsOf(query), query.upstream);
    const kept = exact ? [] : (await this.#search(query, MAX_CHARTED)).items;
    for (const { at, verdict, count = 1 } of kept) chart.add(at, verdict, count);
    return { items: chart.points, exact };
  }

  #takeSteps(): Step[] {
    const { clock, options } = this.#context;
    const [id, expiresAt] = [newId(clock()), clock() + options.runs.retention];
    const steps = this.#latest.toAppend(DECISIONS, id, SHARED.flushes, expiresAt);
    if (this.#latest.isSample) steps.push(put(SAMPLED_AT, clock(), expiresAt));
    for (const [issuer, people] of this.#personal) {
      for (const [sub, own] of people)
        steps.push(
          ...own.toAppend(`${DECISIONS_OF}${principalId({ issuer, sub })}/`, id, PERSONAL.flushes, expiresAt),
        );
    }
    steps.push(...this.#counts.toStore());
    this.#latest = new RecentItems(SHARED.perFlush);
    this.#counts = new MinuteCounts();
    this.#personal.clear();
    return steps;
  }

  async #completeSince(query: DecisionQuery): Promise<number | undefined> {
    const { store } = this.#context;
    const trimmedAt = async (prefix: string) => {
      if ((await store.count(prefix)) < SHARED.flushes) return 0;
      const [oldest] = await store.list({ prefix, limit: 1 });
      return oldest ? timeOf(oldest.key.slice(prefix.length)) : 0;
    };
    const times = await Promise.all([
      store.get(SAMPLED_AT).then((time) => Number(time ?? 0)),
      ...verdictsOf(query).map((verdict) => trimmedAt(`${DECISIONS}${verdict}/`)),
    ]);
    return Math.max(...times) || undefined;
  }

  async #search(query: DecisionQuery, size: number): Promise<Page<RecentDecision>> {
    if ([query.cursor, query.person].some((id) => id && !isId(id))) return { items: [] };
    const lists = [DECISIONS, ...(await this.#peopleIn(query)).map((person) => `${DECISIONS_OF}${person}/`)];
    const prefixes = lists.flatMap((list) => verdictsOf(query).map((verdict) => `${list}${verdict}/`));
    const scans = await Promise.all(prefixes.map((prefix) => this.#find(prefix, query, size + 1)));
    // Past the point where one scan stopped, the others' finds would leave gaps between them.
    const stoppedAt = scans
      .flatMap((each) => each.stoppedAt ?? [])
      .sort()
      .at(-1);
    const byId = new Map(scans.flatMap(({ found }) => found.map((each) => [each.id, each] as const)));
    const found = [...byId.values()].filter(({ id }) => !stoppedAt || id > stoppedAt);
    const items = found.sort((one, other) => (one.id < other.id ? 1 : -1)).slice(0, size);
    return { items, nextCursor: found.length > size ? items.at(-1)?.id : stoppedAt };
  }

  /** The people whose own decisions a query asks for. */
  async #peopleIn({ owner, person, search }: DecisionQuery): Promise<string[]> {
    const named = owner ? principalId(owner) : person;
    if (named || !search) return named ? [named] : [];
    const { items } = await this.#callers.list({ search, limit: MAX_PEOPLE_SEARCHED });
    return [...new Set(items.map((caller) => caller.person))];
  }

  async #find(prefix: string, query: DecisionQuery, wanted: number): Promise<DecisionScan> {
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
          const seen = owner ? concealed(stored) : stored;
          const id = `${record}.${timeKey(seen.call.turn)}`;
          if (!matches(seen) || (cursor && id >= cursor)) continue;
          const { call, ...about } = seen;
          const caller = hasActor(about) ? knownCallerId(about) : undefined;
          if (found.push({ id, caller, ...about, ...call }) === wanted) return { found };
        }
        scanned += value.length;
        if (scanned > MAX_SCANNED) return { found, stoppedAt: record };
      }
    }
    return { found };
  }

  #filter({
    upstream,
    reason,
    run,
    person,
    search,
    owner,
  }: DecisionQuery): (stored: StoredDecision) => boolean {
    const { personKey } = this.#context;
    const ownerKey = owner && personKey(owner);
    const hasText = searchFor(search);
    return (stored) =>
      (!upstream || stored.upstream === upstream) &&
      (!reason || stored.call.reason === reason) &&
      (!run || stored.run === run) &&
      (!person || (hasActor(stored) && principalId(stored) === person)) &&
      (!owner || (hasActor(stored) && personKey(stored) === ownerKey)) &&
      hasText(
        stored.call.capability,
        stored.call.calledAs,
        stored.call.reason,
        stored.email,
        stored.sub,
        stored.client,
      );
  }
}
