import { runInSlices } from '../../core/async/slices.ts';
import type { AttemptEntry, Outcome } from '../../core/audit-entry.ts';
import { capabilityLabel } from '../../core/capability.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { macWith } from '../../core/mac.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { CallSpan } from '../../telemetry/tracing.ts';
import { answerRefusal } from '../reply/refusals.ts';
import { argumentsOf } from '../request/context.ts';
import type { IncomingRequest, RequestContext } from '../request/context.ts';
import { LiveNote } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';
import type { Endpoint } from '../settings.ts';
import { DenialCounts } from './denial-counts.ts';
import { Entries, screenedDenial, withMaskedArguments } from './entries.ts';

/** A call whose `attempt` is on record. It gets exactly one outcome. */
export interface Attempt {
  readonly entry: AttemptEntry;
  readonly note: LiveNote;
  readonly span: CallSpan | undefined;
  readonly startedAt: number;
}

export interface CallResult {
  readonly failure: string | undefined;
  /** That of the upstream's JSON-RPC error. */
  readonly code?: number | undefined;
}

const AUDIT_UNAVAILABLE = new Refusal(
  'audit_unavailable',
  'the call could not be recorded, so it was not run.',
);
const HOOK_DENIED = new Refusal('hook_denied', 'the gateway refused this call.');

/** A client that means to resume a stream does so within seconds. */
const RESUMPTION_WAIT = MINUTE;
const LOG_INTERVAL = 10 * SECOND;

/** Turns each decision into its audit record, its metric and its span, and tells `onDecision`. */
export class DecisionRecorder {
  readonly #services: GateServices;
  readonly #entries: Entries;
  readonly #detached = new Map<string, { attempt: Attempt; timer: NodeJS.Timeout }>();
  readonly #counts: DenialCounts;
  readonly #loggedAt = new Map<string, number>();

  constructor(services: GateServices) {
    this.#services = services;
    this.#counts = new DenialCounts(services);
    this.#entries = new Entries(macWith(services.keyring.keys('arguments digest')[0]));
  }

  /** Anyone can send a request without a good token, so these are only counted. */
  rejectUnauthenticated(incoming: IncomingRequest, endpoint: Endpoint, refusal: Refusal): void {
    this.#services.metrics.decision(endpoint.name, refusal.reason);
    this.#counts.add(endpoint.name, refusal);
    answerRefusal({ incoming, endpoint }, refusal);
  }

  /** For a request that was not forwarded. Where it `hasAttempt`, that attempt's outcome is its record. It never rejects. */
  async deny(context: RequestContext, refusal: Refusal, hasAttempt: boolean): Promise<void> {
    const { audit, supervision, metrics, onDecision, log, masker } = this.#services;
    const { route, intent, lease, access, run } = context;
    try {
      metrics.decision(route.name, refusal.reason);
      if (intent.method.call && !hasAttempt) this.#trace(context)?.refuse(refusal.reason);
      if (onDecision) await this.#announce(context, refusal);
      if (hasAttempt) return;
      if (!audit.healthy || !lease.mayRecordDenial())
        return this.#counts.add(route.name, refusal, access.principal, run);
      let entry = this.#entries.denial(context, refusal);
      // The lease ends when the client leaves, and the denial must be recorded all the same.
      if (entry.arguments !== undefined || access.scans.length > 0)
        entry = await runInSlices(screenedDenial(entry, context, masker));
      supervision.recordCall(entry);
      await audit.append(entry);
    } catch (error) {
      log.error({ upstream: route.name, error: describeError(error) }, 'a refusal was only counted');
      this.#counts.add(route.name, refusal, access.principal, run);
    }
  }

  /** Resolves once the attempt is durable. */
  async attempt(
    context: RequestContext,
    call: AuthorizedCall,
    obligations: Obligations,
    approvedBy: Actor | undefined,
  ): Promise<Attempt | Refusal> {
    const { audit, supervision, onDecision, masker } = this.#services;
    if (onDecision && !(await this.#announce(context, undefined))) return HOOK_DENIED;
    const plain = this.#entries.attempt(context, call, obligations, approvedBy);
    const entry =
      plain.arguments === undefined ? plain : await context.lease.run(withMaskedArguments(plain, masker));
    if (entry instanceof Refusal) return entry;
    try {
      await audit.require(entry);
    } catch {
      return AUDIT_UNAVAILABLE;
    }
    supervision.recordStart(entry);
    const note = new LiveNote(context.id, context.requestId ?? '', approvedBy, call);
    return { entry, note, span: this.#trace(context), startedAt: performance.now() };
  }

  /** A call counts as allowed only once it is forwarded. */
  allowed({ route }: RequestContext): void {
    this.#services.metrics.decision(route.name, undefined);
  }

  upstreamFailed(context: RequestContext, { reason, message, particulars }: Refusal): void {
    if (reason.startsWith('upstream_')) this.#services.metrics.upstreamError(context.route.name, reason);
    if (reason === 'upstream_invalid_answer') this.logInvalidAnswer(context, message, particulars.detail);
  }

  /** Says what was wrong, and never quotes the answer. Each fault of an upstream is logged once in a while. */
  logInvalidAnswer({ route }: RequestContext, fault: string, detail?: string): void {
    const [key, now] = [`${route.name} ${fault}`, this.#services.monotonic()];
    if (now - (this.#loggedAt.get(key) ?? -Infinity) < LOG_INTERVAL) return;
    this.#loggedAt.set(key, now);
    this.#services.log.warn({ upstream: route.name, fault, detail }, 'an upstream gave an invalid answer');
  }

  /** Gives a promise only where the answer must wait for the record. */
  conclude({ entry, span, startedAt }: Attempt, { failure, code }: CallResult): Promise<void> | undefined {
    const { audit, supervision, metrics } = this.#services;
    const elapsed = performance.now() - startedAt;
    const durationMs = Math.round(elapsed * 10) / 10;
    const outcome: Outcome = { event: failure ? 'failure' : 'success', reason: failure, durationMs };
    supervision.recordCall(entry, outcome);
    metrics.callEnded(entry.upstream, entry.kind, outcome, elapsed);
    span?.end(failure, code);
    return audit.conclude(entry, outcome);
  }

  /** The call's stream broke, but it runs on, and its client can fetch the result with `Last-Event-ID`. */
  awaitResumption(attempt: Attempt): void {
    const { callId } = attempt.entry;
    const timer = setTimeout(() => this.#giveUp(callId), RESUMPTION_WAIT).unref();
    this.#detached.set(callId, { attempt, timer });
  }

  /** The attempt of a call whose stream is being resumed, if this replica still waits for its outcome. */
  resume(callId: string): Attempt | undefined {
    const detached = this.#detached.get(callId);
    this.#detached.delete(callId);
    clearTimeout(detached?.timer);
    return detached?.attempt;
  }

  close(): void {
    for (const callId of this.#detached.keys()) this.#giveUp(callId);
    this.#counts.close();
  }

  #giveUp(callId: string): void {
    const attempt = this.resume(callId);
    if (attempt) void this.conclude(attempt, { failure: 'disconnected' });
  }

  #trace({ incoming, route, message, intent, access }: RequestContext): CallSpan | undefined {
    const { tracer } = this.#services;
    const [capability] = intent.capabilities;
    if (!tracer || !message || !capability) return undefined;
    return tracer.begin({
      headers: incoming.headers,
      message,
      capability,
      upstream: route.name,
      principal: access.principal,
    });
  }

  async #announce(context: RequestContext, refusal: Refusal | undefined): Promise<boolean> {
    const { access, route, message, intent } = context;
    const capability = refusal?.particulars.capability ?? intent.capabilities[0];
    try {
      await this.#services.onDecision?.({
        allowed: !refusal,
        reason: refusal?.reason,
        principal: access.principal,
        upstream: route.name,
        method: message?.method,
        capability: capability && capabilityLabel(capability),
        arguments: intent.method.call && argumentsOf(context),
      });
      return true;
    } catch (error) {
      this.#services.log.warn({ error: describeError(error) }, 'onDecision rejected');
      return false;
    }
  }
}
