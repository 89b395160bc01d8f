import { actorOf, principalKey } from '../../core/principal.ts';
import type { Actor, Principal } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import { ADMIN_PERMISSIONS } from '../../policy/evaluate/obligations.ts';
import { cursorOf } from './approval-records.ts';
import type { Approval, ApprovalRecords } from './approval-records.ts';
import { auditedChange } from '../audited-change.ts';
import type { Context } from '../context.ts';
import type { Decider, Deciders } from './deciders.ts';
import type { Page, PageQuery } from '../records.ts';
import { readTimeline, withConcealedReason, withoutArguments } from '../activity/timeline.ts';
import type { CallSummary } from '../activity/timeline.ts';
import { timeKey } from '../keys.ts';

const MAX_REASON = 1000;
/** A page of approvals ends once its arguments come to this many characters. */
const MAX_PAGE_ARGUMENTS = 8 * 2 ** 20;
const MAX_COUNTED = 1000;
const CALLS_BEFORE = 3;

export interface PendingApproval extends Omit<
  Approval,
  'callKey' | 'state' | 'rules' | 'decider' | 'deciderIdentity' | 'reason' | 'superseded' | 'digest'
> {
  readonly own: boolean;
  readonly mayDecide: boolean;
  /** Canonical JSON text. It, `meta` and the digest are only for the caller and for those who may decide. */
  readonly arguments: string | undefined;
  /** Canonical JSON text of the part of `_meta` that the approval covers, if there is any. */
  readonly meta: string | undefined;
  readonly digest: string | undefined;
}

/** What the store says of an approval now. It can be read for an hour after its decision lapses. */
export interface ApprovalStatus extends Pick<
  Approval,
  'id' | 'principal' | 'upstream' | 'capability' | 'expiresAt'
> {
  /** `used` has released its call, `lapsed` was approved and never used, and `outdated` was opened under other rules. */
  readonly state: Approval['state'] | 'lapsed' | 'outdated';
  readonly decidedBy: Actor | undefined;
  readonly reason: string | undefined;
  /** Whether a request is waiting for it, on any replica. */
  readonly waiting: boolean;
  /** The last calls of its run from before it was held, the latest first. */
  readonly before: CallSummary[];
}

export interface Ruling {
  readonly decision: 'approve' | 'deny';
  readonly digest: string;
  readonly reason?: string | undefined;
}

export type RulingOutcome =
  | 'decided'
  | 'not_found'
  | 'forbidden'
  | 'digest_mismatch'
  | 'already_decided'
  | 'expired';

/** Pending approvals as people see and decide them. */
export class Inbox {
  readonly #context: Context;
  readonly #approvals: ApprovalRecords;
  readonly #deciders: Deciders;

  constructor(context: Context, approvals: ApprovalRecords, deciders: Deciders) {
    this.#context = context;
    this.#approvals = approvals;
    this.#deciders = deciders;
  }

  /** The user's own, those that they may decide and, for a holder of gatehouse:view, the rest without arguments. */
  async list(user: Principal, query: PageQuery): Promise<Page<PendingApproval>> {
    const found = await this.#approvals.list(query, (each) => this.#isVisible(each, user));
    const items: PendingApproval[] = [];
    let size = 0;
    for (const approval of found.items) {
      const shown = await this.#show(approval, user);
      items.push(shown);
      size += (shown.arguments?.length ?? 0) + (shown.meta?.length ?? 0);
      if (size > MAX_PAGE_ARGUMENTS) return { items, nextCursor: cursorOf(approval) };
    }
    return { items, nextCursor: found.nextCursor };
  }

  /** A pending approval, if the user's list has it. */
  async get(id: string, user: Principal): Promise<PendingApproval | undefined> {
    const approval = (await this.#approvals.find(id))?.value;
    const isListed = approval && this.#isVisible(approval, user) && this.#approvals.isOpen(approval);
    return isListed ? this.#show(approval, user) : undefined;
  }

  /** How many approvals `list` has for the user, on all of its pages. */
  async count(user: Principal): Promise<number> {
    let [total, cursor]: [number, string?] = [0];
    do {
      const found = await this.#approvals.list({ cursor, limit: MAX_COUNTED }, (each) =>
        this.#isVisible(each, user),
      );
      [total, cursor] = [total + found.items.length, found.nextCursor];
    } while (cursor && total < MAX_COUNTED);
    return total;
  }

  /** The status of an approval that the user may see, pending or not. */
  async status(id: string, user: Principal): Promise<ApprovalStatus | undefined> {
    const approval = (await this.#approvals.find(id))?.value;
    if (!approval || !this.#isVisible(approval, user)) return undefined;
    const { principal, upstream, capability, expiresAt, run, openedAt, decider, reason } = approval;
    const mayRead = this.#concerns(approval, user);
    const [waiting, calls] = await Promise.all([
      this.#approvals.hasWaiter(approval),
      readTimeline(this.#context.store, run, CALLS_BEFORE, timeKey(openedAt)),
    ]);
    const before = calls.slice(0, CALLS_BEFORE);
    return {
      id,
      principal,
      upstream,
      capability: mayRead ? capability : withoutArguments(capability),
      expiresAt,
      state: this.#stateOf(approval),
      decidedBy: decider,
      reason: mayRead ? reason : undefined,
      waiting,
      before: user.can(ADMIN_PERMISSIONS.view) ? before : before.map(withConcealedReason),
    };
  }

  async decide(id: string, ruling: Ruling, by: Decider): Promise<RulingOutcome | Refusal> {
    const [approvals, deciders] = [this.#approvals, this.#deciders];
    const stored = await approvals.find(id);
    if (!stored) return 'not_found';
    const { state, digest, callId, run, upstream, kind, capability, principal } = stored.value;
    if (!deciders.mayDecide(stored.value, by)) return 'forbidden';
    if (state !== 'pending' && state !== 'expired') return 'already_decided';
    if (!approvals.isOpen(stored.value)) return 'expired';
    if (digest !== ruling.digest) return 'digest_mismatch';
    const deciderIdentity = ruling.decision === 'approve' ? deciders.seal(stored.value, by) : undefined;
    const reason = ruling.reason?.trim().slice(0, MAX_REASON);
    const call = { callId, run, upstream, kind, capability };
    const action = { action: `approval.${ruling.decision}`, target: id, ...call };
    const outcome = ruling.decision === 'approve' ? 'approved' : 'denied';
    const detail = `for ${principalKey(principal)}`;
    return auditedChange(this.#context, by, { ...action, detail }, async () => {
      const decider = actorOf(by);
      if (await approvals.end(stored, outcome, { decider, deciderIdentity, reason })) return 'decided';
      void this.#context.audit.append({ event: 'admin', ...decider, ...action, reason: 'already_decided' });
      return 'already_decided';
    });
  }

  #stateOf(approval: Approval): ApprovalStatus['state'] {
    const { state, expiresAt, superseded } = approval;
    const isOver = expiresAt <= this.#context.clock();
    if (superseded) return 'outdated';
    if (state === 'approved' && isOver) return 'lapsed';
    if (state !== 'pending' || this.#approvals.isOpen(approval)) return state;
    return isOver ? 'expired' : 'outdated';
  }

  #concerns(approval: Approval, user: Principal): boolean {
    return this.#deciders.isCaller(approval, user) || this.#deciders.mayDecide(approval, user);
  }

  #isVisible(approval: Approval, user: Principal): boolean {
    return user.can(ADMIN_PERMISSIONS.view) || this.#concerns(approval, user);
  }

  async #show(approval: Approval, user: Principal): Promise<PendingApproval> {
    const { callKey: _callKey, state: _state, rules: _rules, digest, ...shown } = approval;
    const mayRead = this.#concerns(approval, user);
    const input = mayRead ? await this.#approvals.inputOf(approval) : undefined;
    const [text, meta] = input?.split('\n') ?? [];
    return {
      ...shown,
      capability: mayRead ? shown.capability : withoutArguments(shown.capability),
      own: this.#deciders.isCaller(approval, user),
      // Arguments that cannot be shown, as after the loss of a secret, cannot be approved either.
      mayDecide: text !== undefined && this.#deciders.mayDecide(approval, user),
      arguments: text,
      meta,
      digest: text && digest,
    };
  }
}
