import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../../core/clock.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Ledger } from '../record/decision-recorder.ts';
import type { CallerLimits } from '../limits/caller-limits.ts';
import { sameAgent } from './context.ts';
import type { Agent, RequestContext } from './context.ts';
import type { Watch } from './in-flight-requests.ts';

const SHUTTING_DOWN = new Refusal('shutting_down', 'this gateway is shutting down, so try again.');
const CUT_OFF = new Refusal(
  'shutting_down',
  'this gateway shut down before the answer came; the call may still have run.',
);
const STOPPED = new Refusal(
  'stopped',
  'an operator has stopped this agent, so make no further calls; this one may have run.',
);
const POLL_MS = 20;

/** What happens to the requests in the gate when something outside them changes. */
export class Lifecycle {
  #draining = false;
  readonly #timer = setInterval(() => this.#traffic.forgetIdle(), MINUTE / 4).unref();
  readonly #watch: Watch;
  readonly #traffic: CallerLimits;
  readonly #ledger: Ledger;

  constructor(watch: Watch, traffic: CallerLimits, ledger: Ledger) {
    this.#watch = watch;
    this.#traffic = traffic;
    this.#ledger = ledger;
  }

  /** While the gate drains, it takes only what calls in flight may need: answers and notifications. */
  check({ message }: RequestContext): Refusal | undefined {
    const isNewWork = !message || (message.method !== undefined && message.id !== undefined);
    return this.#draining && isNewWork ? SHUTTING_DOWN : undefined;
  }

  /** Applies new settings to the streams that are open. */
  review(): void {
    this.#watch.review();
  }

  /** Ends a stopped run's calls and streams. A stream without a session has no run, so its caller decides. */
  stopRun(run: string, agent: Agent): void {
    for (const open of this.#watch.requests) {
      const { visit } = open;
      if (visit.run === run || (!visit.session && sameAgent(visit.access, agent))) open.end(STOPPED);
    }
  }

  openStreams(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const { visit, relay } of this.#watch.requests) {
      if (relay?.streaming) counts.set(visit.route.name, (counts.get(visit.route.name) ?? 0) + 1);
    }
    return counts;
  }

  /** Lets the calls in flight finish, for up to `timeout`, and ends every stream. */
  async drain(timeout: number): Promise<void> {
    this.#draining = true;
    const deadline = performance.now() + timeout;
    while (this.#traffic.inFlight > 0 && performance.now() < deadline) await sleep(POLL_MS);
    for (const open of this.#watch.requests) open.end(CUT_OFF);
    // Their last words leave at the end of the turn.
    await sleep(POLL_MS);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#watch.close();
    this.#ledger.close();
  }
}
