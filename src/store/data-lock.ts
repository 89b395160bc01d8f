import { join } from 'node:path';
import type { DatabaseSync } from 'node:sqlite';
import { openDatabase, sqliteFault } from './sqlite-file.ts';

/** Keeps the connections reachable, because one that is garbage collected releases its lock. */
const held = new Set<DatabaseSync>();

/** Claims the folder until the returned function is called or the process ends, however it ends. */
export function lockDataDir(dataDir: string): () => void {
  const lock = tryLockDataDir(dataDir);
  if (!lock)
    throw new Error(`Another Gatehouse is using ${dataDir}. Stop it, or give this one its own dataDir.`);
  return () => lock[Symbol.dispose]();
}

/** Undefined means that another process holds the lock. */
export function tryLockDataDir(dataDir: string): Disposable | undefined {
  const lock = openDatabase(join(dataDir, 'lock'), 0);
  try {
    lock.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
  } catch (error) {
    lock.close();
    if (sqliteFault(error) === 'busy') return undefined;
    throw error;
  }
  held.add(lock);
  const release = () => {
    if (held.delete(lock)) lock.close();
  };
  return { [Symbol.dispose]: release };
}
