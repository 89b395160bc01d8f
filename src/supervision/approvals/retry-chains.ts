import { DAY, HOUR } from '../../core/clock.ts';
import type { Actor } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { Step } from '../../store/store.ts';
import type { Quotas } from '../budgets/quotas.ts';
import type { Context } from '../context.ts';
import { fingerprint } from '../keys.ts';
import { absent, put, read } from '../records.ts';
import type { Charge, Continuation, SupervisedCall } from '../supervision.ts';
import type { ApprovalRecords } from './approval-records.ts';
import { bindCall } from './bound-call.ts';
import type { Deciders } from './deciders.ts';

/** The official client gives up after as many. */
export const MAX_RETRIES = 10;

/** What the store holds about one call of a chain, for the retry that continues it. */
interface RetryChain {
  readonly retries: number;
  readonly deadline: number;
  /** The id of the approval that released the chain's first call. */
  readonly approval?: string | undefined;
}

const chainKey = (callId: string) => `retry-chain/${fingerprint(callId)}`;

/** The record outlasts any `requestState` of its call, or a late retry would be taken for a first one. */
const toStore = (callId: string, chain: RetryChain): Step =>
  put(chainKey(callId), chain, chain.deadline + DAY);

/** The step that lets retries of an approved call find its approval. A used approval is kept for this hour. */
export function toStartChain({ callId }: SupervisedCall, approval: string, now: number): Step {
  return toStore(callId, { retries: 0, deadline: now + HOUR, approval });
}

/** Lets the retries that answer `input_required` run on the approval and budgets of their first call. */
export class RetryChains {
  readonly #context: Context;
  readonly #approvals: ApprovalRecords;
  readonly #deciders: Deciders;
  readonly #quotas: Quotas;

  constructor(context: Context, approvals: ApprovalRecords, deciders: Deciders, quotas: Quotas) {
    this.#context = context;
    this.#approvals = approvals;
    this.#deciders = deciders;
    this.#quotas = quotas;
  }

  /** Undefined means that the retry counts as a new call, which is held and charged like any other. */
  async charge(call: SupervisedCall, { id, expiresAt }: Continuation): Promise<Charge | Refusal | undefined> {
    const { store, clock } = this.#context;
    // A first call that needed no approval stores nothing, so the expiry of its state is the deadline.
    const chain = (await read<RetryChain>(store, chainKey(id)))?.value ?? { retries: 0, deadline: expiresAt };
    if (chain.retries >= MAX_RETRIES || chain.deadline <= clock()) return undefined;
    const approvedBy = await this.#approverOf(call, chain);
    if (!approvedBy && call.obligations.approvers.length > 0) return undefined;
    const used = `continued/${fingerprint(id)}`;
    const next = toStore(call.callId, { ...chain, retries: chain.retries + 1 });
    const spend = [absent(used), put(used, true, expiresAt + HOUR), next];
    const grant = { approvedBy, spend, refund: [{ op: 'delete', key: used } as const] };
    return this.#quotas.spend(call, { ...call.obligations, budgets: [] }, grant);
  }

  /** The chain's approver, if this is the call that they approved and they could still approve it. */
  async #approverOf(call: SupervisedCall, { approval }: RetryChain): Promise<Actor | undefined> {
    const grant = approval === undefined ? undefined : (await this.#approvals.find(approval))?.value;
    const isSameCall =
      grant && grant.callKey === bindCall(call, this.#context.options.approvals.ignoreMeta).callKey;
    return isSameCall ? this.#deciders.approverOf(grant, call.obligations) : undefined;
  }
}
