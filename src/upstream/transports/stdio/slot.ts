import type { JsonObject } from '../../../core/json.ts';
import { Refusal } from '../../../core/refusal.ts';
import type { SendContext } from '../transport.ts';
import type { Launcher, ReadyProcess } from './process/launcher.ts';
import { ProcessSessions } from './sessions.ts';

/** The count of processes, as a slot takes part in it. */
export interface Capacity {
  /** Resolves once a further process may start. */
  acquire(context: SendContext): Promise<Refusal | undefined>;
  /** The process is ending, so its place will soon be free. */
  leave(gone: Promise<unknown>): void;
}

/** The place of one principal's, one session's or the gateway's process, which starts when it is needed. */
export class ProcessSlot {
  /** Whose folders it uses. */
  readonly owner: string;
  /** It serves one session alone. */
  readonly exclusive: boolean;
  readonly sessions: ProcessSessions;
  /** The client's own `initialize` params, if it is exclusive. */
  declared: JsonObject | undefined;
  usedAt: number;
  readonly #launcher: Launcher;
  readonly #capacity: Capacity;
  #ready: ReadyProcess | undefined;
  #starting: { readonly done: Promise<ReadyProcess | Refusal>; readonly wanted: AbortController } | undefined;
  /** Two processes of one slot never run together, since they would write to the same files. */
  #previous: Promise<unknown> | undefined;

  constructor(owner: string, exclusive: boolean, now: number, launcher: Launcher, capacity: Capacity) {
    this.owner = owner;
    this.exclusive = exclusive;
    this.usedAt = now;
    this.sessions = new ProcessSessions(exclusive);
    this.#launcher = launcher;
    this.#capacity = capacity;
  }

  get running(): ReadyProcess | undefined {
    return this.#ready?.server.channel.closing ? undefined : this.#ready;
  }

  /** A stream that only listens does not count, or a client that is merely open would hold its place for ever. */
  get busy(): boolean {
    return (
      this.#starting !== undefined || this.running?.server.pending.some(({ listens }) => !listens) === true
    );
  }

  /** No process of this slot is left, not even one that is ending. */
  get vacant(): boolean {
    return !this.#starting && !this.#previous;
  }

  start(context: SendContext): Promise<ReadyProcess | Refusal> {
    if (this.#starting) return this.#starting.done;
    const wanted = new AbortController();
    const done = this.#start(context, wanted.signal).finally(() => (this.#starting = undefined));
    this.#starting = { done, wanted };
    return done;
  }

  stop(): void {
    this.#starting?.wanted.abort();
    const channel = this.running?.server.channel;
    if (!channel) return;
    this.#ready = undefined;
    channel.close();
    this.#capacity.leave(channel.closed);
  }

  async #start(context: SendContext, signal: AbortSignal): Promise<ReadyProcess | Refusal> {
    const { owner, declared, sessions } = this;
    await this.#previous;
    const refusal = (await this.#launcher.backOff(owner)) ?? (await this.#capacity.acquire(context));
    if (refusal) return refusal;
    const unsolicited = sessions.fromServer.bind(sessions);
    const ready = await this.#launcher.launch({
      owner,
      declared,
      maxSize: context.maxSize,
      signal,
      unsolicited,
    });
    if (ready instanceof Refusal) {
      this.#capacity.leave(Promise.resolve());
      return ready;
    }
    this.#ready = ready;
    const { closed } = ready.server.channel;
    this.#previous = closed.then((how) => {
      this.#previous = undefined;
      if (this.#ready !== ready) return;
      this.#ready = undefined;
      this.#launcher.crashed(owner, how);
      this.#capacity.leave(closed);
    });
    if (signal.aborted) this.stop();
    for (const uri of sessions.subscribed) void ready.server.ask('resources/subscribe', { uri });
    return ready;
  }
}
