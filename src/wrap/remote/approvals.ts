import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import { bindCall } from '../../supervision/approvals/bound-call.ts';
import { MAX_RETRIES } from '../../supervision/approvals/retry-chains.ts';
import type { Charge, SupervisedCall } from '../../supervision/supervision.ts';

const OTHER_APPROVERS = new Refusal(
  'approval_pending',
  'this call has not run because it has just come to need another approval; repeat it.',
);

/** An approval that the gateway has given, as the retries of its call inherit it. */
interface RemoteGrant {
  readonly approvedBy: Actor;
  readonly approvers: Obligations['approvers'];
  readonly callKey: string;
  readonly retries: number;
}

interface ApprovalParts {
  readonly ask: (call: SupervisedCall) => Promise<Actor | Refusal>;
  /** Spends a call's budgets and sets its marks. */
  readonly spend: (call: SupervisedCall) => Promise<Charge | Refusal>;
  readonly ignoreMeta: readonly string[];
}

/** Charges the calls that a person at the gateway decides. Budgets and marks stay on this machine. */
export class RemoteApprovals {
  /** By the id of the call that a retry would continue. */
  readonly #grants = new LRUCache<string, RemoteGrant>({ max: 1000 });
  readonly #parts: ApprovalParts;

  constructor(parts: ApprovalParts) {
    this.#parts = parts;
  }

  async charge(call: SupervisedCall): Promise<Charge | Refusal> {
    const { callKey } = bindCall(call, this.#parts.ignoreMeta);
    const grant = this.#inherit(call, callKey) ?? (await this.#ask(call, callKey));
    if (grant instanceof Refusal) return grant;
    // The controls and the marks may have changed while the person decided.
    const obligations = await call.review();
    if (obligations instanceof Refusal) return obligations;
    if (!covers(grant, obligations)) return OTHER_APPROVERS;
    const charge = await this.#parts.spend({ ...call, obligations: { ...obligations, approvers: [] } });
    if (charge instanceof Refusal) return charge;
    this.#grants.set(call.callId, grant);
    return { approvedBy: grant.approvedBy, refund: () => charge.refund() };
  }

  /** A retry that answers `input_required` runs on the approval of its first call, once. */
  #inherit({ continues, obligations }: SupervisedCall, callKey: string): RemoteGrant | undefined {
    const grant = continues && this.#grants.get(continues.id);
    if (!grant) return undefined;
    this.#grants.delete(continues.id);
    const holds = grant.callKey === callKey && grant.retries < MAX_RETRIES && covers(grant, obligations);
    return holds ? { ...grant, retries: grant.retries + 1 } : undefined;
  }

  async #ask(call: SupervisedCall, callKey: string): Promise<RemoteGrant | Refusal> {
    const { obligations } = call;
    // Nobody is asked about a call for which no budget is left.
    const budgetsAlone = { ...obligations, approvers: [], marks: [] };
    const trial = await this.#parts.spend({ ...call, continues: undefined, obligations: budgetsAlone });
    if (trial instanceof Refusal) return trial;
    await trial.refund();
    const approvedBy = await this.#parts.ask(call);
    return approvedBy instanceof Refusal
      ? approvedBy
      : { approvedBy, approvers: obligations.approvers, callKey, retries: 0 };
  }
}

const covers = (grant: RemoteGrant, { approvers }: Obligations) =>
  approvers.every((list) => grant.approvers.some((asked) => isDeepStrictEqual(asked, list)));
