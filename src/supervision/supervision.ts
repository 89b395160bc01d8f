import type { AttemptEntry, AuditEntry, Outcome } from '../core/audit-entry.ts';
import type { Capability } from '../core/capability.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Actor, Identity, Principal } from '../core/principal.ts';
import type { Refusal } from '../core/refusal.ts';
import type { Obligations } from '../policy/evaluate/obligations.ts';

/** A principal, through one client, on one upstream. */
export interface Caller {
  readonly principal: Principal;
  readonly upstream: string;
}

/** An MCP session. All of it travels in the sealed session id, so any replica can take it up. */
export interface Session {
  readonly run: string;
  /** The upstream's own session id. It is a secret. */
  readonly id: string;
  /** The cookies that the upstream set when it opened the session. They are secret too. */
  readonly cookie?: string | undefined;
  readonly expiresAt: number;
  /** What the client called itself in `initialize`. */
  readonly clientName?: string | undefined;
  /** Whether the client declared URL elicitation there. */
  readonly takesUrls?: boolean | undefined;
}

/** What an `input_required` retry brings back from the call that it continues. */
export interface Continuation {
  /** The id is valid for one retry. A second retry with it is a new call. */
  readonly id: string;
  readonly approvedBy: Actor | undefined;
  readonly expiresAt: number;
}

export interface SupervisedCall extends Caller, Pick<AuditEntry, 'endpoint' | 'calledAs'> {
  readonly callId: string;
  readonly run: string;
  readonly requestId: string | number;
  readonly capability: Capability;
  readonly args: JsonObject;
  /** The request's `_meta`, which an approval covers too. */
  readonly meta: Json | undefined;
  readonly obligations: Obligations;
  readonly continues: Continuation | undefined;
  /** Says that the call now waits for a person. The signal aborts if its client cancels or hangs up. */
  hold(): AbortSignal;
  /** Checks token, policy, controls and marks again, as they are now. */
  review(): Promise<Obligations | Refusal>;
}

export interface Charge {
  readonly approvedBy: Actor | undefined;
  /** Gives the approval and the budgets back, for a call that was not forwarded after all. Never rejects. */
  refund(): Promise<void>;
}

/** What the gate asks of supervision. No method rejects: a store that is down is `store_unavailable`. */
export interface Supervision {
  /** Opens the run of a session that an upstream has just made. */
  open(caller: Caller, upstreamSession: string, cookie?: string): Session;
  /** Closes the run of a session that its client deleted or its upstream forgot. */
  close(caller: Caller, session: Session): void;
  /** Whether this replica knows that the session was closed or stopped. */
  hasEnded(session: Session): boolean;
  /** Records activity and returns the run's id. It waits for the store only for a run that is not in memory. */
  touchRun(caller: Caller, session: Session | undefined): string | Promise<string>;
  marksOf(principal: Actor): Promise<ReadonlySet<string> | Refusal>;
  /** Holds the call if it needs approval, then spends the approval and budgets and sets the marks at once. */
  charge(call: SupervisedCall): Promise<Charge | Refusal>;
  /** Drops this caller's held request, on whichever replica it waits. */
  cancel(caller: Caller, run: string, requestId: string | number): void;
  /** Takes what each request's token says, so that the console can ask the policy about that caller. */
  recordCaller(identity: Identity): void;
  /** Takes each attempt as it is forwarded, so that the console can show it until `recordCall` ends it. */
  recordStart(entry: AttemptEntry): void;
  /** Takes each attempt with its outcome, and each denial, for the run's statistics and recent decisions. */
  recordCall(entry: AuditEntry, outcome?: Outcome): void;
}
