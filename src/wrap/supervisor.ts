import type { AuditEntry, Outcome } from '../core/audit-entry.ts';
import { DAY } from '../core/clock.ts';
import { Refusal } from '../core/refusal.ts';
import type { SupervisionServices } from '../supervision/context.ts';
import type { SupervisionOptions } from '../supervision/options.ts';
import { newSessionRunId } from '../supervision/runs/run-id.ts';
import type { Charge, SupervisedCall } from '../supervision/supervision.ts';
import { Supervisor } from '../supervision/supervisor.ts';
import { RemoteApprovals } from './remote/approvals.ts';
import type { RemoteControl } from './remote/remote-control.ts';

/** A run's budgets are kept for this long. */
const LONGEST_RUN = 365 * DAY;

const NO_APPROVER = new Refusal(
  'approval_denied',
  'this call needs approval and nobody can give it, so it was not run.',
);

/** Marks and budgets as the gateway keeps them. A wrap is one run in either era, and polls nothing. */
export class LocalSupervisor extends Supervisor {
  readonly run: string;
  readonly #remote: RemoteControl | undefined;
  readonly #approvals: RemoteApprovals | undefined;

  constructor(options: SupervisionOptions, services: SupervisionServices, remote: RemoteControl | undefined) {
    super(options, services);
    const { ignoreMeta } = options.approvals;
    this.#remote = remote;
    this.#approvals =
      remote &&
      new RemoteApprovals({
        ask: (call) => remote.ask(call),
        spend: (call) => super.charge(call),
        ignoreMeta,
      });
    const now = services.clock();
    this.run = newSessionRunId(now, now + LONGEST_RUN);
  }

  override get ready(): boolean {
    return true;
  }

  override touchRun(): string {
    return this.run;
  }

  override async charge(call: SupervisedCall): Promise<Charge | Refusal> {
    if (call.obligations.approvers.length === 0) return super.charge(call);
    return this.#approvals?.charge(call) ?? NO_APPROVER;
  }

  /** A held call waits in this process, where the gate itself calls it off. */
  override cancel(): void {}

  override recordCall(entry: AuditEntry, outcome?: Outcome): void {
    this.#remote?.record(entry, outcome);
  }
}
