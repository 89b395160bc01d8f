import { randomUUID } from 'node:crypto';
import type { Steps } from '../core/async/slices.ts';
import { describeError } from '../core/log.ts';
import { INTERNAL_ERROR, Refusal } from '../core/refusal.ts';
import type { Token } from '../identity/tokens.ts';
import { NO_INTENT } from '../mcp/methods.ts';
import type { Requirement } from '../policy/compile/capability-table.ts';
import type { AuthorizedCall } from '../policy/evaluate/evaluate.ts';
import type { Obligations } from '../policy/evaluate/obligations.ts';
import { authorizeRequest, callOf, evaluateRequest } from './authorize/authorize.ts';
import { chargeCall } from './charge/charge.ts';
import { observeCall } from './charge/observe.ts';
import { credentialsFor, Forwarder } from './forward/forwarder.ts';
import { awaitLink } from './forward/link-wait.ts';
import { ParamHeaders } from './forward/param-headers.ts';
import { CallerLimits } from './limits/caller-limits.ts';
import { finishReading } from './receive/arguments.ts';
import { receive } from './receive/receive.ts';
import { joinRun } from './receive/session.ts';
import { DecisionRecorder } from './record/decision-recorder.ts';
import { takeCancellation } from './request/cancellation.ts';
import type { IncomingRequest } from './request/context.ts';
import { InFlightRequest } from './request/in-flight-request.ts';
import { InFlightRequests } from './request/in-flight-requests.ts';
import { Seals } from './seals/seals.ts';
import { unseal } from './seals/unseal.ts';
import type { Outbound } from './seals/unseal.ts';
import type { GateEntrance, GateServices } from './services.ts';
import type { Endpoint, Settings } from './settings.ts';

const FOREIGN_ORIGIN = new Refusal(
  'origin_denied',
  "requests from this origin are refused until the gateway's allowedOrigins lists it.",
);

/**
 * The path of a request, from top to bottom. Each stage gives what the next one needs, or a `Refusal`. The
 * way back is the `Relay` that the last stage starts, and either way ends in `InFlightRequest.finish`.
 */
export class Gate {
  readonly requests: InFlightRequests;
  readonly #services: GateServices;
  readonly #seals: Seals;
  readonly #limits: CallerLimits;
  readonly #recorder: DecisionRecorder;
  readonly #forwarder: Forwarder;
  readonly #paramHeaders = new ParamHeaders();
  readonly #entrance: GateEntrance;

  constructor(services: GateServices) {
    this.#services = services;
    this.#seals = new Seals(services.keyring, services.steadyClock ?? services.clock);
    this.#limits = new CallerLimits(services.monotonic);
    this.#recorder = new DecisionRecorder(services);
    this.#forwarder = new Forwarder(this.#seals, this.#recorder, services);
    this.requests = new InFlightRequests(services, this.#limits);
    this.#entrance = {
      services,
      seals: this.#seals,
      requests: this.requests,
      serve: (...request) => this.serve(...request),
      leaseFor: ({ access, settings }) => this.#limits.leaseFor(access.principal, settings.limits),
    };
  }

  /** Origin and token, before any of the body is read. It never rejects. */
  async serve(incoming: IncomingRequest, endpoint: Endpoint, settings: Settings): Promise<void> {
    const { verb, headers, reply } = incoming;
    const { metrics, log } = this.#services;
    let request: InFlightRequest | undefined;
    let refusal: Refusal | undefined;
    if (!incoming.fanOut)
      reply.onClose(() =>
        metrics.request(endpoint.name, verb, request?.context.message?.method, reply.status),
      );
    try {
      const foreign = headers.origin !== undefined && !settings.origins.has(headers.origin);
      const token = foreign
        ? FOREIGN_ORIGIN
        : await settings.tokens.verify(headers.authorization, endpoint.audiences);
      if (token instanceof Refusal) refusal = token;
      else refusal = await this.#admit((request = this.#begin(incoming, endpoint, settings, token)));
    } catch (error) {
      log.error({ upstream: endpoint.name, error: describeError(error) }, 'a request failed in the gate');
      refusal = INTERNAL_ERROR;
    }
    if (refusal && request) request.finish({ refusal });
    else if (refusal) this.#recorder.rejectUnauthenticated(incoming, endpoint, refusal);
  }

  close(): void {
    this.requests.close();
    this.#recorder.close();
  }

  /** Limits and message; session; permission; seals; pause, argument rules and flow marks. */
  async #admit(request: InFlightRequest): Promise<Refusal | undefined> {
    const unreadable = await receive(request, this.#seals);
    if (unreadable) return unreadable;
    // A body can take its time, and the settings may have changed meanwhile.
    const renewed = request.stale && (await request.reauthorize());
    if (renewed instanceof Refusal) return renewed;
    const unwelcome = (await joinRun(request, this.#seals, this.#services)) ?? this.requests.add(request);
    if (unwelcome) return unwelcome;
    const { hub } = request.context.route;
    if (hub) return hub.serve(request, this.#entrance);

    const authorized = await request.context.lease.run(this.#authorize(request));
    if (authorized instanceof Refusal) return authorized;
    const { requirements, outbound } = authorized;
    const { context } = request;
    const obligations = await evaluateRequest(context, requirements, outbound, this.#services);
    if (obligations instanceof Refusal) return obligations;
    request.authorized(outbound);

    const call = callOf(context, requirements);
    return call ? this.#call(request, outbound, call, obligations) : this.#pass(request, outbound);
  }

  /** Work that grows with the message is done in steps, between other callers' requests. */
  *#authorize(
    request: InFlightRequest,
  ): Steps<{ requirements: Requirement[]; outbound: Outbound } | Refusal> {
    const requirements = yield* authorizeRequest(request.context);
    if (requirements instanceof Refusal) return requirements;
    const outbound =
      (yield* finishReading(request, this.#services.masker)) ?? (yield* unseal(request.context, this.#seals));
    return outbound instanceof Refusal ? outbound : { requirements, outbound };
  }

  /** A call: approval and budgets; the audit record; forward. What was spent goes back if it is not forwarded. */
  async #call(request: InFlightRequest, outbound: Outbound, call: AuthorizedCall, obligations: Obligations) {
    // Nobody is asked to approve a call for which the upstream has no credential.
    let credentials = await credentialsFor(request);
    if (credentials instanceof Refusal) credentials = await awaitLink(request, credentials);
    if (credentials instanceof Refusal) return credentials;
    const mirrored = await this.#paramHeaders.check(request.context, credentials);
    if (mirrored instanceof Refusal) return mirrored;
    const charge = await chargeCall(request, call, obligations, outbound, this.#services.supervision);
    if (charge instanceof Refusal) return request.state.is === 'aborted' ? request.state.refusal : charge;

    try {
      // Credentials can expire while a person decides.
      if (charge.approvedBy) credentials = await credentialsFor(request);
      if (credentials instanceof Refusal) return credentials;
      const observed =
        call.access.observers.length > 0
          ? await observeCall(request, call, obligations, outbound, this.#services.supervision)
          : obligations;
      const attempt = await this.#recorder.attempt(request.context, call, observed, charge.approvedBy);
      if (attempt instanceof Refusal) return attempt;
      request.recorded(attempt);
      this.#services.metrics.findings(call.access.upstream, observed.findings);
      return await this.#forwarder.forward(request, outbound, [...credentials, ...mirrored], attempt);
    } finally {
      if (!request.wasForwarded) await charge.refund();
    }
  }

  /** Any other message. */
  async #pass(request: InFlightRequest, outbound: Outbound): Promise<Refusal | undefined> {
    const { context } = request;
    const { listens, cancels } = context.intent.method;
    if (cancels && !takeCancellation(context, this.requests.all, this.#services.supervision)) {
      request.finish('closed');
      return undefined;
    }
    const credentials = (listens && context.lease.becomeStream()) ?? (await credentialsFor(request));
    return credentials instanceof Refusal
      ? credentials
      : this.#forwarder.forward(request, outbound, credentials);
  }

  #begin(incoming: IncomingRequest, endpoint: Endpoint, settings: Settings, token: Token): InFlightRequest {
    const { route } = endpoint;
    const access = settings.policy.accessOf(token.identity, route.name);
    const lease = this.#limits.leaseFor(access.principal, settings.limits);
    incoming.reply.onClose(() => lease.release());
    const context = {
      id: randomUUID(),
      incoming,
      settings,
      endpoint,
      route,
      token,
      access,
      lease,
      message: undefined,
      renamed: undefined,
      requestId: undefined,
      intent: NO_INTENT,
      session: undefined,
      run: '',
    };
    return new InFlightRequest(context, this.#services, this.#recorder);
  }
}
