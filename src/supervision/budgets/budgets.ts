import { HOUR } from '../../core/clock.ts';
import { keyPer } from '../../core/collections/key-per.ts';
import { formatDuration } from '../../core/options.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Budget } from '../../policy/evaluate/obligations.ts';
import type { Step, Store } from '../../store/store.ts';
import { fingerprint, principalId } from '../keys.ts';
import { entriesUnder } from '../records.ts';
import { sessionEnd } from '../runs/run-id.ts';

/** Counters outlive their use by this much, so that a replica whose clock is behind still finds them. */
const CLOCK_MARGIN = HOUR;

const budgetId = keyPer(({ key, per }: Budget) => fingerprint(key, per));
const runPrefix = (run: string) => `budget/run/${run}/`;

/** Whose calls are counted, and when. */
export interface Account {
  readonly principal: Actor;
  readonly run: string;
  readonly now: number;
}

export interface BudgetUse extends Omit<Budget, 'key' | 'by'> {
  readonly used: number;
  /** Absent for a session's budget. */
  readonly resetsAt: number | undefined;
}

function windowEnd(per: number, now: number): number {
  return now - (now % per) + per;
}

export function toSpend(budget: Budget, { principal, run, now }: Account): Step & { op: 'add' } {
  const { per, calls: max } = budget;
  if (per === 'session') {
    // A run without a session has no known end. `toExpireCounters` sets the expiry when that run ends.
    const end = sessionEnd(run);
    const key = runPrefix(run) + budgetId(budget);
    return { op: 'add', key, by: 1, max, expiresAt: end && end + CLOCK_MARGIN };
  }
  const end = windowEnd(per, now);
  const key = `budget/${principalId(principal)}/${budgetId(budget)}/${end}`;
  return { op: 'add', key, by: 1, max, expiresAt: end + Math.min(per, CLOCK_MARGIN) };
}

/** The steps that give an ended run's counters an expiry. */
export async function toExpireCounters(store: Store, run: string, expiresAt: number): Promise<Step[]> {
  return (await entriesUnder(store, runPrefix(run))).map((counter) => ({ op: 'put', ...counter, expiresAt }));
}

export const toDropCounters = (run: string): Step => ({ op: 'trim', prefix: runPrefix(run), keep: 0 });

export async function useOf(store: Store, budget: Budget, account: Account): Promise<BudgetUse> {
  const { guard, calls, per, tools } = budget;
  const used = Number((await store.get(toSpend(budget, account).key)) ?? 0);
  const resetsAt = per === 'session' ? undefined : windowEnd(per, account.now);
  return { guard, calls, per, tools, used, resetsAt };
}

/** The budget that keeps a call back for longest comes first, so that its refusal names the true wait. */
export function longestFirst(budgets: readonly Budget[], now: number): readonly Budget[] {
  if (budgets.length < 2) return budgets;
  const resets = ({ per, calls }: Budget) =>
    per === 'session' || !calls ? Number.MAX_VALUE : windowEnd(per, now);
  return budgets.toSorted((one, other) => resets(other) - resets(one));
}

export function exhausted({ guard, by, calls, per, tools }: Budget, now: number): Refusal {
  const amount = `${calls} ${calls === 1 ? 'call' : 'calls'}${tools ? ` to ${tools.join(', ')}` : ''}`;
  const limit = `the budget of ${amount} per ${per === 'session' ? per : formatDuration(per)} is used up`;
  const detail = `guard ${guard}`;
  if (per === 'session' || calls === 0) {
    const message = `${limit} and does not reset in this session, so stop and tell the user.`;
    return new Refusal('budget_exhausted', message, { detail, by });
  }
  const end = windowEnd(per, now);
  const when = `${new Date(end).toISOString()}, in ${Math.ceil((end - now) / 1000)} seconds`;
  const retryAfterMs = end - now;
  return new Refusal('budget_exhausted', `${limit} and resets at ${when}.`, { detail, by, retryAfterMs });
}
