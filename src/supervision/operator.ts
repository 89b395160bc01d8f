import type { JsonObject } from '../core/json.ts';
import { describeError } from '../core/log.ts';
import { actorOf, principalKey } from '../core/principal.ts';
import type { Actor, Principal } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import { controlOptions } from '../policy/options.ts';
import { auditedChange } from './audited-change.ts';
import { useOf } from './budgets/budgets.ts';
import type { BudgetUse } from './budgets/budgets.ts';
import type { Context } from './context.ts';
import type { ControlChange } from './controls/control-records.ts';
import { stopName } from './controls/controls.ts';
import type { Control, Controls } from './controls/controls.ts';
import type { Decider } from './approvals/deciders.ts';
import type { ChartPoint, RecentDecision, DecisionQuery, Decisions } from './activity/decisions.ts';
import type { Inbox, PendingApproval, Ruling, RulingOutcome } from './approvals/inbox.ts';
import type { Mark, Marks } from './marks/marks.ts';
import type { Page, PageQuery } from './records.ts';
import { summarise } from './runs/run-records.ts';
import type { Run, RunQuery, RunRecord, RunRecords } from './runs/run-records.ts';
import { withConcealedReason, readTimeline } from './activity/timeline.ts';
import type { CallSummary } from './activity/timeline.ts';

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
  readonly inbox: Inbox;
}

/**
 * What the admin API does. The API checks permissions, except those over approvals, and passes `owner`
 * for someone who may see only their own. No method rejects: a store or trail that is down gives a Refusal.
 */
export class Operator {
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
        readTimeline(store, id),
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
    const control = await this.#parts.controls.find(name.trim()).catch(this.#context.fault);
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

  listDecisions(query: DecisionQuery = {}): Promise<Page<RecentDecision> | Refusal> {
    return this.#parts.decisions.list(query).catch(this.#context.fault);
  }

  chart(minutes = 60): Promise<ChartPoint[] | Refusal> {
    return this.#parts.decisions.chart(minutes).catch(this.#context.fault);
  }

  listApprovals(viewer: Principal, query: PageQuery = {}): Promise<Page<PendingApproval> | Refusal> {
    return this.#parts.inbox.list(viewer, query).catch(this.#context.fault);
  }

  getApproval(id: string, viewer: Principal): Promise<PendingApproval | undefined | Refusal> {
    return this.#parts.inbox.get(id, viewer).catch(this.#context.fault);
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
