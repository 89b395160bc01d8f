import type { AuditArguments } from '../../core/audit-entry.ts';
import type { Findings } from '../../core/findings.ts';

/** In a list of approvers: the person on whose behalf the agent acts. */
export const SELF = 'self';

export const ADMIN_PERMISSIONS = {
  view: 'gatehouse:view',
  approve: 'gatehouse:approve',
  operate: 'gatehouse:operate',
} as const;

export interface Budget {
  /** Names the counter. It survives restarts, reloads and a change of `calls`. */
  readonly key: string;
  /** The name of the guard that sets it. */
  readonly guard: string;
  /** That guard, as the audit record of a refusal names it. */
  readonly by: string;
  readonly calls: number;
  /** A run, or a fixed UTC window in milliseconds, which is counted per principal. */
  readonly per: 'session' | number;
  readonly tools: readonly string[] | undefined;
}

/** What must happen before a call that the policy lets through is forwarded. */
export interface Obligations {
  /** Each is charged one call. No two share a key. */
  readonly budgets: readonly Budget[];
  /** Set on the principal before the call goes on. */
  readonly marks: readonly string[];
  /**
   * Empty when the call needs no approval. Otherwise the approver must be on every list: the caller
   * only through `self`, anyone else by holding one of the list's permissions.
   */
  readonly approvers: readonly (readonly string[])[];
  /** What the audit record calls the thing that the call touches. */
  readonly resource: string | undefined;
  readonly auditArguments: AuditArguments | undefined;
  readonly findings?: Findings;
}
