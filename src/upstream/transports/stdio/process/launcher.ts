import { addAbortListener } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Steps } from '../../../../core/async/slices.ts';
import { SECOND } from '../../../../core/clock.ts';
import type { JsonObject } from '../../../../core/json.ts';
import { describeError } from '../../../../core/log.ts';
import { formatDuration } from '../../../../core/options.ts';
import { Refusal } from '../../../../core/refusal.ts';
import type { Era } from '../../../eras/greetings.ts';
import type { Envelope } from '../../envelope.ts';
import { startChild } from './child.ts';
import { greet } from './handshake.ts';
import type { Greeting } from './handshake.ts';
import { prepareFor } from '../placement.ts';
import type { PlacedCommand } from '../placement.ts';
import { ServerProcess } from './server-process.ts';
import type { CommandServices } from '../services.ts';

const FIRST_DELAY = SECOND / 8;
/** After a crash a call waits for the new process, so that one bad call does not fail those after it. */
const MAX_CRASH_DELAY = SECOND;
const MAX_START_DELAY = 30 * SECOND;
/** A failure this long after the one before counts as the first. */
const FORGIVEN_AFTER = 2 * MAX_START_DELAY;

export interface LaunchRequest {
  readonly owner: string;
  /** A client's own `initialize` params, for a process that serves only its session. */
  readonly declared: JsonObject | undefined;
  readonly maxSize: number;
  /** Aborts when the process is no longer wanted. */
  readonly signal: AbortSignal;
  unsolicited(message: Envelope, from: ServerProcess): Steps<void>;
}

export interface ReadyProcess extends Greeting {
  readonly server: ServerProcess;
}

interface Backoff {
  readonly failures: number;
  readonly until: number;
  /** Set if the process did not start. */
  readonly detail: string | undefined;
}

/** Starts one command's processes, and spaces out the starts of an owner whose process keeps failing. */
export class Launcher {
  /** What the command spoke last, when it had the choice. */
  era: Era | undefined;
  readonly #command: PlacedCommand;
  readonly #services: CommandServices;
  readonly #backoffs = new LRUCache<string, Backoff>({ maxSize: 10_000, sizeCalculation: () => 1 });

  constructor(command: PlacedCommand, services: CommandServices) {
    this.#command = command;
    this.#services = services;
  }

  /** Waits out the pause after a crash, or refuses during the pause after a failed start. */
  async backOff(owner: string): Promise<Refusal | undefined> {
    const { until = 0, detail } = this.#backoffs.get(owner) ?? {};
    const wait = until - this.#services.monotonic();
    if (wait <= 0) return undefined;
    return detail === undefined ? sleep(wait, undefined) : notStarted(detail, wait);
  }

  crashed(owner: string, how: string): void {
    const { upstream, log, meter } = this.#services;
    meter?.processEvent(upstream, 'crashed');
    log.warn({ upstream, error: `the process ${how}` }, "a command's process ended by itself");
    this.#failed(owner, undefined);
  }

  /** If it refuses, no process is left. */
  async launch(request: LaunchRequest): Promise<ReadyProcess | Refusal> {
    const { upstream, log, meter, mask } = this.#services;
    try {
      const ready = await this.#start(request, request.declared ? 'legacy' : this.era);
      if (!request.declared) this.era = ready.era;
      meter?.processEvent(upstream, 'started');
      return ready;
    } catch (error) {
      const detail = mask(describeError(error));
      if (request.signal.aborted) return notStarted(detail, 0);
      meter?.processEvent(upstream, 'start_failed');
      log.error({ upstream, error: detail }, 'a command did not start');
      return notStarted(detail, this.#failed(request.owner, detail));
    }
  }

  async #start(request: LaunchRequest, expected: Era | undefined): Promise<ReadyProcess> {
    const { owner, declared, maxSize, signal } = request;
    const { startTimeout } = this.#command.process;
    const options = await prepareFor(this.#command, owner);
    signal.throwIfAborted();
    const child = await startChild(options);
    const server: ServerProcess = new ServerProcess(child, maxSize, this.#services, (message) =>
      request.unsolicited(message, server),
    );
    const given = Promise.withResolvers<string>();
    using _timer = setTimeout(
      given.resolve,
      startTimeout,
      `did not answer within ${formatDuration(startTimeout)}`,
    );
    using _listener = addAbortListener(signal, () => given.resolve('was no longer needed'));
    const outcome = await Promise.race([greet(server, expected, declared), given.promise]);
    if (typeof outcome === 'object' && 'era' in outcome) return { ...outcome, server };

    server.channel.close();
    const how = await server.channel.closed;
    if (typeof outcome === 'object') return this.#start(request, outcome.retryAs);
    throw new Error(`${options.command[0]} ${outcome}, and ${how}`);
  }

  /** Returns the pause before the next start. */
  #failed(owner: string, detail: string | undefined): number {
    const now = this.#services.monotonic();
    const last = this.#backoffs.get(owner);
    const failures = last && now - last.until < FORGIVEN_AFTER ? last.failures + 1 : 0;
    const delay =
      detail === undefined
        ? Math.min(FIRST_DELAY * 2 ** failures, MAX_CRASH_DELAY)
        : Math.min(SECOND * 2 ** failures, MAX_START_DELAY);
    this.#backoffs.set(owner, { failures, until: now + delay, detail });
    return delay;
  }
}

function notStarted(detail: string, retryAfterMs: number): Refusal {
  const message = "the server could not be started, and the gateway's log says why.";
  return new Refusal('upstream_unreachable', message, { detail, retryAfterMs });
}
