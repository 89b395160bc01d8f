import { BusyMap } from '../../core/collections/busy-map.ts';
import { KINDS } from '../../core/capability.ts';
import { valueAt } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { META, PLURAL } from '../../mcp/vocabulary.ts';
import { CANCELLED } from './cancellation.ts';
import { OpenRequest } from './in-flight-request.ts';
import { permit } from '../authorize/authorize.ts';
import type { GateServices } from '../services.ts';
import type { Settings } from '../settings.ts';
import { headerOf, under, verifyAgain, viewsOf } from './context.ts';
import type { RequestContext } from './context.ts';

const TICK_MS = 250;
/** Streams that only listen can be many, so a silent one gets one tick in so many. */
const TICKS_PER_LOOK = 4;
/** Servers leave a cancelled request unanswered, and clients leave its connection open. */
const CANCELLATION_GRACE = 5000;
const TIMED_OUT = new Refusal(
  'upstream_timeout',
  'the server did not answer in time; the call may still have run.',
);

/** Looks after the open requests with one timer: deadlines, keep-alives and lost access. */
export class Watch {
  readonly #open = new BusyMap<RequestContext, OpenRequest>();
  #ticks = 0;
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();
  readonly #services: GateServices;

  constructor(services: GateServices) {
    this.#services = services;
  }

  get requests(): OpenRequest[] {
    return this.#open.values();
  }

  add(visit: RequestContext): OpenRequest {
    const open = new OpenRequest(visit, this.#services.clock());
    if (visit.intent.method.listens) open.views = viewsOf(visit);
    this.#open.set(visit, open);
    visit.reply.onClose(() => {
      this.#open.delete(visit);
      open.end(CANCELLED);
    });
    return open;
  }

  /** After the settings or an upstream's pinned definitions have changed. */
  review(): void {
    for (const open of this.requests) this.#review(open);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #review(open: OpenRequest): void {
    const { visit, relay, views } = open;
    if (!views || !relay) return;
    const viewer = under(this.#services.settings(), visit.route, visit.token);
    if (!viewer?.route.audiences.some((each) => visit.token.audiences.includes(each))) return relay.close();
    open.views = viewsOf(viewer);
    for (const [at, kind] of KINDS.entries()) {
      if (relay.streaming && views[at] !== open.views[at]) announceChange(visit, PLURAL[kind]);
    }
    if (permit(viewer, []) instanceof Refusal) relay.close();
  }

  #tick(): void {
    const now = this.#services.clock();
    const settings = this.#services.settings();
    const { upstreamTimeout, callTimeout } = settings.limits;
    const streamsAreDue = ++this.#ticks % TICKS_PER_LOOK === 0;
    for (const open of this.requests) {
      if (open.views && !streamsAreDue && !open.visit.reply.active) continue;
      const { visit, relay, views } = open;
      this.#keepAlive(open, now, settings);
      if (!relay) continue;
      relay.fits();
      const allowed = relay.streaming ? (views ? Infinity : callTimeout) : upstreamTimeout;
      if (relay.cancelled) open.cancelledAt = Math.min(open.cancelledAt, now);
      if (now - open.cancelledAt > CANCELLATION_GRACE) relay.close();
      else if (now - open.sentAt > allowed) relay.fail(TIMED_OUT);
      else if (views && !visit.token.isCurrent(now)) void this.#renewToken(open, settings);
    }
  }

  #keepAlive(open: OpenRequest, now: number, { limits }: Settings): void {
    const { reply, access, session } = open.visit;
    if (!reply.active && now - open.quietSince >= limits.keepAlive) {
      // A held request starts its stream only now, so that a short hold can still end with any status.
      if (open.held && /text\/event-stream/i.test(headerOf(open.visit, 'accept') ?? ''))
        reply.openStream(200, []);
      if (reply.streaming) reply.event({ comment: true });
    }
    // An open connection is a sign of life too.
    if (session && now - open.attendedAt >= limits.keepAlive) {
      open.attendedAt = now;
      void this.#services.supervision.touchRun(access, session);
    }
    if (reply.active) open.quietSince = now;
    reply.active = false;
  }

  async #renewToken(open: OpenRequest, settings: Settings): Promise<void> {
    const token = await verifyAgain(settings, open.visit);
    if (token instanceof Refusal || !open.renew(settings, token)) return open.relay?.close();
    this.#review(open);
  }
}

/** On `subscriptions/listen`, only what the client has asked for may be sent. */
function announceChange({ message, reply }: RequestContext, plural: string): void {
  if (message && valueAt(message.params, ['notifications', `${plural}ListChanged`]) !== true) return;
  const params = message && { _meta: { [META.subscriptionId]: message.id } };
  const notification = { jsonrpc: '2.0', method: `notifications/${plural}/list_changed`, params };
  reply.event({ event: 'message', data: Buffer.from(JSON.stringify(notification)) });
}
