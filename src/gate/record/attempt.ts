import type { AttemptEntry, Outcome } from '../../core/audit-entry.ts';
import { MINUTE } from '../../core/clock.ts';
import type { CallSpan } from '../../telemetry/tracing.ts';
import type { Reply } from '../reply/reply.ts';
import type { CallNote } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';

/** A client that means to resume a stream does so within seconds. */
const RESUMPTION_WAIT = MINUTE;

/** A call whose `attempt` is on record. It gets exactly one outcome. */
export class Attempt {
  readonly #startedAt = performance.now();
  #settled = false;
  #timer: NodeJS.Timeout | undefined;
  readonly entry: AttemptEntry;
  readonly note: CallNote;
  readonly span: CallSpan | undefined;
  readonly #services: GateServices;
  readonly #detached: Map<string, Attempt>;

  constructor(
    entry: AttemptEntry,
    note: CallNote,
    span: CallSpan | undefined,
    services: GateServices,
    detached: Map<string, Attempt>,
  ) {
    this.entry = entry;
    this.note = note;
    this.span = span;
    this.#services = services;
    this.#detached = detached;
  }

  settle(failure: string | undefined, reply?: Reply, code?: number): void {
    if (this.#settled) return;
    this.#settled = true;
    this.reattach();
    const { audit, supervision, metrics } = this.#services;
    const elapsed = performance.now() - this.#startedAt;
    const outcome: Outcome = {
      event: failure ? 'failure' : 'success',
      reason: failure,
      durationMs: Math.round(elapsed * 10) / 10,
    };
    const written = audit.conclude(this.entry, outcome);
    if (written) reply?.waitFor(written);
    supervision.recordCall(this.entry, outcome);
    metrics.callEnded(this.entry.upstream, this.entry.kind, outcome, elapsed);
    this.span?.end(failure, code);
  }

  /** The stream broke, but the call runs on and its client can fetch the result with `Last-Event-ID`. */
  awaitResumption(): void {
    if (this.#settled) return;
    this.#detached.set(this.note.callId, this);
    this.#timer = setTimeout(() => this.settle('disconnected'), RESUMPTION_WAIT).unref();
  }

  reattach(): this {
    if (this.#timer) this.#detached.delete(this.note.callId);
    clearTimeout(this.#timer);
    return this;
  }
}
