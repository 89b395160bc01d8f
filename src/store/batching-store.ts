import type { Clock } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import { FULL, MAX_BATCH } from './engine.ts';
import type { Engine, Operation, EngineReply } from './engine.ts';
import { StoreError } from './store.ts';
import type { StoreEntry, Range, Step, Store } from './store.ts';

interface QueuedOperation {
  readonly operation: Operation;
  resolve(reply: EngineReply): void;
  reject(error: StoreError): void;
}

/** Hands the operations of one event-loop turn to the engine together: one commit, or one round trip. */
export class BatchingStore implements Store {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #queue: QueuedOperation[] = [];
  #closed = false;

  constructor(engine: Engine, clock: Clock) {
    this.#engine = engine;
    this.#clock = clock;
  }

  get full(): boolean {
    return this.#engine.full;
  }

  async get(key: string): Promise<string | undefined> {
    return (await this.#request<string | null>({ op: 'get', key })) ?? undefined;
  }

  async list(range: Range): Promise<StoreEntry[]> {
    const flat = await this.#request<string[]>({ op: 'list', ...range });
    const entry = (at: number) => ({ key: flat[2 * at] as string, value: flat[2 * at + 1] as string });
    return Array.from({ length: flat.length / 2 }, (_, at) => entry(at));
  }

  count(prefix: string): Promise<number> {
    return this.#request({ op: 'count', prefix });
  }

  async transact(steps: readonly Step[]): Promise<Step | undefined> {
    const failed = await this.#request<number>({ op: 'transact', steps });
    if (failed === FULL) throw new StoreError('the store has reached its memory limit (OOM)');
    return failed < 0 ? undefined : steps[failed];
  }

  prune(limit: number): Promise<number> {
    return this.#request({ op: 'prune', limit });
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    // Operations run in order, so once this one is answered all the earlier ones are.
    const drained = this.get('').catch(() => undefined);
    this.#closed = true;
    await drained;
    this.#engine[Symbol.dispose]();
  }

  #request<Result extends EngineReply>(operation: Operation): Promise<Result> {
    if (this.#closed) return Promise.reject(new StoreError('the store is closed'));
    return new Promise<EngineReply>((resolve, reject) => {
      if (this.#queue.push({ operation, resolve, reject }) === 1) setImmediate(this.#dispatch);
    }) as Promise<Result>;
  }

  readonly #dispatch = (): void => {
    const batch = this.#queue.splice(0, MAX_BATCH);
    if (this.#queue.length > 0) setImmediate(this.#dispatch);
    void this.#run(batch);
  };

  async #run(batch: readonly QueuedOperation[]): Promise<void> {
    try {
      const operations = batch.map(({ operation }) => operation);
      const replies = await this.#engine.run(operations, this.#clock());
      batch.forEach((request, index) => request.resolve(replies[index] ?? null));
    } catch (cause) {
      const error = new StoreError(describeError(cause));
      for (const request of batch) request.reject(error);
    }
  }
}
