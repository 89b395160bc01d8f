import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Budget, Obligations } from '../../policy/evaluate/obligations.ts';
import type { Step } from '../../store/store.ts';
import { exhausted, longestFirst, toSpend, useOf } from './budgets.ts';
import type { Account } from './budgets.ts';
import type { Context } from '../context.ts';
import type { Marks } from '../marks/marks.ts';
import type { Charge, SupervisedCall } from '../supervision.ts';
import { sessionEnd, UNKNOWN_RUN } from '../runs/run-id.ts';
import type { Runs } from '../runs/runs.ts';

export const STORE_UNAVAILABLE = new Refusal(
  'store_unavailable',
  'the gateway cannot reach its store, so nothing was done; try again shortly.',
);

const EVICTED = new Refusal('unknown_session', 'this session has ended, so start a new one.');

/** An approval or a retry that is valid for one call, and is spent together with the budgets. */
export interface SingleUseGrant {
  readonly approvedBy: Actor | undefined;
  readonly spend: readonly Step[];
  readonly refund: readonly Step[];
}

/** Spends a call's budgets and single-use grant, and sets its marks, in one transaction. */
export class Quotas {
  readonly #context: Context;
  readonly #runs: Runs;
  readonly #marks: Marks;

  constructor(context: Context, runs: Runs, marks: Marks) {
    this.#context = context;
    this.#runs = runs;
    this.#marks = marks;
  }

  /** Resolves to undefined when a condition of `singleUse` no longer holds. */
  spend(call: SupervisedCall, obligations: Obligations): Promise<Charge | Refusal>;
  spend(
    call: SupervisedCall,
    obligations: Obligations,
    singleUse: SingleUseGrant,
  ): Promise<Charge | Refusal | undefined>;
  async spend(
    call: SupervisedCall,
    obligations: Obligations,
    singleUse?: SingleUseGrant,
  ): Promise<Charge | Refusal | undefined> {
    const { store, journal, fault } = this.#context;
    const account = await this.#account(call, obligations.budgets);
    if (account instanceof Refusal) return account;
    const budgets = longestFirst(obligations.budgets, account.now);
    const counters = budgets.map((budget) => toSpend(budget, account));
    const marks = this.#marks.toSet(call, obligations.marks, singleUse?.approvedBy !== undefined);
    // An eviction drops a session's counters. The look-up follows the transaction, so it sees any that came before.
    const [failed, wasEvicted] = await Promise.all([
      store.transact([...(singleUse?.spend ?? []), ...counters, ...marks]),
      budgets.some(isPerSession) &&
        sessionEnd(call.run) !== undefined &&
        this.#runs.wasEvicted(call.run, call),
    ]);
    if (failed) {
      const budget = budgets[counters.findIndex((counter) => counter === failed)];
      return budget && exhausted(budget, account.now);
    }
    const use = singleUse?.approvedBy && redoOf(singleUse.spend);
    let refunded: Promise<unknown> | undefined;
    const refund = async () => {
      // Marks are not refunded: they only narrow, and another call may have set the same ones.
      const steps = [
        ...(singleUse?.refund ?? []),
        ...counters.map(({ key }): Step => ({ op: 'add', key, by: -1 })),
      ];
      if (use) journal.setRedo(call.callId, undefined);
      await (refunded ??= store.transact(steps).catch(fault));
    };
    if (wasEvicted) return refund().then(() => EVICTED);
    const charge = { approvedBy: singleUse?.approvedBy, refund };
    if (!use && marks.length === 0) return charge;
    // A mark that is lost would let data out, and a use that is lost would let an approved call run twice.
    for (const mark of marks) journal.setRedo(mark.key, [mark], mark.expiresAt);
    if (use) journal.setRedo(call.callId, use.steps, use.expiresAt);
    return journal.sync().then(
      () => charge,
      (error: unknown) => refund().then(() => fault(error)),
    );
  }

  /** The refusal that spending would meet now, if any. */
  async check(call: SupervisedCall): Promise<Refusal | undefined> {
    const account = await this.#account(call, call.obligations.budgets);
    if (account instanceof Refusal) return account;
    const budgets = longestFirst(call.obligations.budgets, account.now);
    const uses = await Promise.all(budgets.map((budget) => useOf(this.#context.store, budget, account)));
    const budget = budgets[uses.findIndex(({ used, calls }) => used >= calls)];
    return budget && exhausted(budget, account.now);
  }

  async #account(call: SupervisedCall, budgets: readonly Budget[]): Promise<Account | Refusal> {
    let { run } = call;
    if (budgets.some(isPerSession) && sessionEnd(run) === undefined) {
      // Only the run that the store names may be charged, and it may have changed while the call was held.
      run = await this.#runs.touch(call, undefined);
      if (run === UNKNOWN_RUN) return STORE_UNAVAILABLE;
    }
    this.#runs.recordBudgets(run, budgets);
    return { principal: call.principal, run, now: this.#context.clock() };
  }
}

const isPerSession = ({ per }: Budget) => per === 'session';

/** What spends a grant again in a store that has gone back: its writes, and the conditions on those records. */
function redoOf(spend: readonly Step[]): { steps: Step[]; expiresAt: number } {
  const puts = spend.filter((step) => step.op === 'put');
  const conditions = spend.filter((step) => step.op === 'expect' && puts.some(({ key }) => key === step.key));
  return {
    steps: [...conditions, ...puts],
    expiresAt: Math.max(...puts.map(({ expiresAt }) => expiresAt ?? 0)),
  };
}
