import type { AuditEntry } from '../../core/audit-entry.ts';
import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { macWith } from '../../core/mac.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { CallSpan } from '../../telemetry/tracing.ts';
import { answerRefusal } from '../reply/refusals.ts';
import { Attempt } from './attempt.ts';
import { Entries } from './entries.ts';
import type { Denied } from './entries.ts';
import { LiveNote } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';
import { argumentsOf } from '../request/context.ts';
import type { IncomingRequest, RequestContext } from '../request/context.ts';

const AUDIT_UNAVAILABLE = new Refusal(
  'audit_unavailable',
  'the call could not be recorded, so it was not run.',
);
const HOOK_DENIED = new Refusal('hook_denied', 'the gateway refused this call.');

const COUNT_INTERVAL = 5 * SECOND;

/** Each decision ends here, and becomes its answer, its audit record, its metric and its span. */
export class Ledger {
  readonly #entries: Entries;
  readonly #detached = new Map<string, Attempt>();
  readonly #counts = new Map<string, AuditEntry>();
  readonly #timer = setInterval(() => this.#writeCounts(), COUNT_INTERVAL).unref();
  readonly #services: GateServices;

  constructor(services: GateServices) {
    this.#services = services;
    this.#entries = new Entries(macWith(services.keyring.keys('arguments digest')[0]));
  }

  /** For a caller who is not known. Anyone can send these, so they are only counted. */
  turnAway(arrival: IncomingRequest, refusal: Refusal): void {
    this.#services.metrics.decision(arrival.route.name, refusal.reason);
    this.#count(arrival, refusal);
    answerRefusal(arrival, refusal);
  }

  async deny(denied: Denied, refusal: Refusal): Promise<void> {
    const { audit, supervision, metrics, onDecision } = this.#services;
    const capability = refusal.particulars.capability ?? denied.intent?.capabilities[0];
    metrics.decision(denied.route.name, refusal.reason);
    if (denied.intent?.method.call) this.#trace(denied)?.refuse(refusal.reason);
    if (onDecision) await this.#announce(denied, capability, refusal);
    if (audit.healthy && denied.share.mayRecordDenial()) {
      const entry = this.#entries.denial(denied, refusal);
      supervision.recordCall(entry);
      await audit.append(entry);
    } else this.#count(denied, refusal, denied.access.principal, denied.run);
    answerRefusal(denied, refusal);
  }

  /** Resolves once the attempt is durable. */
  async attempt(
    visit: RequestContext,
    call: AuthorizedCall,
    obligations: Obligations,
    approvedBy: Actor | undefined,
  ): Promise<Attempt | Refusal> {
    const { audit, metrics, onDecision } = this.#services;
    if (onDecision && !(await this.#announce(visit, call.capability, undefined))) return HOOK_DENIED;
    const entry = this.#entries.attempt(visit, call, obligations, approvedBy);
    try {
      await audit.require(entry);
    } catch {
      return AUDIT_UNAVAILABLE;
    }
    metrics.decision(visit.route.name, undefined);
    const note = new LiveNote(visit.id, visit.message?.id ?? '', approvedBy, call);
    return new Attempt(entry, note, this.#trace(visit), this.#services, this.#detached);
  }

  /** For a call that is refused after all, when its attempt is already on record. */
  withdraw(visit: RequestContext, attempt: Attempt, refusal: Refusal): void {
    attempt.settle(refusal.reason, visit.reply);
    answerRefusal(visit, refusal);
  }

  /** The attempt of a call whose stream is being resumed, if this replica still waits for its outcome. */
  resume(callId: string): Attempt | undefined {
    return this.#detached.get(callId)?.reattach();
  }

  close(): void {
    clearInterval(this.#timer);
    for (const attempt of this.#detached.values()) attempt.settle('disconnected');
    this.#writeCounts();
  }

  #trace({ request, route, message, intent, access }: RequestContext): CallSpan | undefined {
    const [capability] = intent.capabilities;
    if (!message || !capability) return undefined;
    return this.#services.tracer?.begin({
      headers: request.headers,
      message,
      capability,
      upstream: route.name,
      principal: access.principal,
    });
  }

  async #announce(
    denied: Denied,
    capability: Capability | undefined,
    refusal: Refusal | undefined,
  ): Promise<boolean> {
    try {
      await this.#services.onDecision?.({
        allowed: !refusal,
        reason: refusal?.reason,
        principal: denied.access.principal,
        upstream: denied.route.name,
        method: denied.message?.method,
        capability: capability && capabilityLabel(capability),
        arguments: denied.intent?.method.call && argumentsOf(denied),
      });
      return true;
    } catch (error) {
      this.#services.log.warn({ error: describeError(error) }, 'onDecision rejected');
      return false;
    }
  }

  #count({ route }: IncomingRequest, { reason }: Refusal, actor?: Actor, run?: string): void {
    const { issuer, sub, email, client } = actor ?? {};
    const key = `${route.name} ${reason} ${issuer} ${sub}`;
    const count = (this.#counts.get(key)?.count ?? 0) + 1;
    this.#counts.set(key, {
      event: 'denied',
      run: run || undefined,
      issuer,
      sub,
      email,
      client,
      upstream: route.name,
      reason,
      count,
    });
  }

  #writeCounts(): void {
    for (const entry of this.#counts.values()) {
      void this.#services.audit.append(entry);
      this.#services.supervision.recordCall(entry);
    }
    this.#counts.clear();
  }
}
