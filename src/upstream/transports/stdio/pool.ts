import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../../core/clock.ts';
import { principalKey } from '../../../core/principal.ts';
import { Refusal } from '../../../core/refusal.ts';
import type { SendContext } from '../transport.ts';
import { Launcher } from './process/launcher.ts';
import type { ProcessOptions } from './options.ts';
import type { PlacedCommand } from './placement.ts';
import type { CommandServices } from './services.ts';
import { ProcessSlot } from './slot.ts';
import type { Capacity } from './slot.ts';

const CLOSING_POLL_MS = 20;
const FULL = new Refusal(
  'overloaded',
  'all the processes of this server are busy, so try again in a moment.',
);

/** The processes of one command: who has which, how many there may be, and when each ends. */
export class ProcessPool implements Capacity {
  readonly launcher: Launcher;
  readonly #options: ProcessOptions;
  readonly #services: CommandServices;
  readonly #slots = new Map<string, ProcessSlot>();
  /** Processes that are starting, running or ending. */
  #count = 0;
  #leaving = 0;
  /** Each waits for the place of one process that is ending. */
  readonly #waiting: (() => void)[] = [];
  #sweeper: NodeJS.Timeout | undefined;
  #retired = false;

  constructor(command: PlacedCommand, services: CommandServices) {
    this.#options = command.process;
    this.#services = services;
    this.launcher = new Launcher(command, services);
  }

  find(context: SendContext): ProcessSlot | undefined {
    return this.#slots.get(this.#keyOf(context));
  }

  /** The caller's slot, which now counts as used. The gateway's own listings keep no process alive. */
  use(context: SendContext): ProcessSlot {
    const now = this.#services.monotonic();
    const slot = this.#slots.getOrInsertComputed(this.#keyOf(context), () => {
      this.#sweeper ??= setInterval(() => this.#sweep(), Math.min(SECOND, this.#options.idle)).unref();
      return new ProcessSlot(this.#ownerOf(context), this.isExclusive(context), now, this.launcher, this);
    });
    if (!context.background || slot.exclusive) slot.usedAt = now;
    return slot;
  }

  isExclusive({ session }: SendContext): boolean {
    return this.#options.per === 'session' && session !== undefined;
  }

  remove(context: SendContext): void {
    this.find(context)?.stop();
    this.#slots.delete(this.#keyOf(context));
  }

  async acquire({ background }: SendContext): Promise<Refusal | undefined> {
    const { upstream, meter } = this.#services;
    if (this.#count < this.#options.max) {
      this.#count++;
      meter?.processCount(upstream, 1);
      return undefined;
    }
    if (this.#waiting.length >= this.#leaving) {
      // A listing is not worth what a person's process holds in memory.
      const spare = background ? undefined : this.#spare();
      if (!spare) return FULL;
      meter?.processEvent(upstream, 'evicted');
      spare.stop();
      // Most clients leave without ending their session, so the next sweep forgets one that does not listen.
      if (spare.exclusive) spare.usedAt = -Infinity;
    }
    return new Promise((resolve) => this.#waiting.push(() => resolve(undefined)));
  }

  leave(gone: Promise<unknown>): void {
    this.#leaving++;
    void gone.then(() => {
      this.#leaving--;
      const next = this.#waiting.shift();
      if (next) return next();
      this.#count--;
      this.#services.meter?.processCount(this.#services.upstream, -1);
    });
  }

  /** From now on a process ends as soon as it has no call, and clients open their streams anew elsewhere. */
  retire(): void {
    this.#retired = true;
    this.#sweep();
  }

  async close(): Promise<void> {
    for (this.retire(); this.#count > 0 || this.#slots.size > 0; this.#sweep()) {
      for (const slot of this.#slots.values()) if (!slot.running) slot.stop();
      await sleep(CLOSING_POLL_MS);
    }
  }

  #ownerOf({ sender }: SendContext): string {
    return this.#options.per === 'gateway' ? 'gateway' : principalKey(sender.principal);
  }

  #keyOf(context: SendContext): string {
    return this.isExclusive(context)
      ? `${context.session} ${this.#ownerOf(context)}`
      : this.#ownerOf(context);
  }

  /** The idle process that was used longest ago, of whoever has the most, so that nobody crowds out the others. */
  #spare(): ProcessSlot | undefined {
    const running = [...this.#slots.values()].filter((slot) => slot.running);
    const byOwner = Map.groupBy(running, ({ owner }) => owner);
    const held = ({ owner }: ProcessSlot) => byOwner.get(owner)?.length ?? 0;
    return running.filter((slot) => !slot.busy).sort((a, b) => held(b) - held(a) || a.usedAt - b.usedAt)[0];
  }

  #sweep(): void {
    const { upstream, meter, monotonic } = this.#services;
    const now = monotonic();
    for (const [key, slot] of this.#slots) {
      const { running, sessions } = slot;
      if (this.#retired) sessions.endStreams();
      running?.server.streamSlowAnswers(now);
      const pending = running?.server.pending ?? [];
      const inUse = sessions.waiting || pending.some(({ answer }) => !answer.context.background);
      if (inUse) slot.usedAt = now;
      if (slot.busy || (!this.#retired && now - slot.usedAt < this.#options.idle)) continue;
      if (running) meter?.processEvent(upstream, 'reaped');
      slot.stop();
      if (slot.vacant && !sessions.listening) this.#slots.delete(key);
    }
    if (this.#slots.size > 0) return;
    clearInterval(this.#sweeper);
    this.#sweeper = undefined;
  }
}
