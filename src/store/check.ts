import { accessSync, constants, existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { describeError } from '../core/log.ts';
import type { Engine } from './engine.ts';
import { describeRedis } from './options.ts';
import type { RedisOptions, StoreOptions } from './options.ts';
import { Journal } from './recovery/journal.ts';
import { LAST_LOSS } from './recovery/loss.ts';
import type { Loss } from './recovery/loss.ts';
import { checkpointOf, isRolledBack } from './recovery/rollback-detector.ts';
import { SqliteEngine, sqlitePath } from './sqlite.ts';

export interface StoreCheck {
  /** Which store this is, with no password. */
  readonly store: string;
  /** Why the store cannot be used, if it cannot. */
  problem?: string;
  readonly warnings: string[];
  /** Whether the store lacks changes that the gateway of this `dataDir` made. */
  rolledBack?: boolean;
  /** A loss that a gateway reported within the last day. */
  lastLoss?: Loss | undefined;
}

const RISKY_SETTINGS = [
  [/^aof_enabled:0/m, 'A restart of Redis can give back spent budgets. Set appendonly yes.'],
  [
    /^maxmemory_policy:allkeys/m,
    'Redis may evict budgets, runs and approvals. Set maxmemory-policy noeviction.',
  ],
] as const;

/** Tries a write that leaves nothing behind. It takes no lock, so a server may be running. Never rejects. */
export async function checkStore(options: StoreOptions, dataDir: string): Promise<StoreCheck> {
  const { redis, timeout } = options;
  const path = resolve(sqlitePath(dataDir));
  const store = redis === undefined ? `SQLite at ${path}` : describeRedis({ redis });
  const check: StoreCheck = { store, warnings: [] };
  try {
    // The journal is read first, so that it cannot be ahead of the store of a gateway that is serving.
    const checkpoint = checkpointOf(new Journal(dataDir, Date.now, timeout));
    using engine =
      redis === undefined
        ? openSqlite(path, timeout)
        : await openRedis({ ...options, redis }, check.warnings);
    const [, lastLoss, found] = engine ? await probe(engine, checkpoint?.key ?? '') : [];
    if (engine?.full) check.problem = 'it has reached maxmemory';
    const awaitsCarryOver = redis !== undefined && existsSync(path);
    check.rolledBack =
      !awaitsCarryOver && checkpoint !== undefined && isRolledBack(checkpoint, found, Date.now());
    if (typeof lastLoss === 'string') check.lastLoss = JSON.parse(lastLoss) as Loss;
  } catch (error) {
    check.problem = describeError(error);
  }
  return check;
}

async function probe(engine: Engine, checkpointKey: string) {
  const steps = [
    { op: 'put', key: 'probe', value: '0' },
    { op: 'delete', key: 'probe' },
  ] as const;
  return engine.run(
    [
      { op: 'transact', steps },
      { op: 'get', key: LAST_LOSS },
      { op: 'get', key: checkpointKey },
    ],
    Date.now(),
  );
}

function openSqlite(path: string, timeout: number): Engine | undefined {
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  accessSync(nearest, constants.W_OK);
  return nearest === path ? new SqliteEngine(path, timeout) : undefined;
}

async function openRedis(options: RedisOptions, warnings: string[]): Promise<Engine> {
  const { RedisConnection } = await import('./redis/connection.ts');
  using onFailure = new DisposableStack();
  const connection = onFailure.use(new RedisConnection(options));
  await connection.open();
  // Hosted servers may withhold INFO, which the product itself does not need.
  const info = await connection.send<string>(['INFO']).catch(() => '');
  for (const [setting, warning] of RISKY_SETTINGS) if (setting.test(info)) warnings.push(warning);
  onFailure.move();
  return connection;
}
