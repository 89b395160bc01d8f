import type { AuditEntry, Outcome } from '../../core/audit-entry.ts';
import type { Actor } from '../../core/principal.ts';
import { mayBeConcealed } from '../../core/reasons.ts';
import type { Step, Store } from '../../store/store.ts';
import { newId } from '../keys.ts';
import { put, scan } from '../records.ts';

export const VERDICTS = ['allowed', 'refused'] as const;
export type Verdict = (typeof VERDICTS)[number];

export const TIMELINES = 'calls/';
const MAX_TEXT = 256;
const CALLS_PER_FLUSH = 50;
const FLUSHES_KEPT = 100;
const CALLS_SHOWN = 100;

/** One call. It leaves out the fields of an audit entry that can hold argument values. */
export interface CallSummary extends Pick<
  AuditEntry,
  'event' | 'callId' | 'capability' | 'reason' | 'durationMs'
> {
  readonly at: number;
  /** Orders the calls that one replica saw in one millisecond. */
  readonly turn: number;
  readonly verdict: Verdict;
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

/** The call with the reason that its caller was given, so that names cannot be probed. */
export function withConcealedReason(call: CallSummary): CallSummary {
  return mayBeConcealed(call.reason) ? { ...call, reason: 'policy_denied' } : call;
}

let turn = 0;

export function summariseCall(entry: AuditEntry, outcome: Outcome | undefined, at: number): CallSummary {
  const { callId, capability, method } = entry;
  const { event, reason, durationMs } = outcome ?? entry;
  const wasHeld = entry.approvedBy !== undefined || Boolean(reason?.startsWith('approval_'));
  return {
    at,
    turn: turn++,
    verdict: event === 'denied' || event === 'refused' ? 'refused' : 'allowed',
    event,
    callId,
    capability: capability && shownAs(capability, wasHeld),
    method: method && clip(method),
    reason,
    durationMs,
    decidedBy: entry.approvedBy ?? entry.deniedBy,
  };
}

/** The latest items of each verdict, kept apart so that a flood of one cannot push out the other. */
export class RecentItems<Item> {
  readonly #items: Record<Verdict, Item[]> = { allowed: [], refused: [] };
  readonly #size: number;

  constructor(size: number) {
    this.#size = size;
  }

  add(verdict: Verdict, item: Item): void {
    const items = this.#items[verdict];
    if (items.push(item) === 2 * this.#size) items.splice(0, this.#size);
  }

  /** Writes each verdict's items as one record, and keeps the last `keep` such records. */
  toAppend(prefix: string, id: string, keep: number | undefined, expiresAt: number): Step[] {
    return VERDICTS.filter((verdict) => this.#items[verdict].length > 0).flatMap((verdict): Step[] => {
      const append = put(`${prefix}${verdict}/${id}`, this.#items[verdict].slice(-this.#size), expiresAt);
      return keep ? [append, { op: 'trim', prefix: `${prefix}${verdict}/`, keep }] : [append];
    });
  }
}

export type Timeline = RecentItems<CallSummary>;
export const newTimeline = (): Timeline => new RecentItems(CALLS_PER_FLUSH);

export function toExtend(run: { id: string; calls: number }, calls: Timeline, now: number, ttl: number) {
  const keep = run.calls > FLUSHES_KEPT ? FLUSHES_KEPT : undefined;
  return calls.toAppend(`${TIMELINES}${run.id}/`, newId(now), keep, now + ttl);
}

export const toDropTimeline = (run: string): Step => ({ op: 'trim', prefix: `${TIMELINES}${run}/`, keep: 0 });

/** A run's latest calls of each verdict, newest first. */
export async function readTimeline(store: Store, run: string): Promise<CallSummary[]> {
  const latest = async (verdict: Verdict) => {
    const calls: CallSummary[] = [];
    const range = { prefix: `${TIMELINES}${run}/${verdict}/`, descending: true, limit: 20 };
    for await (const entries of scan(store, range)) {
      for (const { value } of entries) calls.push(...(JSON.parse(value) as CallSummary[]).reverse());
      if (calls.length >= CALLS_SHOWN) break;
    }
    return calls.slice(0, CALLS_SHOWN);
  };
  const calls = (await Promise.all(VERDICTS.map(latest))).flat();
  return calls.sort((one, other) => other.at - one.at || other.turn - one.turn);
}
