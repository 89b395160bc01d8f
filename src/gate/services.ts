import type { AttemptEntry, Audit, Outcome } from '../core/audit-entry.ts';
import type { Clock, Monotonic } from '../core/clock.ts';
import type { JsonObject } from '../core/json.ts';
import type { Keyring } from '../core/keyring.ts';
import type { Log } from '../core/log.ts';
import type { Principal } from '../core/principal.ts';
import type { Reason } from '../core/reasons.ts';
import type { Refusal } from '../core/refusal.ts';
import type { Masker } from '../scan/masker.ts';
import type { Supervision } from '../supervision/supervision.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Tracer } from '../telemetry/tracing.ts';
import type { Lease } from './limits/lease.ts';
import type { IncomingRequest, RequestContext } from './request/context.ts';
import type { InFlightRequest } from './request/in-flight-request.ts';
import type { InFlightRequests } from './request/in-flight-requests.ts';
import type { Seals } from './seals/seals.ts';
import type { Endpoint, Settings } from './settings.ts';

/** What `onDecision` is told: each call that is about to go on, and each refusal of a known caller. */
export interface Decision {
  readonly allowed: boolean;
  readonly reason: Reason | undefined;
  readonly principal: Principal;
  readonly upstream: string;
  readonly method: string | undefined;
  readonly capability: string | undefined;
  readonly arguments: JsonObject | undefined;
}

/** What `onResult` is told: an answer to a call or about a task, as the caller is about to get it. */
export interface CallAnswer extends Pick<Decision, 'principal' | 'upstream' | 'capability'> {
  readonly result: JsonObject | undefined;
  readonly error: JsonObject | undefined;
}

export interface GateServices {
  /** The settings in force now. */
  readonly settings: () => Settings;
  readonly audit: Audit & {
    readonly healthy: boolean;
    /** As `append`. It gives a promise only where the result must wait for its record. */
    conclude(attempt: AttemptEntry, outcome: Outcome): Promise<void> | undefined;
  };
  readonly supervision: Supervision & { readonly ready: boolean };
  readonly metrics: Metrics;
  readonly tracer: Tracer | undefined;
  readonly keyring: Keyring;
  readonly masker: Masker;
  readonly clock: Clock;
  /** The time by which sessions and seals expire, where that does not follow a brief step of `clock`. */
  readonly steadyClock?: Clock;
  readonly monotonic: Monotonic;
  readonly log: Log;
  readonly onDecision: ((decision: Decision) => unknown) | undefined;
  readonly onResult?: ((answer: CallAnswer) => unknown) | undefined;
}

/** What a hub may use of the gate. Its only way to a member is `serve`. */
export interface GateEntrance {
  readonly services: GateServices;
  readonly seals: Seals;
  readonly requests: InFlightRequests;
  serve(incoming: IncomingRequest, endpoint: Endpoint, settings: Settings): Promise<void>;
  /** For work on a caller's behalf that may outlast their request. */
  leaseFor(context: RequestContext): Lease;
}

/** Answers the messages to an endpoint that name none of its members. */
export interface Hub {
  /** Changes whenever a caller with the same access might be shown other lists. */
  readonly version: string;
  serve(request: InFlightRequest, gate: GateEntrance): Promise<Refusal | undefined>;
}
