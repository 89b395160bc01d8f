import { accessSync, constants, existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { describeError } from '../core/log.ts';
import type { Operation } from './engine.ts';
import type { RedisOptions, StoreOptions } from './options.ts';
import { SqliteEngine, sqlitePath } from './sqlite.ts';

export interface StoreCheck {
  /** Which store this is, with no password. */
  readonly store: string;
  /** Why the store cannot be used, if it cannot. */
  readonly problem?: string;
  readonly warnings: readonly string[];
}

const PROBE: Operation = {
  op: 'transact',
  steps: [
    { op: 'put', key: 'probe', value: '0' },
    { op: 'delete', key: 'probe' },
  ],
};

/** Tries a write that leaves nothing behind. It takes no lock, so a server may be running. Never rejects. */
export async function checkStore(options: StoreOptions, dataDir: string): Promise<StoreCheck> {
  const { redis, timeout } = options;
  if (redis !== undefined) return checkRedis({ ...options, redis });
  const path = resolve(sqlitePath(dataDir));
  const store = `SQLite at ${path}`;
  try {
    let nearest = path;
    while (!existsSync(nearest)) nearest = dirname(nearest);
    accessSync(nearest, constants.W_OK);
    using engine = nearest === path ? new SqliteEngine(path, timeout) : undefined;
    engine?.run([PROBE], Date.now());
    return { store, warnings: [] };
  } catch (error) {
    return { store, problem: describeError(error), warnings: [] };
  }
}

async function checkRedis(options: RedisOptions): Promise<StoreCheck> {
  const { describeRedis, RedisConnection } = await import('./redis-connection.ts');
  const store = describeRedis(options);
  using connection = new RedisConnection(options);
  try {
    await connection.open();
    await connection.run([PROBE], Date.now());
    // Hosted servers may withhold INFO, which the product itself does not need.
    const info = await connection.send<string>(['INFO']).catch(() => '');
    return { store, warnings: warningsFrom(info) };
  } catch (error) {
    return { store, problem: describeError(error), warnings: [] };
  }
}

function warningsFrom(info: string): string[] {
  const warnings = [];
  if (/^aof_enabled:0/m.test(info)) {
    warnings.push('A restart of Redis can lose budgets, marks, pauses and stops. Set appendonly yes.');
  }
  if (/^maxmemory_policy:allkeys/m.test(info)) {
    warnings.push('Redis may evict budgets, marks, pauses and stops. Set maxmemory-policy noeviction.');
  }
  return warnings;
}
