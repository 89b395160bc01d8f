import { describeError } from '../../core/log.ts';
import type { Log } from '../../core/log.ts';
import { FormatError } from '../engine.ts';
import type { Engine, Operation, EngineReply } from '../engine.ts';
import { describeRedis } from '../options.ts';
import type { RedisOptions } from '../options.ts';
import type { LossReporter } from '../recovery/loss.ts';
import { RedisConnection } from './connection.ts';
import { NO_INDEX } from './script.ts';

const RECONNECT_MS = 200;

/** Keeps a connection up. While there is none, operations fail at once instead of waiting for one. */
export class RedisEngine implements Engine {
  readonly #options: RedisOptions;
  readonly #log: Log;
  readonly #reportLoss: LossReporter | undefined;
  #connection: RedisConnection | undefined;
  #ready = false;
  #problem: string | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(options: RedisOptions, log: Log, reportLoss?: LossReporter) {
    this.#options = options;
    this.#log = log;
    this.#reportLoss = reportLoss;
  }

  get full(): boolean {
    return this.#connection?.full ?? false;
  }

  /** Resolves after the first attempt. Only a newer format rejects, since waiting cannot fix that. */
  async start(): Promise<void> {
    const error = await this.#connect();
    if (!(error instanceof FormatError)) return;
    this[Symbol.dispose]();
    throw error;
  }

  async run(operations: readonly Operation[], now: number): Promise<EngineReply[]> {
    const connection = this.#connection;
    if (!connection || !this.#ready) throw new Error(`${describeRedis(this.#options)}: ${this.#problem}`);
    try {
      return await connection.run(operations, now);
    } catch (error) {
      this.#drop(connection, error);
      throw error;
    }
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#retry);
    this.#connection?.[Symbol.dispose]();
    this.#connection = undefined;
  }

  async #connect(): Promise<unknown> {
    const connection = new RedisConnection(this.#options);
    this.#connection = connection;
    try {
      await connection.open();
      await connection.run([], 0).catch(async (error: unknown) => {
        if (!describeError(error).startsWith(NO_INDEX)) throw error;
        await connection.reindex();
        this.#reportLoss?.('index_lost', 'the index of the store did not match its records');
      });
    } catch (error) {
      this.#drop(connection, error);
      return error;
    }
    if (this.#problem) this.#log.info({ store: describeRedis(this.#options) }, 'the store is back');
    this.#problem = undefined;
    this.#ready = true;
    return undefined;
  }

  #drop(connection: RedisConnection, error: unknown): void {
    if (connection !== this.#connection) return;
    this[Symbol.dispose]();
    this.#ready = false;
    this.#retry = setTimeout(() => void this.#connect(), RECONNECT_MS).unref();
    const problem = describeError(error);
    if (problem === this.#problem) return;
    this.#problem = problem;
    this.#log.error({ store: describeRedis(this.#options), error: problem }, 'the store is unavailable');
  }
}
