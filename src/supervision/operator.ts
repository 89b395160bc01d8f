import type { JsonObject } from '../core/json.ts';
import { describeError } from '../core/log.ts';
import { actorOf, principalKey } from '../core/principal.ts';
import type { Actor, Principal } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import { controlOptions } from '../policy/options.ts';
import { auditedChange } from './audited-change.ts';
import type { Budget } from '../policy/evaluate/obligations.ts';
import { principalId } from './keys.ts';
import { knownCallerId } from './activity/callers.ts';
import type { CallerQuery, Callers, IdentifiedCaller } from './activity/callers.ts';
import type { RunningCalls } from './activity/running.ts';
import { useOf } from './budgets/budgets.ts';
import type { BudgetUse } from './budgets/budgets.ts';
import type { Context } from './context.ts';
import type { ControlChange } from './controls/control-records.ts';
import { stopName } from './controls/controls.ts';
import type { Control, Controls } from './controls/controls.ts';
import type { Decider } from './approvals/deciders.ts';
import type { DecisionChart, DecisionPage, DecisionQuery, Decisions } from './activity/decisions.ts';
import type { Observations, ObservedCalls } from './activity/observations.ts';
import type { ApprovalStatus, Inbox, PendingApproval, Ruling, RulingOutcome } from './approvals/inbox.ts';
import type { Mark, Marks } from './marks/marks.ts';
import { pageSize, put } from './records.ts';
import type { Page, PageQuery } from './records.ts';
import { summarise } from './runs/run-records.ts';
import type { Run, RunQuery, RunRecord, RunRecords } from './runs/run-records.ts';
import { latestFirst, positionOf, withConcealedReason, readTimeline } from './activity/timeline.ts';
import type { CallSummary } from './activity/timeline.ts';

const TIMELINE_LENGTH = 100;
const signedOutKey = (session: string) => `signed-out/${session}`;

export interface RunDetail extends Run {
  readonly timeline: CallSummary[];
  readonly budgets: BudgetUse[];
  readonly marks: Mark[];
}

interface OperatorParts {
  readonly runs: RunRecords;
  readonly controls: Controls;
  readonly marks: Marks;
  readonly decisions: Decisions;
  readonly observations: Observations;
  readonly callers: Callers;
  readonly running: RunningCalls;
  readonly inbox: Inbox;
}

/**
 * What the admin API does. The API checks permissions, except those over approvals, and passes `owner`
 * for someone who may see only their own. No method rejects: a store or trail that is down gives a Refusal.
 */
export class Operator {
  /** The ids by which the API names a person or key, and one of those through one client. */
  readonly personIdOf = principalId;
  readonly callerIdOf = knownCallerId;
  readonly #context: Context;
  readonly #parts: OperatorParts;

  constructor(context: Context, parts: OperatorParts) {
    this.#context = context;
    this.#parts = parts;
  }

  listRuns(query: RunQuery = {}): Promise<Page<Run> | Refusal> {
    return this.#parts.runs.list(query).catch(this.#context.fault);
  }

  getRun(id: string, owner?: Actor): Promise<RunDetail | undefined | Refusal> {
    return this.#withRun(id, owner, async (run) => {
      const { store, clock } = this.#context;
      const account = { principal: run.principal, run: id, now: clock() };
      const [timeline, budgets, marks] = await Promise.all([
        readTimeline(store, id, TIMELINE_LENGTH),
        Promise.all(run.budgets.map((budget) => useOf(store, budget, account))),
        this.#parts.marks.of(run.principal),
      ]);
      return {
        ...summarise(run),
        timeline: owner ? timeline.map(withConcealedReason) : timeline,
        budgets,
        marks,
      };
    });
  }

  /** A run's calls by their start, the latest first. One that is still running has the event `attempt`. */
  listCalls(id: string, query: PageQuery, owner?: Actor): Promise<Page<CallSummary> | undefined | Refusal> {
    const [size, cursor] = [pageSize(query), query.cursor || '~'];
    return this.#withRun(id, owner, async () => {
      const [running, ended] = await Promise.all([
        this.#parts.running.of(id),
        readTimeline(this.#context.store, id, size + 1, cursor),
      ]);
      const over = new Set(ended.map(({ callId }) => callId));
      const open = running.filter((call) => !over.has(call.callId) && positionOf(call) < cursor);
      const calls = latestFirst([...ended, ...open]);
      const items = calls.slice(0, size).map((call) => (owner ? withConcealedReason(call) : call));
      const last = calls.length > size ? items.at(-1) : undefined;
      return { items, nextCursor: last && positionOf(last) };
    });
  }

  findCaller(id: string): Promise<IdentifiedCaller | undefined | Refusal> {
    return this.#parts.callers.find(id).catch(this.#context.fault);
  }

  listCallers(query: CallerQuery): Promise<Page<IdentifiedCaller> | Refusal> {
    return this.#parts.callers.list(query).catch(this.#context.fault);
  }

  /** What a principal has used of each budget. One per session is that of `run`. */
  budgetUse(budgets: readonly Budget[], principal: Actor, run = ''): Promise<BudgetUse[] | Refusal> {
    const { store, clock, fault } = this.#context;
    return Promise.all(budgets.map((budget) => useOf(store, budget, { principal, run, now: clock() }))).catch(
      fault,
    );
  }

  marksOf(principal: Actor): Promise<Mark[] | Refusal> {
    return this.#parts.marks.of(principal).catch(this.#context.fault);
  }

  /** Ends a console session on every replica. `endsAt` is when its cookie would have lapsed. */
  signOut(session: string, endsAt: number): Promise<undefined | Refusal> {
    const { store, fault } = this.#context;
    const key = signedOutKey(session);
    // The deletion lets a full store take the write.
    return store.transact([{ op: 'delete', key }, put(key, true, endsAt)]).then(() => undefined, fault);
  }

  hasSignedOut(session: string): Promise<boolean | Refusal> {
    return this.#context.store.get(signedOutKey(session)).then(Boolean, this.#context.fault);
  }

  /** Stops a run, even an ended one, since its client may come back. Deleting `control` resumes the caller. */
  stopRun(id: string, by: Actor, owner?: Actor): Promise<(Run & { control: string }) | undefined | Refusal> {
    const { runs, controls } = this.#parts;
    const { clock, log, endUpstreamSession } = this.#context;
    return this.#withRun(id, owner, (found) =>
      auditedChange(
        this.#context,
        by,
        { action: 'run.stop', target: id, run: id, upstream: found.upstream },
        async () => {
          let control: ControlChange | undefined;
          const stop = async (run = found) => {
            const isOver = run.state === 'closed' || run.state === 'stopped';
            const ending = { state: 'stopped', endedAt: clock(), stoppedBy: actorOf(by) } as const;
            const { change, steps } = await controls.prepareStop(run, actorOf(by));
            control = change;
            return { run: isOver ? run : { ...run, ...ending }, steps };
          };
          const run = (await runs.update(id, stop)) ?? found;
          if (control) await controls.confirm(control);
          const session = run.state === 'stopped' ? runs.upstreamSession(run) : undefined;
          if (session !== undefined) {
            endUpstreamSession(run.upstream, run.principal, session.id, session.cookie).catch(
              (error: unknown) =>
                log.warn(
                  { run: id, error: describeError(error) },
                  "a stopped run's upstream session did not end",
                ),
            );
          }
          return { ...summarise(run), control: stopName(run) };
        },
      ),
    );
  }

  listControls(query: PageQuery = {}): Promise<Page<Control> | Refusal> {
    return this.#parts.controls.list(query).catch(this.#context.fault);
  }

  findControl(name: string): Promise<Control | undefined | Refusal> {
    return this.#parts.controls.find(name.trim()).catch(this.#context.fault);
  }

  /** A guard that `controlOptions` does not take gives `invalid_params`. Its CEL is not checked here. */
  async putControl(name: string, guard: JsonObject, by: Actor): Promise<Control | Refusal> {
    const parsed = controlOptions.safeParse({ ...guard, name });
    if (!parsed.success) {
      const problems = parsed.error.issues.map(
        ({ path, message }) => `${path.join('.') || 'control'}: ${message}`,
      );
      return new Refusal('invalid_params', problems.join('; '));
    }
    const control = { name: name.trim(), guard, by: actorOf(by) };
    return auditedChange(
      this.#context,
      by,
      { action: 'control.put', target: control.name, detail: JSON.stringify(guard) },
      () => this.#parts.controls.apply<Control>(control),
    );
  }

  /** Resolves to false when there is no such control. */
  async deleteControl(name: string, by: Actor): Promise<boolean | Refusal> {
    const control = await this.findControl(name);
    if (!control || control instanceof Refusal) return control ?? false;
    return auditedChange(this.#context, by, { action: 'control.delete', target: control.name }, async () => {
      await this.#parts.controls.apply({ name: control.name });
      return true;
    });
  }

  listMarks(query: PageQuery = {}): Promise<Page<Mark> | Refusal> {
    return this.#parts.marks.list(query).catch(this.#context.fault);
  }

  /** Resolves to false when there is no such mark. */
  async clearMark(id: string, by: Actor): Promise<boolean | Refusal> {
    const mark = await this.#parts.marks.find(id).catch(this.#context.fault);
    if (!mark || mark instanceof Refusal) return mark ?? false;
    const detail = `${mark.name} on ${principalKey(mark.principal)}`;
    return auditedChange(this.#context, by, { action: 'mark.clear', target: id, detail }, async () => {
      await this.#parts.marks.clear(mark);
      return true;
    });
  }

  listDecisions(query: DecisionQuery = {}): Promise<DecisionPage | Refusal> {
    return this.#parts.decisions.list(query).catch(this.#context.fault);
  }

  chart(minutes = 60, query: DecisionQuery = {}): Promise<DecisionChart | Refusal> {
    return this.#parts.decisions.chart(minutes, query).catch(this.#context.fault);
  }

  listObserved(query: PageQuery = {}): Promise<Page<ObservedCalls> | Refusal> {
    return this.#parts.observations.list(query).catch(this.#context.fault);
  }

  listApprovals(viewer: Principal, query: PageQuery = {}): Promise<Page<PendingApproval> | Refusal> {
    return this.#parts.inbox.list(viewer, query).catch(this.#context.fault);
  }

  getApproval(id: string, viewer: Principal): Promise<PendingApproval | undefined | Refusal> {
    return this.#parts.inbox.get(id, viewer).catch(this.#context.fault);
  }

  countApprovals(viewer: Principal): Promise<number | Refusal> {
    return this.#parts.inbox.count(viewer).catch(this.#context.fault);
  }

  /** Leaves out the approvals that are gone, or not the viewer's to see. */
  approvalStatuses(ids: readonly string[], viewer: Principal): Promise<ApprovalStatus[] | Refusal> {
    return Promise.all(ids.map((id) => this.#parts.inbox.status(id, viewer))).then(
      (found) => found.filter((status) => status !== undefined),
      this.#context.fault,
    );
  }

  decide(id: string, ruling: Ruling, by: Decider): Promise<RulingOutcome | Refusal> {
    return this.#parts.inbox.decide(id, ruling, by).catch(this.#context.fault);
  }

  async #withRun<Result>(id: string, owner: Actor | undefined, work: (run: RunRecord) => Promise<Result>) {
    const { personKey, fault } = this.#context;
    try {
      const run = await this.#parts.runs.find(id);
      return run && (!owner || personKey(owner) === personKey(run.principal)) ? await work(run) : undefined;
    } catch (error) {
      return fault(error);
    }
  }
}
