import { constants, existsSync, readFileSync } from 'node:fs';
import { open, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { waitAtMost } from '../../core/async/wait.ts';
import { SECOND } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { StoreError } from '../store.ts';
import type { Step } from '../store.ts';

/** One line of the file. A later line replaces an earlier one, and one without a value deletes it. */
type JournalLine = readonly [key: string, value?: unknown, expiresAt?: number | null];

const REDO = 'redo/';
const LINES_PER_WRITE = 1000;

export const journalPath = (dataDir: string) => join(dataDir, 'journal.jsonl');

/**
 * A replica's own copy of what must outlive a store that is lost or rolled back: a small map, in memory and
 * in an append-only file. Only the holder of the lock on `dataDir` may change it.
 */
export class Journal {
  /** Whether `dataDir` had no journal. */
  readonly isNew: boolean;
  readonly #entries = new Map<string, JournalLine>();
  readonly #unwritten = new Map<string, JournalLine>();
  /** How many lines may be appended before the file is written anew, without the outdated ones. */
  #room = 0;
  #lastWrite: Promise<unknown> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  readonly #dataDir: string;
  readonly #clock: Clock;
  readonly #timeout: number;

  constructor(dataDir: string, clock: Clock, timeout: number) {
    this.#dataDir = dataDir;
    this.#clock = clock;
    this.#timeout = timeout;
    const path = journalPath(dataDir);
    this.isNew = !existsSync(path);
    for (const text of this.isNew ? [] : readFileSync(path, 'utf8').split('\n')) {
      try {
        this.#apply(JSON.parse(text) as JournalLine);
      } catch {
        // A power cut leaves a torn line, whose change was never acknowledged.
      }
    }
  }

  values<Value>(prefix: string): Value[] {
    const now = this.#clock();
    const live = this.#entries
      .values()
      .filter(([key, , end]) => key.startsWith(prefix) && (end ?? Infinity) > now);
    return live.map(([, value]) => value as Value).toArray();
  }

  /** The change reaches the disk within a second, or at the next `sync`. Undefined deletes the entry. */
  set(key: string, value: unknown, expiresAt?: number): void {
    const line: JournalLine = value === undefined ? [key] : [key, value, expiresAt];
    this.#apply(line);
    this.#unwritten.set(key, line);
    // After a failure here the change stays due, and the next caller of `sync` hears of it.
    this.#timer ??= setTimeout(() => void this.sync().catch(() => {}), SECOND).unref();
  }

  /** Keeps a transaction, to run it again if the store loses data before `expiresAt`. Undefined drops it. */
  setRedo(name: string, steps: readonly Step[] | undefined, expiresAt?: number): void {
    this.set(REDO + name, steps, expiresAt);
  }

  redos(): Step[][] {
    return this.values(REDO);
  }

  /** Resolves once every change so far is on disk. Callers that wait at the same time share one write. */
  sync(): Promise<void> {
    return (this.#nextWrite ??= this.#inTime((this.#lastWrite = this.#writeAfter(this.#lastWrite))));
  }

  #apply(line: JournalLine): void {
    if (line.length > 1) this.#entries.set(line[0], line);
    else this.#entries.delete(line[0]);
  }

  async #inTime(write: Promise<unknown>): Promise<void> {
    let problem: unknown = `no answer within ${this.#timeout} ms`;
    await waitAtMost(
      this.#timeout,
      write.then((error) => (problem = error)),
    );
    if (problem)
      throw new StoreError(`${journalPath(this.#dataDir)} cannot be written: ${describeError(problem)}`);
  }

  /** Resolves to the error, if the write failed. */
  async #writeAfter(previous: Promise<unknown>): Promise<unknown> {
    await previous;
    clearTimeout(this.#timer);
    this.#timer = this.#nextWrite = undefined;
    const lines = [...this.#unwritten.values()];
    this.#unwritten.clear();
    if (lines.length === 0) return undefined;
    try {
      // An append fails if someone deleted the file, which writing it anew repairs.
      if ((this.#room -= lines.length) < 0) await this.#rewrite();
      else await this.#append(lines).catch(() => this.#rewrite());
      return undefined;
    } catch (error) {
      this.#room = 0;
      for (const line of lines) this.#unwritten.getOrInsert(line[0], line);
      return error;
    }
  }

  #append(lines: readonly JournalLine[]): Promise<void> {
    const flag = constants.O_WRONLY | constants.O_APPEND;
    return writeFile(journalPath(this.#dataDir), textOf(lines), { flag, flush: true });
  }

  async #rewrite(): Promise<void> {
    const [path, now] = [journalPath(this.#dataDir), this.#clock()];
    for (const [key, , end] of this.#entries.values())
      if ((end ?? Infinity) <= now) this.#entries.delete(key);
    await writeFile(`${path}.new`, textOf([...this.#entries.values()]), { mode: 0o600, flush: true });
    await rename(`${path}.new`, path);
    // A rename survives a power cut only once its folder is synced. Windows cannot open a folder.
    await using folder = process.platform === 'win32' ? undefined : await open(this.#dataDir);
    await folder?.sync();
    this.#room = this.#entries.size + LINES_PER_WRITE;
  }
}

/** Formats the lines a part at a time, so that a long journal does not hold up the event loop. */
function* textOf(lines: readonly JournalLine[]): Generator<string> {
  for (let at = 0; at < lines.length; at += LINES_PER_WRITE) {
    yield lines
      .slice(at, at + LINES_PER_WRITE)
      .map((line) => `${JSON.stringify(line)}\n`)
      .join('');
  }
}
