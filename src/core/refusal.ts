import type { Capability } from './capability.ts';
import type { Findings } from './findings.ts';
import type { JsonObject } from './json.ts';
import type { Actor } from './principal.ts';
import type { Path } from './problem.ts';
import type { Reason } from './reasons.ts';

interface Particulars {
  /** For operators: goes to the audit record, never to an ordinary caller. */
  readonly detail?: string | undefined;
  /** What is refused, where a message names several things or names one only through a seal. */
  readonly capability?: Capability;
  /** The part of the config that refuses. */
  readonly source?: Path | undefined;
  /** The guard, control, rule or entry that refuses, as the audit record names it. */
  readonly by?: string | undefined;
  /** The caller is told `policy_denied`, though the reason is not one that is always concealed. */
  readonly concealed?: boolean;
  /** Further members of the JSON-RPC error's `data`. */
  readonly data?: JsonObject;
  /** The scopes that a challenge asks for. */
  readonly scopes?: readonly string[];
  /** What a scan found in the arguments. */
  readonly findings?: Findings;
  readonly retryAfterMs?: number;
  /** Who declined an approval. */
  readonly decidedBy?: Actor | undefined;
}

/** A stage's "no". It is returned, never thrown: exceptions are for faults. */
export class Refusal {
  readonly reason: Reason;
  /** One plain sentence for the caller, which follows "<reason>: ". */
  readonly message: string;
  readonly particulars: Particulars;

  constructor(reason: Reason, message: string, particulars: Particulars = {}) {
    this.reason = reason;
    this.message = message;
    this.particulars = particulars;
  }
}

export const INTERNAL_ERROR = new Refusal('internal_error', 'the gateway failed.');

export const invalidAnswer = (what: string, detail?: string) =>
  new Refusal('upstream_invalid_answer', `the server's answer ${what}.`, { detail });
