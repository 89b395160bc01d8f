import type { AuditEntry } from '../../core/audit-entry.ts';
import { capabilityLabel } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import { HOUR } from '../../core/clock.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { Step } from '../../store/store.ts';
import type { ApprovalEvent, Context } from '../context.ts';
import { isId, newId, principalId, timeKey } from '../keys.ts';
import type { SupervisedCall } from '../supervision.ts';
import { absent, page, put, read, scan } from '../records.ts';
import type { Page, PageQuery, Stored } from '../records.ts';
import type { BoundCall } from './bound-call.ts';

export interface Approval extends Omit<BoundCall, 'input'>, Pick<AuditEntry, 'endpoint' | 'calledAs'> {
  readonly id: string;
  readonly state: 'pending' | 'approved' | 'denied' | 'expired' | 'used';
  readonly principal: Actor;
  readonly upstream: string;
  readonly kind: Kind;
  readonly capability: string;
  readonly approvers: Obligations['approvers'];
  /** What `ApprovalPolicy.rulesFor` gave when the approval was opened. */
  readonly rules: string;
  /** The call that opened the approval. */
  readonly callId: string;
  readonly run: string;
  readonly openedAt: number;
  /** The deadline for a decision or, once there is one, the time at which the decision lapses. */
  readonly expiresAt: number;
  readonly decider?: Actor | undefined;
  /** What the approver's token said, sealed, so that a later policy can be asked about them. */
  readonly deciderIdentity?: string | undefined;
  readonly reason?: string | undefined;
  /** Set on an approval that was ended early, to be replaced by one under other rules. */
  readonly superseded?: true;
}

/** The approval that a request needs. */
export interface ApprovalNeed extends Pick<Approval, 'approvers' | 'rules'> {
  /** Whether a pending approval that was opened under other rules is replaced. */
  readonly replacesOutdated: boolean;
  /** An approval whose approver no longer counts for this request. */
  readonly unusableId: string | undefined;
}

/** How long a refusal is left for a waiting request to report. Every replica polls several times in it. */
const CLAIM_MS = 900;

const PENDING = 'approval-pending/';
const UNREPORTED = 'approval-unreported/';
const recordKey = (id: string) => `approval/${id}`;
const argumentsKey = (id: string) => `approval-arguments/${id}`;
const waitingPrefix = (id: string) => `approval-waiting/${id}/`;
const pointerKey = (callKey: string) => `approval-for/${callKey}`;
export const cursorOf = ({ id, expiresAt }: Approval) => `${timeKey(expiresAt)}.${id}`;
const pendingKey = (approval: Approval) => PENDING + cursorOf(approval);
const countKey = ({ principal }: Pick<Approval, 'principal'>) => `approval-count/${principalId(principal)}`;
/** An ended approval stays a little longer, for the requests that still wait on it and for retries of its call. */
const keptUntil = ({ expiresAt }: Approval) => expiresAt + HOUR;

/** Approvals in the store. A pending one has no expiry there: a sweep ends it, so that the trail records that. */
export class ApprovalRecords {
  /** When a sweep first saw each refusal that no request has taken up. */
  #unreported = new Map<string, number>();
  /** Each principal's latest `join` on this replica. */
  readonly #joins = new Map<string, Promise<unknown>>();
  readonly #context: Context;
  readonly #onEvent: (event: ApprovalEvent, approval: Approval) => void;

  constructor(context: Context, onEvent: (event: ApprovalEvent, approval: Approval) => void) {
    this.#context = context;
    this.#onEvent = onEvent;
  }

  async find(id: string): Promise<Stored<Approval> | undefined> {
    return isId(id) ? read(this.#context.store, recordKey(id)) : undefined;
  }

  /**
   * The id of the approval that stands for this call. One is opened if none meets the need, unless the principal is
   * at `maxPending`. A principal's calls take turns, or a burst would all pass that check and send their arguments.
   * If the store fails, the calls that wait for their turn fail with it.
   */
  join(call: SupervisedCall, bound: BoundCall, need: ApprovalNeed): Promise<string | undefined> {
    const key = countKey(call);
    const joined = Promise.resolve(this.#joins.get(key))
      .then(() => this.#join(call, bound, need))
      .finally(() => this.#joins.get(key) === joined && this.#joins.delete(key));
    this.#joins.set(key, joined);
    return joined;
  }

  async #join(call: SupervisedCall, bound: BoundCall, need: ApprovalNeed): Promise<string | undefined> {
    const { store, clock, options } = this.#context;
    const key = pointerKey(bound.callKey);
    for (;;) {
      const pointer = await read<string>(store, key);
      const stored =
        pointer && pointer.value !== need.unusableId ? await this.find(pointer.value) : undefined;
      if (stored) {
        const { id, state, expiresAt } = stored.value;
        const stands = expiresAt > clock() && state !== 'used' && state !== 'expired';
        if (stands && !(state === 'pending' && need.replacesOutdated && differs(stored.value, need)))
          return id;
        const early = stands ? ({ superseded: true } as const) : undefined;
        if (state === 'pending' && !(await this.end(stored, 'expired', early))) continue;
      }
      if (Number((await store.get(countKey(call))) ?? 0) >= options.approvals.maxPending) return undefined;
      const approval = this.#create(call, bound, need);
      const failed = await store.transact([
        pointer?.unchanged ?? absent(key),
        ...this.#toOpen(approval, bound),
      ]);
      if (failed?.op === 'add') return undefined;
      if (failed) continue;
      this.#onEvent('opened', approval);
      return approval.id;
    }
  }

  /** Ends a pending approval and erases its arguments. False if someone else ended it first. */
  async end(
    { value: pending, unchanged }: Stored<Approval>,
    state: Exclude<ApprovalEvent, 'opened'>,
    decision?: Pick<Approval, 'decider' | 'deciderIdentity' | 'reason' | 'superseded'>,
  ): Promise<boolean> {
    const { store, clock, options } = this.#context;
    const ended = { ...pending, ...decision, state, expiresAt: clock() + options.approvals.timeout };
    const failed = await store.transact([
      unchanged,
      put(recordKey(ended.id), ended, keptUntil(ended)),
      put(pointerKey(ended.callKey), ended.id, ended.expiresAt),
      { op: 'delete', key: argumentsKey(ended.id) },
      { op: 'delete', key: pendingKey(pending) },
      { op: 'add', key: countKey(ended), by: -1 },
      ...(state === 'approved' || ended.superseded
        ? []
        : [put(UNREPORTED + ended.id, refusedEntry(ended, clock()))]),
    ]);
    if (!failed) this.#onEvent(state, ended);
    return !failed;
  }

  /** The steps that spend a grant, and those that give it back. */
  toUse({ value: approval, unchanged }: Stored<Approval>): { spend: Step[]; refund: Step[] } {
    const as = (state: Approval['state']) =>
      put(recordKey(approval.id), { ...approval, state }, keptUntil(approval));
    return { spend: [unchanged, as('used')], refund: [as('approved')] };
  }

  /** Keeps the sweep from auditing a refusal that a request takes to the gate, which audits it. */
  async markReported({ id }: Approval): Promise<void> {
    await this.#context.store.transact([{ op: 'delete', key: UNREPORTED + id }]);
  }

  /** Expires what is overdue, and reports the refusals that no request has taken up. */
  async sweep(report: (entry: AuditEntry) => void): Promise<void> {
    const { store, clock } = this.#context;
    const horizon = PENDING + timeKey(clock() + 1);
    for await (const entries of scan(store, { prefix: PENDING, limit: 100 })) {
      const overdue = entries.filter(({ key }) => key < horizon);
      const found = await Promise.all(overdue.map(({ value }) => this.find(JSON.parse(value) as string)));
      await Promise.all(
        found.map(async (stored) => stored?.value.state === 'pending' && this.end(stored, 'expired')),
      );
      if (overdue.length < entries.length) break;
    }
    const unreported = await store.list({ prefix: UNREPORTED, limit: 1000 });
    const now = performance.now();
    const firstSeen = (key: string) => this.#unreported.get(key) ?? now;
    const unclaimed = unreported.filter(({ key }) => now - firstSeen(key) >= CLAIM_MS);
    this.#unreported = new Map(unreported.map(({ key }) => [key, firstSeen(key)]));
    await Promise.all(
      unclaimed.map(async ({ key, value }) => {
        const failed = await store.transact([
          { op: 'expect', key, value },
          { op: 'delete', key },
        ]);
        if (!failed) report(JSON.parse(value) as AuditEntry);
      }),
    );
  }

  /** The pending approvals that `isVisible` picks, the most urgent first. */
  list(query: PageQuery, isVisible: (approval: Approval) => boolean): Promise<Page<Approval>> {
    return page(this.#context.store, { prefix: PENDING }, query, async ({ value }) => {
      const approval = (await this.find(JSON.parse(value) as string))?.value;
      return approval && isVisible(approval) && this.isOpen(approval) ? approval : undefined;
    });
  }

  /** Whether an approval can be decided. After a change of rules its approvers may be wrong, so it cannot. */
  isOpen({ state, expiresAt, rules, principal, upstream, kind, capability }: Approval): boolean {
    const { clock, policy } = this.#context;
    if (state !== 'pending' || expiresAt <= clock()) return false;
    const name = capability.slice(capabilityLabel({ kind, name: '' }).length);
    return rules === policy.rulesFor({ principal, upstream, capability: { kind, name } });
  }

  /** The `input` of the call that a pending approval is bound to. */
  async inputOf({ id }: Approval): Promise<string | undefined> {
    const sealed = await read<string>(this.#context.store, argumentsKey(id));
    return sealed && this.#context.keyring.open(argumentsKey(id), sealed.value);
  }

  /** Says in the store that a request waits for the approval, until the result is disposed of or its wait is over. */
  markWaiting(id: string, callId: string): Disposable {
    const { store, clock, options, fault } = this.#context;
    const key = waitingPrefix(id) + callId;
    store.transact([put(key, true, clock() + options.approvals.wait)]).catch(fault);
    return { [Symbol.dispose]: () => void store.transact([{ op: 'delete', key }]).catch(fault) };
  }

  async hasWaiter({ id }: Approval): Promise<boolean> {
    return (await this.#context.store.list({ prefix: waitingPrefix(id), limit: 1 })).length > 0;
  }

  countPending(): Promise<number> {
    return this.#context.store.count(PENDING);
  }

  #create(
    call: SupervisedCall,
    { callKey, digest }: BoundCall,
    { approvers, rules }: ApprovalNeed,
  ): Approval {
    const openedAt = this.#context.clock();
    return {
      id: newId(openedAt),
      callKey,
      state: 'pending',
      digest,
      principal: actorOf(call.principal),
      endpoint: call.endpoint,
      upstream: call.upstream,
      kind: call.capability.kind,
      capability: capabilityLabel(call.capability),
      calledAs: call.calledAs,
      approvers,
      rules,
      callId: call.callId,
      run: call.run,
      openedAt,
      expiresAt: openedAt + this.#context.options.approvals.timeout,
    };
  }

  #toOpen(approval: Approval, { input }: BoundCall): Step[] {
    const { id, callKey } = approval;
    return [
      { op: 'add', key: countKey(approval), by: 1, max: this.#context.options.approvals.maxPending },
      put(recordKey(id), approval),
      put(pointerKey(callKey), id),
      put(pendingKey(approval), id),
      put(argumentsKey(id), this.#context.keyring.seal(argumentsKey(id), input)),
    ];
  }
}

function refusedEntry(approval: Approval, now: number): AuditEntry {
  const { callId, run, principal, upstream, kind, capability, decider, state, openedAt } = approval;
  return {
    event: 'refused',
    callId,
    run,
    ...principal,
    endpoint: approval.endpoint,
    upstream,
    kind,
    capability,
    calledAs: approval.calledAs,
    reason: state === 'denied' ? 'approval_denied' : 'approval_expired',
    durationMs: now - openedAt,
    deniedBy: decider && actorOf(decider),
  };
}

function differs(approval: Approval, need: ApprovalNeed): boolean {
  const spell = ({ approvers }: Approval | ApprovalNeed) =>
    JSON.stringify(approvers.map((list) => JSON.stringify(list.toSorted())).sort());
  return approval.rules !== need.rules || spell(approval) !== spell(need);
}
