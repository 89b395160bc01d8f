import type { AttemptEntry, AuditEntry, Outcome } from '../core/audit-entry.ts';
import { SECOND } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import { principalKey } from '../core/principal.ts';
import type { Actor, Identity } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import type { ControlOptions } from '../policy/options.ts';
import { ApprovalRecords } from './approvals/approval-records.ts';
import type { Context, SupervisionServices } from './context.ts';
import { Controls } from './controls/controls.ts';
import { Deciders } from './approvals/deciders.ts';
import { Callers } from './activity/callers.ts';
import { RunningCalls } from './activity/running.ts';
import { Decisions } from './activity/decisions.ts';
import { Observations } from './activity/observations.ts';
import { shedHistory } from './activity/shed.ts';
import { Holds } from './approvals/holds.ts';
import { Inbox } from './approvals/inbox.ts';
import { Marks } from './marks/marks.ts';
import { Operator } from './operator.ts';
import type { SupervisionOptions } from './options.ts';
import type { Caller, Charge, Supervision, Session, SupervisedCall } from './supervision.ts';
import { isStoreError } from './records.ts';
import { Repeater } from './repeater.ts';
import { RunRecords } from './runs/run-records.ts';
import { Runs } from './runs/runs.ts';
import { STORE_UNAVAILABLE, Quotas } from './budgets/quotas.ts';
import { summariseCall } from './activity/timeline.ts';
import { RetryChains } from './approvals/retry-chains.ts';
import { Waiters } from './approvals/waiters.ts';
import { Webhook } from './approvals/webhook.ts';

const POLL_MS = 250;
const PRUNE_CHUNK = 1000;
/** After an outage, other replicas get this long to write the activity that they have buffered. */
const RECOVERY_MS = 3 * SECOND;
const LOG_INTERVAL = 10 * SECOND;

const NO_CHARGE: Promise<Charge> = Promise.resolve({
  approvedBy: undefined,
  refund: () => Promise.resolve(),
});
const INTERNAL_ERROR = new Refusal('internal_error', 'the gateway failed, so nothing was done.');

/** Gauges are read from the store, so every replica reports the same. */
export interface Gauges {
  readonly openRuns: number;
  readonly pendingApprovals: number;
  readonly controls: number;
}

/** Keeps the state behind the policy's obligations, and lets operators see and change it. */
export class Supervisor implements Supervision {
  readonly operator: Operator;
  readonly #context: Context;
  readonly #records: RunRecords;
  readonly #runs: Runs;
  readonly #marks: Marks;
  readonly #controls: Controls;
  readonly #decisions: Decisions;
  readonly #observations: Observations;
  readonly #callers: Callers;
  readonly #running: RunningCalls;
  readonly #approvals: ApprovalRecords;
  readonly #waiters: Waiters;
  readonly #quotas: Quotas;
  readonly #holds: Holds;
  readonly #retries: RetryChains;
  readonly #webhook: Webhook;
  readonly #tasks: Record<'poll' | 'flush' | 'sweep' | 'reap' | 'prune', Repeater>;
  #counts = { openRuns: 0, pendingApprovals: 0 };
  #failedAt = -Infinity;
  #loggedAt = -Infinity;
  #closed = false;

  constructor(options: SupervisionOptions, services: SupervisionServices) {
    const fault = (error: unknown) => this.#fault(error);
    const context = { ...services, options, personKey: services.personKey ?? principalKey, fault };
    this.#context = context;
    const runs = (this.#records = new RunRecords(context));
    const marks = (this.#marks = new Marks(context));
    const controls = (this.#controls = new Controls(context));
    const callers = (this.#callers = new Callers(context));
    const running = (this.#running = new RunningCalls(context));
    const decisions = (this.#decisions = new Decisions(context, callers));
    const observations = (this.#observations = new Observations(context));
    const approvals = (this.#approvals = new ApprovalRecords(context, (event, approval) => {
      context.meter.approval(event);
      this.#webhook.notify(event, approval);
      if (event !== 'opened') this.#waiters.wake();
    }));
    this.#runs = new Runs(context, runs);
    this.#waiters = new Waiters(context);
    this.#webhook = new Webhook(context);
    this.#quotas = new Quotas(context, this.#runs, marks);
    const deciders = new Deciders(context);
    this.#holds = new Holds(context, approvals, deciders, controls, this.#quotas);
    this.#retries = new RetryChains(context, approvals, deciders, this.#quotas);
    this.operator = new Operator(context, {
      runs,
      controls,
      marks,
      decisions,
      observations,
      callers,
      running,
      inbox: new Inbox(context, approvals, deciders),
    });
    controls.stopListeners.add((stop) => {
      this.#runs.forget(stop);
      this.#waiters.stop(stop);
    });
    this.#tasks = {
      poll: new Repeater(POLL_MS, () => controls.refresh().finally(() => this.#waiters.wake()), fault),
      flush: new Repeater(
        SECOND,
        () =>
          Promise.all(
            [callers, decisions, observations, running, this.#runs].map((each) => each.flush().catch(fault)),
          ),
        fault,
      ),
      sweep: new Repeater(SECOND, () => approvals.sweep((entry) => this.#report(entry)), fault),
      reap: new Repeater(SECOND, () => this.#reap(), fault),
      prune: new Repeater(SECOND, () => this.#prune(), fault),
    };
  }

  /** Resolves whether or not the store answers. No call may be served until `ready`. */
  async start(): Promise<void> {
    const { poll, ...others } = this.#tasks;
    await poll.run();
    for (const task of Object.values(others)) void task.run();
  }

  /** Answers the held requests and flushes. The store and the audit trail are closed after this. */
  async shutDown(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.dismissHolds();
    await this.flush();
    await Promise.all([...Object.values(this.#tasks).map((task) => task.stop()), this.#webhook.close()]);
  }

  /** Gives every held request `approval_pending`, now and from now on, so that a server can drain. */
  dismissHolds(): Promise<void> {
    return this.#waiters.dismiss();
  }

  configure(options: SupervisionOptions): void {
    this.#context.options = options;
  }

  /** Whether the controls are known. It stays true through a later outage. */
  get ready(): boolean {
    return this.#controls.known;
  }

  get controls(): readonly ControlOptions[] {
    return this.#controls.current;
  }

  onControls(listener: (controls: readonly ControlOptions[]) => void): void {
    this.#controls.changeListeners.add(listener);
  }

  /** Called on every replica, once the stop's control is in force there. */
  onStop(listener: (run: string, caller: { principal: Actor; upstream: string }) => void): void {
    this.#controls.stopListeners.add(({ id, principal, upstream }) => listener(id, { principal, upstream }));
  }

  /** Reads the gauges. While the store is down, it gives the last known figures. */
  async gauges(): Promise<Gauges> {
    await Promise.all([this.#records.countOpen(), this.#approvals.countPending()]).then(
      ([openRuns, pendingApprovals]) => (this.#counts = { openRuns, pendingApprovals }),
      this.#context.fault,
    );
    return { ...this.#counts, controls: this.controls.length };
  }

  /** Writes statistics and recent decisions without waiting for the next flush. */
  flush(): Promise<void> {
    return this.#tasks.flush.run();
  }

  open(caller: Caller, upstreamSession: string, cookie?: string): Session {
    return this.#runs.open(caller, upstreamSession, cookie);
  }

  close(caller: Caller, session: Session): void {
    this.#runs.close(caller, session);
  }

  hasEnded(session: Session): boolean {
    return this.#runs.hasEnded(session);
  }

  touchRun(caller: Caller, session: Session | undefined): string | Promise<string> {
    return this.#runs.touch(caller, session);
  }

  marksOf(principal: Actor): Promise<ReadonlySet<string> | Refusal> {
    return this.#marks
      .of(principal)
      .then((marks) => new Set(marks.map(({ name }) => name)), this.#context.fault);
  }

  charge(call: SupervisedCall): Promise<Charge | Refusal> {
    const { budgets, marks, approvers } = call.obligations;
    return budgets.length + marks.length + approvers.length === 0 ? NO_CHARGE : this.#charge(call);
  }

  cancel(caller: Caller, run: string, requestId: string | number): void {
    this.#waiters.cancel(caller, run, requestId);
  }

  recordCaller(identity: Identity): void {
    if (this.#context.consoleUrl) this.#callers.record(identity);
  }

  recordStart(entry: AttemptEntry): void {
    if (this.#context.consoleUrl) this.#running.start(entry);
  }

  recordCall(entry: AuditEntry, outcome?: Outcome): void {
    if (this.#context.consoleUrl) this.#running.end(entry.callId);
    const call = summariseCall(entry, outcome, this.#context.clock());
    this.#decisions.record(entry, call);
    const { wouldRefuse } = entry;
    if (wouldRefuse && this.#context.consoleUrl) this.#observations.record(entry, wouldRefuse);
    if (entry.run !== undefined) this.#runs.recordCall(entry.run, call, entry.count ?? 1);
  }

  async #charge(call: SupervisedCall): Promise<Charge | Refusal> {
    try {
      const inherited = call.continues && (await this.#retries.charge(call, call.continues));
      if (inherited) return inherited;
      if (call.obligations.approvers.length === 0) return await this.#quotas.spend(call, call.obligations);
      return await this.#waiters.during(call, (waiter) => this.#holds.hold(call, waiter));
    } catch (error) {
      return this.#fault(error);
    }
  }

  #report(entry: AuditEntry): void {
    void this.#context.audit.append(entry);
    this.recordCall(entry);
  }

  async #reap(): Promise<void> {
    if (performance.now() - this.#failedAt < RECOVERY_MS) return;
    for await (const _ of this.#records.reap()) if (this.#closed) return;
  }

  async #prune(): Promise<void> {
    const { store } = this.#context;
    while ((await store.prune(PRUNE_CHUNK)) === PRUNE_CHUNK) if (this.#closed) return;
    if (store.full) await shedHistory(store);
  }

  #fault(error: unknown): Refusal {
    const isStore = isStoreError(error);
    const now = performance.now();
    if (isStore) {
      this.#failedAt = now;
      this.#context.meter.storeError();
    }
    if (now - this.#loggedAt > LOG_INTERVAL) {
      this.#loggedAt = now;
      const message = isStore ? 'the store failed' : 'supervision failed';
      this.#context.log.error({ error: describeError(error) }, message);
    }
    return isStore ? STORE_UNAVAILABLE : INTERNAL_ERROR;
  }
}
