import { waitAtMost } from '../../core/async/wait.ts';
import { addFindings } from '../../core/findings.ts';
import type { WouldRefuse } from '../../core/findings.ts';
import { Refusal } from '../../core/refusal.ts';
import { needsMarks, NO_MARKS, prepareArguments } from '../../policy/evaluate/evaluate.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import { observe, observedCalls } from '../../policy/evaluate/observe.ts';
import type { Supervision } from '../../supervision/supervision.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import type { Outbound } from '../seals/unseal.ts';
import { spend } from './charge.ts';

/** A store that is slow or down costs a call no more than this, and what it did not tell is not recorded. */
const STORE_WAIT_MS = 250;

/** Adds what the observing guards would have done to a call that is about to go on. It refuses nothing. */
export async function observeCall(
  request: InFlightRequest,
  call: AuthorizedCall,
  obligations: Obligations,
  { continues }: Outbound,
  supervision: Supervision,
): Promise<Obligations> {
  const wouldRefuse: WouldRefuse[] = [];
  const watch = async (observed: AuthorizedCall) => {
    const marks = needsMarks(observed) ? await supervision.marksOf(call.access.principal) : NO_MARKS;
    const seen = marks instanceof Refusal ? marks : await request.context.lease.run(inSteps(observed, marks));
    if (seen instanceof Refusal) return;
    if (seen.wouldRefuse) wouldRefuse.push(seen.wouldRefuse);
    const [budget] = seen.budgets;
    // A retry with input is part of the call that was counted.
    if (!budget || continues) return;
    const charge = await spend(request, call.capability, { budgets: seen.budgets }, supervision);
    if (charge instanceof Refusal && charge.reason === 'budget_exhausted')
      wouldRefuse.push({ by: budget.by, reason: charge.reason });
  };
  await waitAtMost(STORE_WAIT_MS, Promise.allSettled(observedCalls(call).map(watch)));
  return { ...obligations, findings: addFindings(obligations.findings, { wouldRefuse }) };
}

function* inSteps(call: AuthorizedCall, marks: ReadonlySet<string>) {
  yield* prepareArguments(call);
  return observe(call, marks);
}
