import type { Kind } from './capability.ts';
import type { Findings } from './findings.ts';
import type { Actor } from './principal.ts';

/** How much of a call's arguments a record shows, from least to most. */
export const ARGUMENT_MODES = ['none', 'digest', 'full'] as const;
export type AuditArguments = (typeof ARGUMENT_MODES)[number];

export type AuditEvent =
  | 'attempt'
  | 'success'
  | 'failure'
  | 'refused'
  | 'denied'
  | 'scan'
  | 'run.opened'
  | 'run.closed'
  | 'drift'
  | 'store'
  | 'admin'
  | 'link'
  | 'sign-in'
  | 'config'
  | 'outage';

/** What happened, before the trail gives it a time and a place in the chain. */
export interface AuditEntry extends Partial<Actor>, Findings {
  readonly event: AuditEvent;
  readonly callId?: string | undefined;
  readonly run?: string | undefined;
  readonly roles?: readonly string[] | undefined;
  readonly tokenId?: string | undefined;
  /** What the client calls itself. Nobody has verified it. */
  readonly clientName?: string | undefined;
  /** The endpoint that the client dialled, unless that was the upstream's own path. */
  readonly endpoint?: string | undefined;
  readonly upstream?: string | undefined;
  /** The JSON-RPC method of a denied message. */
  readonly method?: string | undefined;
  readonly kind?: Kind | undefined;
  readonly capability?: string | undefined;
  /** The endpoint's name for the capability, where that is not the upstream's. */
  readonly calledAs?: string | undefined;
  readonly permission?: string | undefined;
  readonly resource?: string | undefined;
  readonly reason?: string | undefined;
  readonly detail?: string | undefined;
  /** The guard, control, rule or entry that refused. */
  readonly by?: string | undefined;
  readonly durationMs?: number | undefined;
  readonly argumentsDigest?: string | undefined;
  /** Canonical JSON text, which the trail writes as a JSON value with every digit kept. */
  readonly arguments?: string | undefined;
  readonly approvedBy?: Actor | undefined;
  readonly deniedBy?: Actor | undefined;
  /** What an operator did, such as `control.put`, and to what. */
  readonly action?: string | undefined;
  readonly target?: string | undefined;
  /** The digest of the policy that a `config` record puts in force. */
  readonly policy?: string | undefined;
  /** The record stands for this many like events. */
  readonly count?: number | undefined;
}

/** How an attempt ended. Its record repeats the attempt's, less the arguments. */
export interface Outcome extends Pick<AuditEntry, 'reason' | 'durationMs'> {
  readonly event: 'success' | 'failure';
}

/** An entry that opens a call, which exactly one `Outcome` closes. */
export interface AttemptEntry extends Omit<AuditEntry, keyof Outcome> {
  readonly event: 'attempt';
  readonly callId: string;
  readonly upstream: string;
  readonly kind: Kind;
}

export interface Audit {
  /** For what must not happen unrecorded. Resolves once the entry is durable; rejects within 5 s otherwise. */
  require(entry: AuditEntry): Promise<void>;
  /** For what has happened already. Never rejects: after a failed write the entry joins a bounded backlog. */
  append(entry: AuditEntry): Promise<void>;
}
