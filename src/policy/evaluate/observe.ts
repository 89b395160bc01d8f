import type { WouldRefuse } from '../../core/findings.ts';
import { Refusal } from '../../core/refusal.ts';
import { evaluate } from './evaluate.ts';
import type { AuthorizedCall } from './evaluate.ts';
import type { Budget } from './obligations.ts';

/** What one observing guard makes of a call that is allowed. */
export interface Observation {
  readonly wouldRefuse: WouldRefuse | undefined;
  /** What the call counts against. */
  readonly budgets: readonly Budget[];
}

/** The call as each observing guard sees it. Its entries have let it through, so only that guard is left to judge. */
export function observedCalls(call: AuthorizedCall): AuthorizedCall[] {
  const requirement = { ...call.requirement, entries: [], readsMarks: false };
  return call.access.observers.map((access) => ({ ...call, access, requirement }));
}

/** Evaluates one of `observedCalls`, just as if its guard were enforced. */
export function observe(call: AuthorizedCall, marks: ReadonlySet<string>): Observation {
  const by = call.access.guards[0]?.label ?? '';
  const permitted = call.access.permit(call.capability);
  const verdict = permitted instanceof Refusal ? permitted : evaluate(call, marks);
  if (verdict instanceof Refusal) return { wouldRefuse: { by, reason: verdict.reason }, budgets: [] };
  const wouldRefuse = verdict.approvers.length > 0 ? { by, reason: 'approval_pending' as const } : undefined;
  return { wouldRefuse, budgets: verdict.budgets };
}
