// The bodies of the admin API's answers. The console is compiled against these.
import type { JsonObject } from '../core/json.ts';
import type { Actor, Principal } from '../core/principal.ts';
import type { CallExplanation } from '../policy/evaluate/explain.ts';
import type { Control } from '../supervision/controls/controls.ts';
import type { PendingApproval } from '../supervision/approvals/inbox.ts';
import type { RunDetail as StoredRunDetail } from '../supervision/operator.ts';
import type { Page } from '../supervision/records.ts';
import type { Run as StoredRun } from '../supervision/runs/run-records.ts';
import type { DriftedDefinition } from '../upstream/pinning/pins.ts';

export type { BudgetUse } from '../supervision/budgets/budgets.ts';
export type { ChartPoint, RecentDecision } from '../supervision/activity/decisions.ts';
export type { Mark } from '../supervision/marks/marks.ts';
export type { CallSummary } from '../supervision/activity/timeline.ts';
export type { Actor, Control, Page };

export type Right = 'view' | 'approve' | 'operate';

export interface Me {
  readonly principal: Omit<Principal, 'can'>;
  readonly may: Readonly<Record<Right, boolean>>;
  /** When the token does. */
  readonly expiresAt: number;
  /** Both are empty without gatehouse:view. */
  readonly issuers: readonly string[];
  readonly upstreams: readonly string[];
}

export interface SignInOffer {
  /** The issuer at which people sign in. Absent where tokens can only be pasted. */
  readonly issuer: string | undefined;
  /** Why this browser's last sign-in did not work. */
  readonly failure: string | undefined;
}

/** `Arguments` is `string` where they were asked for as text. */
export interface ApprovalView<Arguments = JsonObject> extends Omit<PendingApproval, 'arguments' | 'meta'> {
  readonly arguments: Arguments | undefined;
  readonly meta: Arguments | undefined;
}

export interface Halt {
  readonly control: string;
  readonly state: 'paused' | 'stopped' | 'denied';
}

export interface RunView extends StoredRun {
  /** The controls that now keep this run's caller from calling. */
  readonly halts: readonly Halt[];
}

export interface RunDetailView extends StoredRunDetail, RunView {
  readonly mayStop: boolean;
}

export interface BodyProblem {
  /** Dotted, as in `budgets.0.calls`. */
  readonly path: string;
  readonly message: string;
  readonly fix?: string | undefined;
}

export interface ErrorBody {
  readonly error: string;
  readonly message: string;
  readonly problems?: readonly BodyProblem[] | undefined;
}

export interface StoredControl extends Control {
  readonly warnings: readonly BodyProblem[];
}

/** A setting, and where it is written if that is in a file. */
export interface SettingLocation {
  readonly path: string;
  readonly file?: string;
  readonly line?: number;
}

export interface Explained {
  readonly principal: Omit<Principal, 'can'>;
  readonly rules: readonly (SettingLocation & {
    readonly roles: readonly string[];
    readonly deny: boolean;
  })[];
  readonly guards: readonly (SettingLocation & { readonly name: string })[];
  readonly call?: ExplainedCall | undefined;
}

export interface ExplainedCall extends Omit<CallExplanation, 'source' | 'entries'> {
  /** The marks under which the call was judged. */
  readonly marks: readonly string[];
  readonly source: SettingLocation | undefined;
  readonly entries: readonly (SettingLocation & { readonly permission: string; readonly held: boolean })[];
}

/** One declared name or pattern. */
export interface AccessRow {
  readonly upstream: string;
  readonly capability: string;
  readonly permissions: readonly string[];
  /** Those that hold all of the permissions by themselves. */
  readonly roles: readonly string[];
  readonly approval: 'always' | 'sometimes' | 'never';
  readonly argumentRules: boolean;
  readonly marks: readonly string[];
  readonly refuseAfter: readonly string[];
  readonly drifted: boolean;
}

export interface Drift extends DriftedDefinition {
  readonly upstream: string;
}

export interface CountedPage<Item> extends Page<Item> {
  readonly total: number;
}

export interface AccessMatrix extends CountedPage<AccessRow> {
  readonly roles: readonly string[];
}
