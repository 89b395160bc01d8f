import type { Clock } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import type { Log } from '../core/log.ts';
import { BatchingStore } from './batching-store.ts';
import type { Engine } from './engine.ts';
import type { StoreOptions } from './options.ts';
import { carryOver } from './recovery/carry-over.ts';
import { Journal } from './recovery/journal.ts';
import { lossReporter } from './recovery/loss.ts';
import type { LossReporter, LossServices } from './recovery/loss.ts';
import { RollbackDetector } from './recovery/rollback-detector.ts';
import { SqliteEngine, sqlitePath } from './sqlite.ts';
import type { Store } from './store.ts';

interface StoreServices {
  readonly dataDir: string;
  readonly clock: Clock;
  readonly log: Log;
}

/** Opens the store alone, for a command. A gateway may be using it meanwhile. */
export async function openStore(options: StoreOptions, services: StoreServices): Promise<Store> {
  return new BatchingStore(await openEngine(options, services), services.clock);
}

/** Opens the store with its journal, for the gateway that holds the lock on `dataDir`. */
export async function openJournaledStore(
  options: StoreOptions,
  services: StoreServices & LossServices,
  stack: AsyncDisposableStack,
) {
  const { dataDir, clock, log } = services;
  const opened = Promise.withResolvers<Store>();
  const reportLoss = lossReporter(services, opened.promise);
  const journal = new Journal(dataDir, clock, options.timeout);
  stack.defer(() =>
    journal.sync().catch((error: unknown) => log.error({ error: describeError(error) }, 'the store failed')),
  );
  const engine = stack.use(await openEngine(options, services, reportLoss));
  if (options.redis !== undefined) await carryOver(dataDir, engine, journal, services);
  const store: Store = new BatchingStore(new RollbackDetector(engine, journal, reportLoss), clock);
  stack.defer(() => store.close());
  opened.resolve(store);
  return { store, journal, reportLoss };
}

/** If Redis is down, the engine still opens, and refuses operations until it has connected. */
async function openEngine(
  options: StoreOptions,
  { dataDir, log }: StoreServices,
  reportLoss?: LossReporter,
): Promise<Engine> {
  const { redis, timeout } = options;
  if (redis === undefined) return new SqliteEngine(sqlitePath(dataDir), timeout);
  const { RedisEngine } = await import('./redis/engine.ts');
  const engine = new RedisEngine({ ...options, redis }, log, reportLoss);
  await engine.start();
  return engine;
}
