import { actorOf } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { NO_OBLIGATIONS } from '../../gate/authorize/authorize.ts';
import { Failure } from '../failure.ts';
import type { AdminServices } from '../services.ts';
import type { Reporter } from './reporter.ts';
import type { ApprovalBody } from './requests.ts';
import type { WrapRun } from './wrap-runs.ts';

export interface Asker {
  /** Checks the key again, under the settings in force. */
  readonly authenticate: () => Promise<Reporter | Failure>;
  /** Aborts when the wrap hangs up. */
  readonly signal: AbortSignal;
}

/** Holds a wrap's call as the gate holds one of its own. The answer that says `approvedBy` spends the approval. */
export async function holdCall(
  { principal, upstream, session }: WrapRun,
  { callId, capability, arguments: args, meta, approvers }: ApprovalBody,
  { authenticate, signal }: Asker,
  { supervision }: AdminServices,
) {
  const obligations = { ...NO_OBLIGATIONS, approvers };
  async function review() {
    const reporter = await authenticate();
    const halt =
      reporter instanceof Failure
        ? 'paused'
        : reporter.controls.find((control) => control.halt && control.coversUpstream(upstream))?.halt;
    return halt
      ? new Refusal(halt, `an operator has ${halt} this agent, so the call was not run.`)
      : obligations;
  }
  const call = { callId, requestId: callId, run: session.run, principal, upstream, capability, args, meta };
  const charge = await supervision.charge({
    ...call,
    obligations,
    continues: undefined,
    hold: () => signal,
    review,
  });
  if (!(charge instanceof Refusal)) return { approvedBy: charge.approvedBy && actorOf(charge.approvedBy) };
  const { reason, message, particulars } = charge;
  return { refusal: { reason, message, detail: particulars.detail, decidedBy: particulars.decidedBy } };
}
