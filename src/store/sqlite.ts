import { statSync } from 'node:fs';
import { join } from 'node:path';
import type { DatabaseSync, StatementSync } from 'node:sqlite';
import { FORMAT, FormatError, LAST } from './engine.ts';
import type { Engine, Operation, EngineReply } from './engine.ts';
import { openDatabase, sqliteFault } from './sqlite-file.ts';
import type { Range, Step, StoreEntry } from './store.ts';

// With WAL, NORMAL loses nothing when the process dies, and stays consistent when the machine does.
const SETUP = `
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  PRAGMA secure_delete = ON;
  PRAGMA journal_size_limit = 16777216;
  CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER);
  CREATE INDEX IF NOT EXISTS expiry ON records (expires) WHERE expires IS NOT NULL;
  PRAGMA user_version = ${FORMAT};`;

const LIVE = '(expires IS NULL OR expires > ?)';
const list = (order: string) =>
  `SELECT key, value FROM records WHERE key >= ? AND key < ? AND ${LIVE} ORDER BY key ${order} LIMIT ?`;

const STATEMENTS = {
  get: `SELECT value FROM records WHERE key = ? AND ${LIVE}`,
  ascending: list('ASC'),
  descending: list('DESC'),
  export: 'SELECT key, value, expires FROM records WHERE key > ? ORDER BY key LIMIT ?',
  count: 'SELECT count(*) AS count FROM records WHERE key >= ? AND key < ?',
  put: `INSERT INTO records VALUES (?, ?, ?)
    ON CONFLICT DO UPDATE SET value = excluded.value, expires = excluded.expires`,
  set: 'UPDATE records SET value = ? WHERE key = ?',
  delete: 'DELETE FROM records WHERE key = ?',
  trim: `DELETE FROM records WHERE key >= ?1 AND key <= (
    SELECT key FROM records WHERE key >= ?1 AND key < ?2 ORDER BY key DESC LIMIT 1 OFFSET ?3)`,
  prune: 'DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)',
};

type Statements = Record<keyof typeof STATEMENTS, StatementSync>;

export function sqlitePath(dataDir: string): string {
  return join(dataDir, 'state.db');
}

export class SqliteEngine implements Engine {
  /** A full disk fails the whole batch instead. */
  readonly full = false;
  readonly #db: DatabaseSync;
  readonly #sql: Statements;
  /** What this batch has read or written, so that a busy counter costs one read and one write. */
  readonly #seen = new Map<string, string | undefined>();
  readonly #unsaved = new Map<string, string>();
  readonly #path: string;
  readonly #inode: number;
  readonly #timeout: number;
  #isDetached = false;
  #locked = false;
  #now = 0;

  constructor(path: string, timeout: number) {
    this.#path = path;
    this.#timeout = timeout;
    const db = (this.#db = openDatabase(path, timeout));
    try {
      this.#inode = statSync(path).ino;
      const format = Number(db.prepare('PRAGMA user_version').get()?.user_version);
      if (format > FORMAT) throw new FormatError(path, format);
      const verdict = db.prepare('PRAGMA quick_check(1)').get()?.quick_check;
      if (verdict !== 'ok') throw this.#damaged(String(verdict).split('\n').at(-1));
      db.exec(SETUP);
      const prepared = Object.entries(STATEMENTS).map(([name, sql]) => [name, db.prepare(sql)]);
      this.#sql = Object.fromEntries(prepared) as Statements;
    } catch (error) {
      db.close();
      throw this.#explain(error);
    }
  }

  run(operations: readonly Operation[], now: number): EngineReply[] {
    this.#now = now;
    // An open file outlives its name, and what is written to it then is lost. Pruning comes once a second.
    if (operations.some(({ op }) => op === 'prune'))
      this.#isDetached = statSync(this.#path, { throwIfNoEntry: false })?.ino !== this.#inode;
    if (this.#isDetached)
      throw new Error(`${this.#path} was deleted or replaced while in use. Restart Gatehouse.`);
    const writes = operations.some(({ op }) => op === 'transact' || op === 'prune');
    if (writes) this.#beginWriting();
    else this.#db.exec('BEGIN');
    try {
      const replies = operations.map((operation) => this.#perform(operation));
      this.#save();
      this.#db.exec('COMMIT');
      return replies;
    } catch (error) {
      if (this.#db.isTransaction) this.#db.exec('ROLLBACK');
      throw this.#explain(error);
    } finally {
      this.#seen.clear();
      this.#unsaved.clear();
    }
  }

  /** Every record, expired ones too, in key order and `limit` at a time. */
  *export(limit: number): Generator<(StoreEntry & { expiresAt: number | undefined })[]> {
    for (
      let rows = this.#sql.export.all('', limit);
      rows.length > 0;
      rows = this.#sql.export.all(rows.at(-1)?.key ?? '', limit)
    ) {
      yield rows.map(({ key, value, expires }) => ({
        key: String(key),
        value: String(value),
        expiresAt: Number(expires) || undefined,
      }));
    }
  }

  [Symbol.dispose](): void {
    if (this.#db.isOpen) this.#db.close();
  }

  #explain(error: unknown): unknown {
    return sqliteFault(error) === 'damaged' ? this.#damaged((error as Error).message) : error;
  }

  #damaged(symptom: string | undefined): Error {
    return new Error(
      `${this.#path} is damaged (${symptom}). With Gatehouse stopped, restore it from a backup or delete it, with its -wal and -shm files. ` +
        'The next start restores controls and marks from the journal.',
    );
  }

  /** Waiting for another program's lock blocks the event loop, so it is waited for once, not by every batch. */
  #beginWriting(): void {
    try {
      this.#db.exec('BEGIN IMMEDIATE');
    } catch (error) {
      this.#locked = true;
      this.#db.exec('PRAGMA busy_timeout = 0');
      throw error;
    }
    if (this.#locked) this.#db.exec(`PRAGMA busy_timeout = ${this.#timeout}`);
    this.#locked = false;
  }

  #perform(operation: Operation): EngineReply {
    switch (operation.op) {
      case 'get':
        return this.#get(operation.key) ?? null;
      case 'list':
        return this.#list(operation);
      case 'count':
        return Number(this.#sql.count.get(operation.prefix, operation.prefix + LAST)?.count);
      case 'prune':
        return Number(this.#sql.prune.run(this.#now, operation.limit).changes);
      case 'transact': {
        const failed = operation.steps.findIndex((step) => !this.#holds(step));
        if (failed < 0) for (const step of operation.steps) this.#apply(step);
        return failed;
      }
    }
  }

  #get(key: string): string | undefined {
    if (this.#seen.has(key)) return this.#seen.get(key);
    const value = this.#sql.get.get(key, this.#now)?.value as string | undefined;
    this.#seen.set(key, value);
    return value;
  }

  #list({ prefix, after, descending, limit }: Range): string[] {
    this.#save();
    let [from, to] = [prefix, prefix + LAST];
    if (after !== undefined && descending) to = after;
    // A space is the first character that a key may hold.
    if (after !== undefined && !descending) from = `${after} `;
    const query = descending ? this.#sql.descending : this.#sql.ascending;
    return query.all(from, to, this.#now, limit).flatMap(({ key, value }) => [key, value] as string[]);
  }

  #holds(step: Step): boolean {
    if (step.op === 'expect') return this.#get(step.key) === step.value;
    if (step.op !== 'add' || step.max === undefined) return true;
    return Number(this.#get(step.key) ?? 0) + step.by <= step.max;
  }

  #apply(step: Step): void {
    switch (step.op) {
      case 'expect':
        return;
      case 'put':
        if (step.keepLonger && step.expiresAt && this.#sql.get.get(step.key, step.expiresAt)) return;
        return this.#put(step.key, step.value, step.expiresAt);
      case 'delete':
        return this.#delete(step.key);
      case 'add': {
        const before = this.#get(step.key);
        const sum = Number(before ?? 0) + step.by;
        if (sum <= 0) return this.#delete(step.key);
        if (before === undefined) return this.#put(step.key, String(sum), step.expiresAt);
        this.#seen.set(step.key, String(sum));
        this.#unsaved.set(step.key, String(sum));
        return;
      }
      case 'trim':
        this.#save();
        if (this.#sql.trim.run(step.prefix, step.prefix + LAST, step.keep).changes) this.#seen.clear();
    }
  }

  #put(key: string, value: string, expiresAt: number | undefined): void {
    this.#sql.put.run(key, value, expiresAt ?? null);
    this.#seen.set(key, (expiresAt ?? Infinity) > this.#now ? value : undefined);
    this.#unsaved.delete(key);
  }

  #delete(key: string): void {
    this.#sql.delete.run(key);
    this.#seen.set(key, undefined);
    this.#unsaved.delete(key);
  }

  #save(): void {
    for (const [key, value] of this.#unsaved) this.#sql.set.run(value, key);
    this.#unsaved.clear();
  }
}
