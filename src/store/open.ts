import type { Clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import { BatchingStore } from './batching-store.ts';
import type { StoreOptions } from './options.ts';
import { SqliteEngine, sqlitePath } from './sqlite.ts';
import type { Store } from './store.ts';

interface StoreServices {
  readonly dataDir: string;
  readonly clock: Clock;
  readonly log: Log;
}

/** Opens the store. If Redis is down, the store still opens, and refuses operations until it has connected. */
export async function openStore(
  options: StoreOptions,
  { dataDir, clock, log }: StoreServices,
): Promise<Store> {
  const { redis, timeout } = options;
  if (redis === undefined) return new BatchingStore(new SqliteEngine(sqlitePath(dataDir), timeout), clock);
  const { RedisEngine } = await import('./redis.ts');
  const engine = new RedisEngine({ ...options, redis }, log);
  await engine.start();
  return new BatchingStore(engine, clock);
}
