import { actorOf } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { Step } from '../../store/store.ts';
import type { Approval, ApprovalRecords } from './approval-records.ts';
import { bindCall } from './bound-call.ts';
import type { Context } from '../context.ts';
import type { Controls } from '../controls/controls.ts';
import type { Deciders } from './deciders.ts';
import { toStartChain } from './retry-chains.ts';
import type { Charge, SupervisedCall } from '../supervision.ts';
import type { Stored } from '../records.ts';
import type { Quotas } from '../budgets/quotas.ts';
import { approvalUrl } from './notices.ts';
import type { Waiter } from './waiters.ts';

/** A timer can fire just before the clock agrees, and a wait as long as the timeout must end in expiry. */
const TIMER_SLACK_MS = 10;

const PENDING = new Refusal(
  'approval_pending',
  'this call has not run because it waits for a person to approve it; repeat it with exactly the same arguments to get the result.',
);
/** The link carries no authority: whoever opens it signs in, and must be an approver. */
const pendingAt = (url: string | undefined) =>
  url
    ? new Refusal(PENDING.reason, `${PENDING.message} An approver can decide it at ${url}`, { data: { url } })
    : PENDING;
const EXPIRED = new Refusal(
  'approval_expired',
  'nobody approved this call in time, so it was not run; ask the user before you try it again.',
);
const ALREADY_RAN = new Refusal(
  'approval_expired',
  'an identical request has used this approval and the call already ran, so do not repeat it.',
  { detail: 'approval_used' },
);
const TOO_MANY = new Refusal(
  'approval_pending',
  'this call has not run and nobody was asked, because too many of your calls wait for approval; repeat it once they are decided.',
  { detail: 'too_many_pending' },
);

/** The request needs another approval than the one that it followed. */
interface Outdated {
  readonly obligations: Obligations;
  /** A grant from someone whom the policy in force does not accept as an approver. */
  readonly unusableId?: string;
}

/** Takes one request from "needs approval" to its charge or its refusal. */
export class Holds {
  readonly #context: Context;
  readonly #approvals: ApprovalRecords;
  readonly #deciders: Deciders;
  readonly #controls: Controls;
  readonly #quotas: Quotas;

  constructor(
    context: Context,
    approvals: ApprovalRecords,
    deciders: Deciders,
    controls: Controls,
    quotas: Quotas,
  ) {
    this.#context = context;
    this.#approvals = approvals;
    this.#deciders = deciders;
    this.#controls = controls;
    this.#quotas = quotas;
  }

  async hold(call: SupervisedCall, waiter: Waiter): Promise<Charge | Refusal> {
    const [, overBudget] = await Promise.all([waiter.checkCancellation(), this.#quotas.check(call)]);
    if (waiter.dropped) return waiter.dropped;
    if (overBudget) return overBudget;
    const bound = bindCall(call, this.#context.options.approvals.ignoreMeta);
    let [obligations, unusableId]: [Obligations, string?] = [call.obligations];
    let rulesBefore: string | undefined;
    // A call that no longer needs approval is left for its repeat, which takes the whole path afresh.
    while (obligations.approvers.length > 0) {
      const rules = this.#context.policy.rulesFor(call);
      // Replacing once per change of rules keeps replicas whose configs differ from undoing each other for ever.
      const need = {
        approvers: obligations.approvers,
        rules,
        replacesOutdated: rules !== rulesBefore,
        unusableId,
      };
      const id = await this.#approvals.join(call, bound, need);
      if (id === undefined) return TOO_MANY;
      const outcome = await this.#follow(call, waiter, id, rules);
      if (!('obligations' in outcome)) return outcome;
      [obligations, unusableId, rulesBefore] = [outcome.obligations, outcome.unusableId, rules];
    }
    return PENDING;
  }

  async #follow(
    call: SupervisedCall,
    waiter: Waiter,
    id: string,
    rules: string,
  ): Promise<Charge | Refusal | Outdated> {
    using _waiting = this.#approvals.markWaiting(id, call.callId);
    for (;;) {
      const [stored, notCancelled] = await Promise.all([
        this.#approvals.find(id),
        waiter.checkCancellation(),
      ]);
      if (waiter.dropped) return waiter.dropped;
      if (!stored) return EXPIRED;
      const approval = stored.value;
      if (
        approval.superseded ||
        (approval.state === 'pending' && rules !== this.#context.policy.rulesFor(call))
      ) {
        const obligations = await call.review();
        return obligations instanceof Refusal ? obligations : { obligations };
      }
      const timeLeft = approval.expiresAt - this.#context.clock();
      switch (approval.state) {
        case 'used':
          return ALREADY_RAN;
        case 'denied':
        case 'expired':
          await this.#approvals.markReported(approval);
          return approval.state === 'denied' ? denied(approval) : EXPIRED;
        case 'approved': {
          const outcome = timeLeft > 0 ? await this.#release(call, waiter, stored, notCancelled) : EXPIRED;
          if (outcome) return outcome;
          break;
        }
        case 'pending':
          if (timeLeft <= (waiter.timedOut ? TIMER_SLACK_MS : 0))
            await this.#approvals.end(stored, 'expired');
          else if (waiter.timedOut) return pendingAt(approvalUrl(this.#context.consoleUrl, id));
          else await waiter.sleep();
      }
    }
  }

  /** Spends the grant. Undefined means that the grant, the controls or a cancellation changed meanwhile. */
  async #release(call: SupervisedCall, waiter: Waiter, grant: Stored<Approval>, notCancelled: Step) {
    // A pause that came before the approval must win, though this replica may not have polled for it yet.
    const sameControls = await this.#controls.refresh();
    const obligations = await call.review();
    if (obligations instanceof Refusal) return obligations;
    const approvedBy = this.#deciders.approverOf(grant.value, obligations);
    if (!approvedBy) return { obligations, unusableId: grant.value.id };
    const { spend, refund } = this.#approvals.toUse(grant);
    const chain = toStartChain(call, grant.value.id, this.#context.clock());
    const singleUse = { approvedBy, spend: [notCancelled, sameControls, ...spend, chain], refund };
    const charge = await this.#quotas.spend(call, obligations, singleUse);
    if (!waiter.dropped || !charge || charge instanceof Refusal) return charge;
    await charge.refund();
    return waiter.dropped;
  }
}

function denied({ decider, reason }: Approval): Refusal {
  const why = reason ? `, saying ${JSON.stringify(reason)}` : '';
  const message = `a person declined this call${why}, so it was not run; do not repeat it.`;
  return new Refusal('approval_denied', message, { decidedBy: decider && actorOf(decider) });
}
