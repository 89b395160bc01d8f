import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { DatabaseSync } from 'node:sqlite';

/** https://sqlite.org/rescode.html */
const RESULT_CODES: Record<number, 'busy' | 'disk' | 'damaged'> = {
  5: 'busy',
  8: 'disk',
  10: 'disk',
  13: 'disk',
  14: 'disk',
  11: 'damaged',
  26: 'damaged',
};

/** The kind of an SQLite error. The low byte of an extended result code is its primary code. */
export function sqliteFault(error: unknown) {
  return RESULT_CODES[((error as { errcode?: number }).errcode ?? 0) & 0xff];
}

/** Opens a database, which it creates for its owner alone. SQLite copies that mode to the side files. */
export function openDatabase(path: string, timeout: number): DatabaseSync {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    // `wx` never opens a file that exists: closing any descriptor drops the process's POSIX locks on it.
    writeFileSync(path, '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
  return new DatabaseSync(path, { timeout });
}
