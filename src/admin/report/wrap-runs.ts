import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Principal } from '../../core/principal.ts';
import { wrapUpstream } from '../../core/wrap-names.ts';
import type { Caller, Session } from '../../supervision/supervision.ts';
import { Allowance } from '../../core/allowance.ts';
import { Failure, isRefused, notFound } from '../failure.ts';
import type { AdminServices } from '../services.ts';

/** A wrap reports every second, so one that is silent for this long was killed, or its machine sleeps. */
const SILENCE = 10 * SECOND;
const OPENS_PER_MINUTE = 60;
const TOO_MANY = new Failure('rate_limited', `a key may open ${OPENS_PER_MINUTE} runs a minute.`);

export interface WrapRun extends Caller {
  readonly session: Session;
}

const bindingOf = ({ sub }: Principal) => `wrap run ${sub}`;

/** The runs of wraps. A run's handle is a seal, so any replica takes it up, and it opens for no other key. */
export class WrapRuns {
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #opens: Allowance;
  readonly #services: AdminServices;

  constructor(services: AdminServices) {
    this.#services = services;
    this.#opens = new Allowance(OPENS_PER_MINUTE, MINUTE, services.monotonic);
  }

  open(principal: Principal, name: string): (WrapRun & { handle: string }) | Failure {
    if (!this.#opens.take(principal.sub)) return TOO_MANY;
    const { supervision, keyring } = this.#services;
    const upstream = wrapUpstream(principal.sub, name);
    const run = { principal, upstream, session: supervision.open({ principal, upstream }, name) };
    this.#expect(run);
    return { ...run, handle: keyring.seal(bindingOf(principal), JSON.stringify(run.session)) };
  }

  find(principal: Principal, handle: string): WrapRun | Failure {
    const text = this.#services.keyring.open(bindingOf(principal), handle);
    if (text === undefined) return notFound('run');
    const session = JSON.parse(text) as Session;
    return { principal, upstream: wrapUpstream(principal.sub, session.id), session };
  }

  /** Takes a sign of life, and says whether the run is still open. */
  async touch(run: WrapRun): Promise<boolean> {
    const { supervision, clock } = this.#services;
    if (run.session.expiresAt <= clock()) return false;
    await supervision.touchRun(run, run.session);
    if (supervision.hasEnded(run.session)) return false;
    this.#expect(run);
    return true;
  }

  close(run: WrapRun): void {
    clearTimeout(this.#timers.get(run.session.run));
    this.#timers.delete(run.session.run);
    this.#services.supervision.close(run, run.session);
  }

  /** The runs stay open, for another replica or the next start. */
  shutDown(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }

  #expect(run: WrapRun): void {
    const timer = () => setTimeout(() => void this.#closeIfSilent(run), SILENCE).unref();
    this.#timers.getOrInsertComputed(run.session.run, timer).refresh();
  }

  async #closeIfSilent(run: WrapRun): Promise<void> {
    const { operator, clock } = this.#services;
    this.#timers.delete(run.session.run);
    const stored = await operator.getRun(run.session.run);
    // A replica that has heard from the wrap since then keeps the watch.
    if (stored && !isRefused(stored) && clock() - stored.lastSeenAt > SILENCE / 2) this.close(run);
  }
}
