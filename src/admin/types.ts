// The bodies of the admin API's answers. The console is compiled against these.
import type { JsonObject } from '../core/json.ts';
import type { Actor, Principal } from '../core/principal.ts';
import type { CallExplanation } from '../policy/evaluate/explain.ts';
import type { Control } from '../supervision/controls/controls.ts';
import type { ApprovalStatus, PendingApproval } from '../supervision/approvals/inbox.ts';
import type { RunDetail as StoredRunDetail } from '../supervision/operator.ts';
import type { Page } from '../supervision/records.ts';
import type { Run as StoredRun } from '../supervision/runs/run-records.ts';
import type { RoleReach } from '../policy/analysis/reach.ts';
import type { BudgetUse } from '../supervision/budgets/budgets.ts';
import type { Mark } from '../supervision/marks/marks.ts';
import type { UpstreamTraffic } from '../telemetry/upstream-figures.ts';
import type { DriftedDefinition } from '../upstream/pinning/pins.ts';

export type { ObservedCalls } from '../supervision/activity/observations.ts';
export type { Grant } from '../authorization/grants/grant.ts';
export type { AccountLink } from '../authorization/links/links.ts';
export type { ChartPoint } from '../supervision/activity/chart.ts';
export type { DecisionChart, DecisionPage, RecentDecision } from '../supervision/activity/decisions.ts';
export type { Reason } from '../core/reasons.ts';
export type { CallSummary } from '../supervision/activity/timeline.ts';
export type { Actor, BudgetUse, Control, Mark, Page };

export type Right = 'view' | 'approve' | 'operate';

export interface Me {
  readonly principal: Omit<Principal, 'can'>;
  readonly may: Readonly<Record<Right, boolean>>;
  /** When the token does. */
  readonly expiresAt: number;
  /** These three are empty without gatehouse:view. */
  readonly issuers: readonly string[];
  readonly upstreams: readonly string[];
  /** Those with members. */
  readonly endpoints: readonly string[];
}

export interface SignInOffer {
  /** The only origin at which the console works. */
  readonly origin: string;
  /** The issuer at which people sign in. Absent where tokens can only be pasted. */
  readonly issuer: string | undefined;
  /** Why this browser's last sign-in did not work. */
  readonly failure: string | undefined;
}

/** `Arguments` is `string` where they were asked for as text. */
export interface ApprovalView<Arguments = JsonObject> extends Omit<PendingApproval, 'arguments' | 'meta'> {
  readonly arguments: Arguments | undefined;
  readonly meta: Arguments | undefined;
  /** From the lock file. */
  readonly description: string | undefined;
  readonly person: string;
}

export interface ApprovalStatusView extends ApprovalStatus {
  /** Set while the caller may make no call, so that an approval would release nothing. */
  readonly halted: Halt['state'] | undefined;
}

export interface Halt {
  readonly control: string;
  readonly state: 'paused' | 'stopped' | 'denied';
  /** `agent` is this person through one client on one upstream. */
  readonly covers: 'agent' | 'person' | 'others';
}

export interface RunView extends StoredRun {
  /** The controls that now keep this run's caller from calling. */
  readonly halts: readonly Halt[];
  /** `state`, unless the run is open and its caller is halted. */
  readonly status: StoredRun['state'] | Halt['state'];
  readonly person: string;
  readonly caller: string;
}

/** A person or key through one client, as their latest token showed them. A key may never have been seen. */
export interface CallerView {
  readonly id: string;
  readonly person: string;
  readonly principal: Actor;
  readonly seenAt?: number;
  readonly tokenId?: string | undefined;
  readonly roles: readonly string[];
  readonly halts: readonly Halt[];
}

export interface PersonView {
  readonly id: string;
  readonly principal: Actor;
  /** The most recent first. */
  readonly callers: readonly (CallerView & { readonly explained: Explained })[];
  readonly marks: readonly Mark[];
  /** Those per window. Each run has its own per session. */
  readonly budgets: readonly BudgetUse[];
}

/** The outcome of listing an upstream with the gateway's own credential. */
export interface UpstreamCheck {
  readonly at: number;
  /** The protocol revision that the server chose. */
  readonly version?: string | undefined;
  readonly fault?: string;
}

export interface UpstreamView extends Omit<UpstreamTraffic, 'processes'> {
  readonly name: string;
  readonly location: string;
  /** Absent unless it is a command. */
  readonly processes: number | undefined;
  /** False where only callers have credentials for it. */
  readonly checkable: boolean;
  readonly check: UpstreamCheck | undefined;
  /** Absent unless it is pinned. */
  readonly drifted: number | undefined;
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

export interface ControlView extends Control {
  /** The one person whom it matches by subject, if they have called lately. */
  readonly person?: { readonly id: string; readonly principal: Actor } | undefined;
}

export interface ControlPreview {
  readonly replaces: Control | undefined;
  readonly everyone: boolean;
  /** How many recent callers were tested. */
  readonly recentCallers: number;
  readonly callers: CountedPage<Actor>;
  readonly capabilities: CountedPage<{ readonly upstream: string; readonly capability: string }>;
  readonly warnings: readonly BodyProblem[];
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
  /** What could still make the gate answer otherwise. */
  readonly unchecked?: readonly string[];
}

export interface ExplainedCall extends Omit<CallExplanation, 'source' | 'entries'> {
  /** Set where the question named an endpoint. `upstream` and `capability` are then the member's. */
  readonly endpoint?: string | undefined;
  readonly calledAs?: string | undefined;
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
  /** Those that hold all of the permissions by themselves, less those that a guard or control refuses. */
  readonly roles: readonly string[];
  readonly reach: readonly RoleReach[];
  /** The guards and controls that narrow it for some callers, whatever their roles. */
  readonly guards: readonly { readonly name: string; readonly match: string }[];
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
