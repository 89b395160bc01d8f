import { Refusal } from '../../core/refusal.ts';
import type { HeaderList } from '../../upstream/upstream.ts';
import { headersUp } from './headers.ts';
import type { Attempt } from '../record/attempt.ts';
import { ListMemory } from '../filter/list-cache.ts';
import type { OpenRequest } from '../request/in-flight-request.ts';
import { NO_ACCESS, permit } from '../authorize/authorize.ts';
import { Relay } from './relay.ts';
import type { Seals } from '../seals/seals.ts';
import type { GateServices } from '../services.ts';
import type { Outbound } from '../seals/unseal.ts';
import { senderOf, viewerNow } from '../request/context.ts';
import type { Viewer, RequestContext } from '../request/context.ts';

/** The only way from the gate to an upstream. */
export class Exit {
  readonly #lists = new ListMemory();
  readonly #seals: Seals;
  readonly #services: GateServices;

  constructor(seals: Seals, services: GateServices) {
    this.#seals = seals;
    this.#services = services;
  }

  credentialsFor(visit: RequestContext): HeaderList | Refusal | Promise<HeaderList | Refusal> {
    return (
      viewerNow(this.#services.settings(), visit)?.route.upstream.credentialsFor(senderOf(visit)) ?? NO_ACCESS
    );
  }

  /**
   * Sends the request, or returns why not. It may have waited for a credential, a hook or the disk since it
   * was judged, and a cancellation, a stop or a loss of access in that time still counts.
   */
  forward(
    open: OpenRequest,
    outbound: Outbound,
    credentials: HeaderList,
    attempt: Attempt | undefined,
  ): Refusal | undefined {
    const { visit } = open;
    const viewer = viewerNow(this.#services.settings(), visit);
    if (!viewer) return NO_ACCESS;
    const refusal =
      open.calledOff ??
      (viewer === visit && !visit.route.pins ? undefined : lostAccess(visit, outbound, viewer));
    if (refusal) return refusal;

    const note = attempt?.note ?? outbound.resumes?.call;
    open.relay = new Relay(visit, note, attempt, this.#seals, this.#lists, this.#services);
    open.sentAt = this.#services.clock();
    const { method = '' } = visit.request;
    const headers = headersUp(
      visit,
      outbound,
      attempt?.span ? [...credentials, ...attempt.span.headers] : credentials,
    );
    viewer.route.upstream.send(
      { method, headers, body: outbound.body, listens: visit.intent.method.listens },
      open.relay,
    );
    return undefined;
  }
}

function lostAccess(
  { intent }: RequestContext,
  { taskTools }: Outbound,
  viewer: Viewer,
): Refusal | undefined {
  const prices = permit(viewer, [...intent.capabilities, ...taskTools]);
  return prices instanceof Refusal
    ? prices
    : (intent.method.call ?? intent.method.drives) && viewer.access.halted();
}
