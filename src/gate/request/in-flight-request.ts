import type { Capability } from '../../core/capability.ts';
import { addFindings } from '../../core/findings.ts';
import type { Findings } from '../../core/findings.ts';
import { Refusal } from '../../core/refusal.ts';
import { authorize } from '../../policy/evaluate/authorize.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import {
  authorizeRequest,
  checkEndpointScopes,
  evaluateRequest,
  NO_OBLIGATIONS,
} from '../authorize/authorize.ts';
import { NO_ROOM, OVERLOADED } from '../limits/lease.ts';
import type { Attempt, CallResult, DecisionRecorder } from '../record/decision-recorder.ts';
import { scanEntry } from '../record/entries.ts';
import { answerRefusal } from '../reply/refusals.ts';
import type { UpstreamStatus } from '../reply/refusals.ts';
import type { Outbound } from '../seals/unseal.ts';
import type { GateServices } from '../services.ts';
import type { Settings } from '../settings.ts';
import { under } from './context.ts';
import type { RequestContext } from './context.ts';

/**
 * ```text
 * checking → (held) → forwarded → (cancelled) → answered
 *     └────────┴→ aborted                  and from each of them → finished
 * ```
 */
export type RequestState =
  /** It is on its way through the gate's stages. */
  | { readonly is: 'checking' }
  /** It waits for a person. */
  | { readonly is: 'held'; readonly hold: AbortController }
  /** It must not be forwarded. The gate undoes what it has spent, and then finishes it. */
  | { readonly is: 'aborted'; readonly refusal: Refusal }
  /** The upstream has it. Its client is owed an answer, has cancelled it, or is owed nothing (more). */
  | {
      readonly is: 'forwarded' | 'cancelled' | 'answered';
      readonly since: number;
      readonly relay: RelayHandle;
    }
  | { readonly is: 'finished' };

/** The upstream's answer on its way back. */
export interface RelayHandle {
  /** The upstream has begun a stream. */
  readonly streaming: boolean;
  /** The client has an event id, and can ask for the rest of the stream with it. */
  readonly resumable: boolean;
  /** Tells the caller's lease what is held for the answer now, and ends an answer that does not fit. */
  fits(): boolean;
  abort(): void;
}

export type RequestOutcome =
  /** The gate answers in the upstream's place. */
  | { readonly refusal: Refusal; readonly upstreamStatus?: UpstreamStatus | undefined }
  /** The upstream's whole answer. */
  | (UpstreamStatus & { readonly body?: Buffer | undefined })
  /** No (further) answer: the client has gone, is owed none, or is free to open its stream again. */
  | 'closed';

const CHECKING = { is: 'checking' } as const;
const FINISHED = { is: 'finished' } as const;
const ROUTE_CHANGED = new Refusal('shutting_down', 'this server was moved or removed a moment ago.');

/** One request, from its token check to the end of its answer. */
export class InFlightRequest {
  readonly #services: GateServices;
  readonly #recorder: DecisionRecorder;
  #state: RequestState = CHECKING;
  #context: RequestContext;
  /** What its token and permissions were last checked under. */
  #checked: { readonly settings: Settings; readonly pins: string | undefined };
  /** A later token's header, which has taken the place of the request's own. */
  #renewed: string | undefined;
  /** Set once it has been authorized. */
  #outbound: Outbound | undefined;
  /** Set for as long as the audit trail waits for its outcome. */
  #attempt: Attempt | undefined;

  constructor(context: RequestContext, services: GateServices, recorder: DecisionRecorder) {
    this.#context = context;
    this.#services = services;
    this.#recorder = recorder;
    this.#checked = { settings: context.settings, pins: context.route.pins?.version };
    context.lease.onShed = () => this.#shed();
  }

  get state(): RequestState {
    return this.#state;
  }

  /** Under the settings in force, so that an answer is never filtered by a policy that has been replaced. */
  get context(): RequestContext {
    const settings = this.#services.settings();
    if (settings !== this.#context.settings)
      this.#context = under(settings, this.#context, this.#context.token) ?? this.#context;
    return this.#context;
  }

  /** Whether the settings or the pinned definitions have changed since it was last checked. */
  get stale(): boolean {
    const { settings, pins } = this.#checked;
    return settings !== this.#services.settings() || pins !== this.#context.route.pins?.version;
  }

  /** The `Authorization` that it was last checked with, which for a stream may be a later one than it came with. */
  get authorization(): string | undefined {
    return this.#renewed ?? this.#context.incoming.headers.authorization;
  }

  /** Only the gate finishes a request that has not been forwarded, so until it does, this is exact. */
  get wasForwarded(): boolean {
    return 'relay' in this.#state || this.#state.is === 'finished';
  }

  /** Takes what a stage has learnt. */
  learn(context: RequestContext): void {
    if (context.route.name !== this.#context.route.name)
      this.#checked = { settings: this.#checked.settings, pins: context.route.pins?.version };
    this.#context = context;
  }

  authorized(outbound: Outbound): void {
    this.#outbound = outbound;
  }

  recorded(attempt: Attempt | undefined): void {
    this.#attempt = attempt;
  }

  /** The signal aborts when the request is. */
  hold(): AbortSignal {
    if (this.#state.is === 'checking') this.#state = { is: 'held', hold: new AbortController() };
    return this.#state.is === 'held' ? this.#state.hold.signal : AbortSignal.abort();
  }

  forwarded(relay: RelayHandle, expectsAnswer: boolean): void {
    this.#state = { is: expectsAnswer ? 'forwarded' : 'answered', since: this.#services.monotonic(), relay };
  }

  cancelled(): void {
    if (this.#state.is !== 'forwarded') return;
    this.#state = { is: 'cancelled', since: this.#services.monotonic(), relay: this.#state.relay };
  }

  /** Findings in its answer go on the call's outcome. Those of a task, or outside any call, get a record of their own. */
  found(findings: Findings, capability: Capability | undefined): void {
    const [attempt, context] = [this.#attempt, this.#context];
    this.#services.metrics.findings(context.route.name, findings);
    if (attempt)
      this.#attempt = { ...attempt, entry: { ...attempt.entry, ...addFindings(attempt.entry, findings) } };
    else if (context.lease.mayRecordDenial())
      void this.#services.audit.append(scanEntry(context, findings, capability));
  }

  /** The upstream's answer to it is about to be relayed. */
  answered(result: CallResult): void {
    const state = this.#state;
    if (state.is !== 'forwarded' && state.is !== 'cancelled') return;
    this.#state = { is: 'answered', since: state.since, relay: state.relay };
    this.#conclude(result);
  }

  /** Ends it from outside. A stream that only listens just closes, as does one whose client has cancelled. */
  abort(refusal: Refusal): void {
    const state = this.#state;
    if (state.is === 'checking' || state.is === 'held') this.#state = { is: 'aborted', refusal };
    if (state.is === 'held') state.hold.abort();
    if (!('relay' in state)) return;
    this.finish(
      this.#context.intent.method.listens || refusal.reason === 'cancelled' ? 'closed' : { refusal },
    );
  }

  /** Checks the token again, or a later one, and then as much as has been granted so far, under the settings in force. */
  async reauthorize(authorization = this.#renewed): Promise<Obligations | Refusal> {
    this.#renewed = authorization;
    const settings = this.#services.settings();
    const { incoming, endpoint, route } = this.context;
    const checked = { settings, pins: route.pins?.version };
    const token = await settings.tokens.verify(
      authorization ?? incoming.headers.authorization,
      endpoint.audiences,
    );
    if (token instanceof Refusal) return token;
    const context = under(settings, this.#context, token);
    if (!context) return ROUTE_CHANGED;
    this.#context = context;
    this.#checked = checked;
    const unscoped = checkEndpointScopes(context);
    if (unscoped) return unscoped;

    // An open stream needs only access to the upstream, since each of its messages is filtered.
    if ('relay' in this.#state) {
      const admitted = authorize(context.access, [], undefined);
      return admitted instanceof Refusal ? admitted : NO_OBLIGATIONS;
    }
    if (!this.#outbound) return NO_OBLIGATIONS;
    const requirements = await context.lease.run(authorizeRequest(context));
    return requirements instanceof Refusal
      ? requirements
      : evaluateRequest(context, requirements, this.#outbound, this.#services);
  }

  /** The one end of a request. Its answer, its audit record, its metric and its span all follow from `outcome`. */
  finish(outcome: RequestOutcome): void {
    const state = this.#state;
    if (state.is === 'finished') return;
    this.#state = FINISHED;
    const context = this.#context;
    const { reply } = context.incoming;
    const relay = 'relay' in state ? state.relay : undefined;
    relay?.abort();

    if (outcome === 'closed') {
      if (this.#attempt && relay?.resumable && state.is !== 'cancelled')
        this.#recorder.awaitResumption(this.#attempt);
      else this.#conclude({ failure: state.is === 'cancelled' ? 'cancelled' : 'disconnected' });
      return reply.send(202, []);
    }
    if ('status' in outcome) {
      this.#conclude({ failure: state.is === 'cancelled' ? 'cancelled' : 'upstream_error' });
      return reply.send(outcome.status, outcome.headers, outcome.body);
    }
    const { refusal, upstreamStatus } = outcome;
    if (!relay) this.#services.metrics.findings(context.route.name, refusal.particulars.findings);
    if (!relay) reply.waitFor(this.#recorder.deny(context, refusal, this.#attempt !== undefined));
    else if (!upstreamStatus) this.#recorder.upstreamFailed(context, refusal);
    this.#conclude({ failure: refusal.reason });
    if (state.is === 'answered' && reply.streaming) reply.send(200, []);
    else answerRefusal(context, refusal, upstreamStatus);
  }

  /** Only closing the connection frees a body that is still arriving, or an answer that is not being read. */
  #shed(): void {
    const { incoming, message } = this.#context;
    if (!message || incoming.reply.unread > 0) incoming.reply.drop();
    this.abort(this.wasForwarded ? NO_ROOM : OVERLOADED);
  }

  #conclude(result: CallResult): void {
    const written = this.#attempt && this.#recorder.conclude(this.#attempt, result);
    this.#attempt = undefined;
    if (written) this.#context.incoming.reply.waitFor(written);
  }
}
