import { setTimeout as sleep } from 'node:timers/promises';
import { BusyMap } from '../../core/collections/busy-map.ts';
import { Refusal } from '../../core/refusal.ts';
import type { CallerLimits } from '../limits/caller-limits.ts';
import type { GateServices } from '../services.ts';
import { CANCELLED } from './cancellation.ts';
import { dialledBy, expectsAnswer, sameAgent } from './context.ts';
import type { Agent } from './context.ts';
import { FreshTokens } from './fresh-tokens.ts';
import type { InFlightRequest } from './in-flight-request.ts';
import { Watchdog } from './watchdog.ts';

const TICK_MS = 250;
/** Streams that only listen can be many, so an idle one gets one tick in so many. */
const TICKS_PER_LOOK = 4;
const DRAIN_POLL_MS = 20;

const SHUTTING_DOWN = new Refusal('shutting_down', 'this gateway is shutting down, so try again.');
const CUT_OFF = new Refusal(
  'shutting_down',
  'this gateway shut down before the answer came; the call may still have run.',
);
const STOPPED = new Refusal(
  'stopped',
  'an operator has stopped this agent, so make no further calls; this one may have run.',
);

/** The requests in the gate, and what happens to them when time passes or something outside them changes. */
export class InFlightRequests {
  readonly #services: GateServices;
  readonly #limits: CallerLimits;
  readonly #watchdogs = new BusyMap<InFlightRequest, Watchdog>();
  readonly #freshTokens = new FreshTokens();
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();
  #ticks = 0;
  #draining = false;

  constructor(services: GateServices, limits: CallerLimits) {
    this.#services = services;
    this.#limits = limits;
  }

  get all(): InFlightRequest[] {
    return this.#watchdogs.values().map(({ request }) => request);
  }

  get heldBytes(): number {
    return this.#limits.bytes;
  }

  /** While the gate drains, it takes only what calls in flight may need: answers and notifications. */
  add(request: InFlightRequest): Refusal | undefined {
    const { message, incoming } = request.context;
    if (this.#draining && (!message || expectsAnswer(message))) return SHUTTING_DOWN;
    this.#freshTokens.note(request.context);
    this.#watchdogs.set(request, new Watchdog(request, this.#services, this.#freshTokens));
    incoming.reply.onClose(() => {
      this.#watchdogs.delete(request);
      request.abort(CANCELLED);
    });
    return undefined;
  }

  /** After the settings or an upstream's pinned definitions have changed. */
  reviewStreams(): void {
    for (const watchdog of this.#watchdogs.values()) void watchdog.reviewStream();
  }

  /** Ends a stopped run's calls and streams. A stream without a session has no run, so its caller decides. */
  stopRun(run: string, agent: Agent): void {
    for (const request of this.all) {
      const { context } = request;
      const isAgents = sameAgent(context.access, agent) || sameAgent(dialledBy(context), agent);
      if (context.run === run || (!context.session && isAgents)) request.abort(STOPPED);
    }
  }

  /** By upstream. */
  countStreams(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const { state, context } of this.all) {
      const { name } = context.route;
      if ('relay' in state && state.relay.streaming) counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    return counts;
  }

  /** Lets the calls in flight finish, for up to `timeout`, and ends every stream. */
  async drain(timeout: number): Promise<void> {
    this.#draining = true;
    const deadline = performance.now() + timeout;
    while (this.#limits.inFlight > 0 && performance.now() < deadline) await sleep(DRAIN_POLL_MS);
    for (const request of this.all) request.abort(CUT_OFF);
    // Replies are written at the end of the event loop's turn.
    await sleep(DRAIN_POLL_MS);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    const now = this.#services.monotonic();
    const looksAtAll = ++this.#ticks % TICKS_PER_LOOK === 0;
    for (const watchdog of this.#watchdogs.values()) if (looksAtAll || !watchdog.idle) watchdog.tick(now);
    if (looksAtAll) this.#limits.forgetIdle();
  }
}
