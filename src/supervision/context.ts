import type { Audit } from '../core/audit-entry.ts';
import type { Clock } from '../core/clock.ts';
import type { Keyring } from '../core/keyring.ts';
import type { Log } from '../core/log.ts';
import type { Actor } from '../core/principal.ts';
import type { Refusal } from '../core/refusal.ts';
import type { Journal } from '../store/recovery/journal.ts';
import type { LossReporter } from '../store/recovery/loss.ts';
import type { Store } from '../store/store.ts';
import type { ApprovalPolicy } from './approvals/approval-policy.ts';
import type { SupervisionOptions } from './options.ts';

export type ApprovalEvent = 'opened' | 'approved' | 'denied' | 'expired';

/** What supervision counts. Each event is counted by the one replica on which it happens. */
export interface Meter {
  storeError(): void;
  approval(event: ApprovalEvent): void;
  run(event: 'opened' | 'closed' | 'abandoned' | 'stopped' | 'evicted'): void;
  webhook(outcome: 'delivered' | 'failed' | 'dropped'): void;
}

export interface SupervisionServices {
  readonly store: Store;
  readonly journal: Journal;
  readonly reportLoss: LossReporter;
  readonly audit: Audit;
  readonly keyring: Keyring;
  readonly clock: Clock;
  /** The system's own time, which `clock` follows only once a step has lasted. */
  readonly systemClock?: Clock | undefined;
  readonly log: Log;
  readonly meter: Meter;
  readonly policy: ApprovalPolicy;
  /** Where webhooks send approvers. Absent when there is no console. */
  readonly consoleUrl?: string | undefined;
  readonly endUpstreamSession: (
    upstream: string,
    actor: Actor,
    session: string,
    cookie?: string,
  ) => Promise<void>;
  /** One string per person, where two issuers know the same people. The default is `principalKey`. */
  readonly personKey?: ((actor: Actor) => string) | undefined;
}

/** What the parts of the supervisor share. */
export interface Context extends SupervisionServices {
  /** A reload replaces the options, so they are read at each use. */
  options: SupervisionOptions;
  readonly personKey: (actor: Actor) => string;
  /** Counts and logs a failure, and returns the refusal for whoever needed the work done. */
  readonly fault: (error: unknown) => Refusal;
}
