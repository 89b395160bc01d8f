import type { AuditEntry, Outcome } from '../../core/audit-entry.ts';
import type { Actor } from '../../core/principal.ts';
import { mayBeConcealed } from '../../core/reasons.ts';
import type { Step, Store } from '../../store/store.ts';
import { newId, timeKey, timeOf } from '../keys.ts';
import { put, scan } from '../records.ts';

export const VERDICTS = ['allowed', 'held', 'refused'] as const;
export type Verdict = (typeof VERDICTS)[number];

export const TIMELINES = 'calls/';
const MAX_TEXT = 256;
/** A run keeps all of its calls until it has had this many, and then only its latest flushes. */
const CALLS_KEPT_WHOLE = 1000;
const CALLS_PER_FLUSH = { whole: 200, later: 50 };
const FLUSHES_KEPT = 100;

/** One call. It leaves out the fields of an audit entry that can hold argument values. */
export interface CallSummary extends Pick<
  AuditEntry,
  'event' | 'callId' | 'endpoint' | 'capability' | 'calledAs' | 'reason' | 'by' | 'durationMs'
> {
  /** When the call ended or, while it runs, began. */
  readonly at: number;
  /** Orders the calls that one replica saw in one millisecond. */
  readonly turn: number;
  readonly verdict: Verdict;
  /** The member that an endpoint chose, or the endpoint if none has the name. */
  readonly member?: string | undefined;
  readonly method: string | undefined;
  readonly decidedBy: Actor | undefined;
}

/** Shortens a name that a caller chose. It copies, because a V8 slice keeps the whole string in memory. */
function clip(text: string): string {
  return text.length > MAX_TEXT ? structuredClone(`${text.slice(0, MAX_TEXT)}…`) : text;
}

/** Cuts a resource's label after the URI scheme, because the rest is the argument of the read. */
export function withoutArguments(label: string): string {
  return label.startsWith('resource:') ? `${label.split(':', 2).join(':')}:…` : label;
}

/** A capability as anyone may see it. A held call's arguments are for its caller and its approvers alone. */
export function shownAs(label: string, wasHeld: boolean): string {
  return clip(wasHeld ? withoutArguments(label) : label);
}

/** The call with the reason that its caller was given and the name that they used, so that neither names nor the policy can be probed. */
export function withConcealedReason(call: CallSummary): CallSummary {
  if (!mayBeConcealed(call.reason)) return { ...call, by: undefined };
  const asCalled = { capability: call.calledAs ?? call.capability, calledAs: undefined, member: undefined };
  return { ...call, ...asCalled, by: undefined, reason: 'policy_denied' };
}

function verdictOf({ event, reason, detail }: AuditEntry): Verdict {
  if (reason === 'approval_pending' && detail !== 'too_many_pending') return 'held';
  return event === 'denied' || event === 'refused' ? 'refused' : 'allowed';
}

let turn = 0;

export function summariseCall(entry: AuditEntry, outcome: Outcome | undefined, at: number): CallSummary {
  const { callId, endpoint, capability, calledAs, method } = entry;
  const { event, reason, durationMs } = outcome ?? entry;
  const wasHeld = entry.approvedBy !== undefined || Boolean(reason?.startsWith('approval_'));
  return {
    at,
    turn: turn++,
    verdict: verdictOf(entry),
    event,
    callId,
    endpoint,
    member: endpoint && entry.upstream,
    capability: capability && shownAs(capability, wasHeld),
    calledAs: calledAs && shownAs(calledAs, wasHeld),
    method: method && clip(method),
    reason,
    by: entry.by,
    durationMs,
    decidedBy: entry.approvedBy ?? entry.deniedBy,
  };
}

/** The latest items of each verdict, kept apart so that a flood of one cannot push out the other. */
export class RecentItems<Item> {
  readonly #items: Record<Verdict, Item[]> = { allowed: [], held: [], refused: [] };
  /** Whether there were more items than are kept. */
  isSample = false;
  readonly #size: number;

  constructor(size: number) {
    this.#size = size;
  }

  add(verdict: Verdict, item: Item): void {
    const items = this.#items[verdict];
    if (items.push(item) > this.#size) this.isSample = true;
    if (items.length === 2 * this.#size) items.splice(0, this.#size);
  }

  /** Writes each verdict's items as one record, and keeps the last `keep` such records. */
  toAppend(
    prefix: string,
    id: string,
    keep: number | undefined,
    expiresAt: number,
    size = this.#size,
  ): Step[] {
    return VERDICTS.filter((verdict) => this.#items[verdict].length > 0).flatMap((verdict): Step[] => {
      const append = put(`${prefix}${verdict}/${id}`, this.#items[verdict].slice(-size), expiresAt);
      return keep ? [append, { op: 'trim', prefix: `${prefix}${verdict}/`, keep }] : [append];
    });
  }
}

export type Timeline = RecentItems<CallSummary>;
export const newTimeline = (): Timeline => new RecentItems(CALLS_PER_FLUSH.whole);

export function toExtend(run: { id: string; calls: number }, calls: Timeline, now: number, ttl: number) {
  const prefix = `${TIMELINES}${run.id}/`;
  return run.calls > CALLS_KEPT_WHOLE
    ? calls.toAppend(prefix, newId(now), FLUSHES_KEPT, now + ttl, CALLS_PER_FLUSH.later)
    : calls.toAppend(prefix, newId(now), undefined, now + ttl);
}

export const toDropTimeline = (run: string): Step => ({ op: 'trim', prefix: `${TIMELINES}${run}/`, keep: 0 });

/** Sorts as the calls began. A refusal's `durationMs` is not the upstream's time, so it counts from its end. */
export function positionOf({ at, durationMs = 0, verdict, turn: order }: CallSummary): string {
  return `${timeKey(verdict === 'allowed' ? at - durationMs : at)}.${timeKey(order)}`;
}

export const latestFirst = (calls: readonly CallSummary[]) =>
  calls
    .map((call) => ({ call, position: positionOf(call) }))
    .sort((one, other) => (one.position < other.position ? 1 : -1))
    .map(({ call }) => call);

/** The last `limit` calls of each verdict that a run began before a position, the latest first. */
export async function readTimeline(
  store: Store,
  run: string,
  limit: number,
  before = '~',
): Promise<CallSummary[]> {
  const latest = async (verdict: Verdict) => {
    const prefix = `${TIMELINES}${run}/${verdict}/`;
    let calls: CallSummary[] = [];
    for await (const entries of scan(store, { prefix, descending: true, limit: Math.min(limit + 1, 20) })) {
      const read = entries.flatMap(({ value }) => JSON.parse(value) as CallSummary[]);
      calls = latestFirst([...calls, ...read.filter((call) => positionOf(call) < before)]).slice(0, limit);
      // No call in an earlier flush can have begun after that flush.
      const last = calls[limit - 1];
      if (last && timeOf(entries.at(-1)?.key.slice(prefix.length) ?? '') < timeOf(positionOf(last))) break;
    }
    return calls;
  };
  return latestFirst((await Promise.all(VERDICTS.map(latest))).flat());
}
