import { isIP } from 'node:net';
import { createClient } from '@redis/client';
import { describeError } from '../../core/log.ts';
import { FORMAT, FormatError } from '../engine.ts';
import type { Engine, Operation, EngineReply } from '../engine.ts';
import { describeRedis } from '../options.ts';
import type { RedisOptions } from '../options.ts';
import { REINDEX, SCRIPT } from './script.ts';

/** One socket to Redis. After any failure it is closed for good, so nothing is ever sent twice or late. */
export class RedisConnection implements Engine {
  full = false;
  readonly #client;
  readonly #options: RedisOptions;
  readonly #keys: readonly string[];
  #scriptId = '';
  /** The server's clock less `performance.now()`, as of its last reply. The estimate errs on the early side. */
  #skew = 0;

  constructor(options: RedisOptions) {
    this.#options = options;
    this.#keys = ['records', 'order', 'expiry'].map((name) => options.prefix + name);
    const { protocol, hostname } = new URL(options.redis);
    const socket = { reconnectStrategy: false, connectTimeout: options.timeout } as const;
    // Node sends no server name unless it is given one, and hosted Redis routes by it.
    const servername = isIP(hostname.replaceAll(/[[\]]/g, '')) ? undefined : hostname;
    this.#client = createClient({
      url: options.redis,
      RESP: 2,
      disableOfflineQueue: true,
      disableClientInfo: true,
      socket: protocol === 'rediss:' ? { ...socket, tls: true, servername, ...options.tls } : socket,
    });
    // Each failure also rejects the command that meets it.
    this.#client.on('error', () => {});
  }

  async open(): Promise<void> {
    await this.#inTime(this.#client.connect());
    const formatKey = `${this.#options.prefix}format`;
    const [format, scriptId, [seconds, micros]] = await Promise.all([
      this.send<string | null>(['GET', formatKey]),
      this.send<string>(['SCRIPT', 'LOAD', SCRIPT]),
      this.send<[string, string]>(['TIME']),
    ]);
    // The format is written only when it is missing, because a full Redis refuses SET.
    if (format === null) await this.send(['SET', formatKey, String(FORMAT), 'NX']);
    else if (format !== String(FORMAT)) throw new FormatError(describeRedis(this.#options), format);
    this.#scriptId = scriptId;
    this.#skew = Number(seconds) * 1000 + Number(micros) / 1000 - performance.now();
  }

  async run(operations: readonly Operation[], now: number): Promise<EngineReply[]> {
    const deadline = Math.floor(performance.now() + this.#skew + this.#options.timeout);
    const args = [String(now), String(deadline), JSON.stringify(operations)];
    const command = ['EVALSHA', this.#scriptId, String(this.#keys.length), ...this.#keys, ...args];
    const [time, full, ...replies] = await this.send<[number, 0 | 1 | undefined, ...EngineReply[]]>(command);
    // A reply that waited for a busy event loop would set the estimate back, so the estimate only falls slowly.
    this.#skew = Math.max(time - performance.now(), this.#skew - 1);
    if (full === undefined) throw new Error('Redis took up the request too late');
    this.full = full === 1;
    return replies;
  }

  /** Rebuilds the indexes from the records, in parts that do not hold Redis up. */
  async reindex(): Promise<void> {
    let cursor = '0';
    do cursor = await this.send(['EVAL', REINDEX, String(this.#keys.length), ...this.#keys, cursor]);
    while (cursor !== '0');
  }

  send<Result>(command: string[]): Promise<Result> {
    return this.#inTime(this.#client.sendCommand<Result>(command).catch(explainCluster));
  }

  [Symbol.dispose](): void {
    if (this.#client.isOpen) this.#client.destroy();
  }

  #inTime<Result>(work: Promise<Result>): Promise<Result> {
    const { timeout } = this.#options;
    return new Promise((resolve, reject) => {
      // One more turn lets in a reply that arrived while this process was the slow one.
      const giveUp = () => setImmediate(() => reject(new Error(`no answer within ${timeout} ms`)));
      const timer = setTimeout(giveUp, timeout);
      void work.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }
}

/** Cluster keeps keys on one node only if they share a hash tag, and it redirects clients to that node. */
function explainCluster(error: unknown): never {
  const [code] = describeError(error).split(' ');
  if (code === 'CROSSSLOT') throw new Error(`it runs as a cluster, so set store.prefix to "{gatehouse}:"`);
  if (code === 'MOVED')
    throw new Error(
      'it runs as a cluster and redirects to another node. Use an address that serves every key, or one primary',
    );
  throw error;
}
