import { describeError } from '../core/log.ts';
import { Refusal } from '../core/refusal.ts';
import type { AuthorizedCall } from '../policy/evaluate/evaluate.ts';
import type { Requirement } from '../policy/compile/capability-table.ts';
import type { HeaderList } from '../upstream/upstream.ts';
import { answerRefusal } from './reply/refusals.ts';
import { takeCancellation } from './request/cancellation.ts';
import { Exit } from './forward/forwarder.ts';
import { Ledger } from './record/decision-recorder.ts';
import { Lifecycle } from './request/lifecycle.ts';
import { checkWatched, permit } from './authorize/authorize.ts';
import { receive } from './receive/receive.ts';
import { Seals } from './seals/seals.ts';
import type { GateServices } from './services.ts';
import { checkStillAllowed, checkUnseenInput, termsNow, termsOf } from './authorize/obligations.ts';
import { CallerLimits } from './limits/caller-limits.ts';
import { unseal } from './seals/unseal.ts';
import type { Outbound } from './seals/unseal.ts';
import { argumentsOf } from './request/context.ts';
import type { IncomingRequest, RequestContext } from './request/context.ts';
import { Watch } from './request/in-flight-requests.ts';

const FOREIGN_ORIGIN = new Refusal('origin_denied', 'requests from this origin are not allowed.');
const INTERNAL_ERROR = new Refusal('internal_error', 'the gateway failed.');

/** The path of a request, from top to bottom. Each stage gives what the next one needs, or a `Refusal`. */
export class Gate {
  readonly lifecycle: Lifecycle;
  readonly #seals: Seals;
  readonly #traffic: CallerLimits;
  readonly #ledger: Ledger;
  readonly #watch: Watch;
  readonly #exit: Exit;
  readonly #services: GateServices;

  constructor(services: GateServices) {
    this.#services = services;
    this.#seals = new Seals(services.keyring, services.clock);
    this.#traffic = new CallerLimits(services.clock);
    this.#ledger = new Ledger(services);
    this.#watch = new Watch(services);
    this.#exit = new Exit(this.#seals, services);
    this.lifecycle = new Lifecycle(this.#watch, this.#traffic, this.#ledger);
  }

  /** Origin, token, limits, message. It never rejects. */
  async serve(arrival: IncomingRequest): Promise<void> {
    const { request, reply, route, settings } = arrival;
    const { origin, authorization } = request.headers;
    let method: string | undefined;
    reply.onClose(() => this.#services.metrics.request(route.name, request.method, method, reply.status));
    try {
      const foreign = origin !== undefined && !settings.origins.has(origin);
      const token = foreign ? FOREIGN_ORIGIN : await settings.tokens.verify(authorization, route.audiences);
      if (token instanceof Refusal) return this.#ledger.turnAway(arrival, token);

      const access = settings.policy.accessOf(token.identity, route.name);
      const share = this.#traffic.shareFor(access.principal, settings.limits);
      reply.onClose(() => share.release());
      const visit = await receive(arrival, { token, access, share }, this.#seals, this.#services);
      method = visit.message?.method;
      const refusal =
        'refusal' in visit ? visit.refusal : (this.lifecycle.check(visit) ?? (await this.#admit(visit)));
      if (refusal) await this.#ledger.deny(visit, refusal);
    } catch (error) {
      this.#services.log.error(
        { upstream: route.name, error: describeError(error) },
        'a request failed in the gate',
      );
      answerRefusal(arrival, INTERNAL_ERROR);
    }
  }

  /** Permission, guards, scopes and pinned definitions; then the seals. */
  #admit(visit: RequestContext): Refusal | Promise<Refusal | void> {
    const { intent, access } = visit;
    const prices = permit(visit, intent.capabilities);
    if (prices instanceof Refusal) return prices;
    const outbound = unseal(visit, this.#seals);
    if (outbound instanceof Refusal) return outbound;
    const taskPrices = outbound.taskTools.length > 0 && permit(visit, outbound.taskTools);
    if (taskPrices instanceof Refusal) return taskPrices;

    const [capability] = intent.capabilities;
    const [requirement] = prices;
    if (!intent.method.call || !capability || !requirement) return this.#pass(visit, outbound, prices);
    return this.#call(visit, outbound, { access, capability, requirement, args: argumentsOf(visit) });
  }

  /** A call: argument rules, flow marks and pause; approval and budgets; the audit record; forward. */
  async #call(visit: RequestContext, outbound: Outbound, call: AuthorizedCall): Promise<Refusal | void> {
    const open = this.#watch.add(visit);
    const obligations = await termsOf(call, this.#services);
    if (obligations instanceof Refusal) return obligations;
    const unseen = checkUnseenInput(visit, outbound, obligations);
    if (unseen) return unseen;
    // Nobody is asked to approve a call for which the upstream has no credential.
    let credentials: HeaderList | Refusal = await this.#exit.credentialsFor(visit);
    if (credentials instanceof Refusal) return credentials;

    const charge = await this.#services.supervision.charge({
      callId: visit.id,
      run: visit.run,
      requestId: visit.message?.id ?? '',
      principal: call.access.principal,
      upstream: visit.route.name,
      capability: call.capability,
      args: call.args,
      obligations,
      continues: outbound.continues,
      hold: () => open.hold(),
      review: () => termsNow(open, call, this.#services),
    });
    if (charge instanceof Refusal) return open.calledOff ?? charge;
    const undo = (refusal: Refusal) => charge.refund().then(() => refusal);

    // They can lapse while a person decides.
    if (charge.approvedBy) credentials = await this.#exit.credentialsFor(open.visit);
    if (credentials instanceof Refusal) return undo(credentials);
    const attempt = await this.#ledger.attempt(visit, call, obligations, charge.approvedBy);
    if (attempt instanceof Refusal) return undo(attempt);
    const changed = this.#services.settings() !== open.visit.settings;
    const late =
      (changed && (await checkStillAllowed(open, call, Boolean(charge.approvedBy), this.#services))) ||
      this.#exit.forward(open, outbound, credentials, attempt);
    if (late) this.#ledger.withdraw(visit, attempt, await undo(late));
  }

  /** Any other message. */
  async #pass(
    visit: RequestContext,
    outbound: Outbound,
    prices: readonly Requirement[],
  ): Promise<Refusal | void> {
    const { drives, listens, cancels } = visit.intent.method;
    const refusal =
      checkWatched(visit, prices) ??
      (drives && visit.access.halted()) ??
      (listens && visit.share.becomeStream());
    if (refusal) return refusal;
    if (cancels && !takeCancellation(visit, this.#watch.requests, this.#services.supervision))
      return visit.reply.send(202, []);

    const open = this.#watch.add(visit);
    const credentials = await this.#exit.credentialsFor(visit);
    if (credentials instanceof Refusal) return credentials;
    const resumed = outbound.resumes?.call && this.#ledger.resume(outbound.resumes.call.callId);
    const late = this.#exit.forward(open, outbound, credentials, resumed);
    if (late) resumed?.awaitResumption();
    return late;
  }
}
