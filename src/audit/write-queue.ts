import { setTimeout as sleep } from 'node:timers/promises';
import { untilSettled } from '../core/async/turn.ts';
import { SECOND } from '../core/clock.ts';
import type { Draft } from './record.ts';

export interface QueuedRecord {
  readonly draft: Draft;
  readonly at: number;
  /** When it was queued, on the monotonic clock. */
  readonly since: number;
  /** Absent where nobody waits, or no longer does. */
  resolve?: (() => void) | undefined;
  /** Set only for a required record. After a failed write, the others are kept and tried again. */
  readonly reject?: ((error: unknown) => void) | undefined;
}

export interface QueueWriter {
  /** Writes the whole group, or rejects and leaves none of it. */
  write(group: readonly QueuedRecord[]): Promise<void>;
  /** Called for each write that fails or stalls. `began` says that the one before it was good. */
  failed(error: unknown, began: boolean): void;
  /** Called at the first good write after a failure, with the number of records that had no room meanwhile. */
  recovered(dropped: number): void;
}

/** A sync costs as much CPU as three calls, so a busy gateway lets a group grow for this long. */
const GATHER_MS = 4;
/** Keeps the cost of a write, and so of each retry, apart from the length of the backlog. */
const MAX_GROUP = 1000;
export const MAX_BACKLOG = 50_000;
const RETRY_MS = 250;
/** A record may wait this long. Its own write always gets `MIN_WRITE_MS`, so a caller waits under 5 s. */
export const STALL_MS = 4 * SECOND;
const MIN_WRITE_MS = 900;

/** These are never dropped. No call starts during an outage, so calls in flight and reloads bound them. */
const ALWAYS_KEPT = new Set(['success', 'failure', 'config', 'outage']);

/**
 * Writes records in order and in groups, one write at a time. From a write that fails or stalls until the next
 * good one, nobody waits: required records are refused at once, and the others join a bounded backlog.
 */
export class WriteQueue {
  /** Set while the write that is under way has passed its deadline. */
  stalled = false;
  #outage: { readonly error: unknown; dropped: number } | undefined;
  #records: QueuedRecord[] = [];
  #writing: Promise<void> | undefined;
  #draining = false;
  readonly #writer: QueueWriter;

  constructor(writer: QueueWriter) {
    this.#writer = writer;
  }

  get healthy(): boolean {
    return !this.#outage;
  }

  /** The records that are not written, those that were dropped in this outage included. */
  get unwritten(): number {
    return this.#records.length + (this.#outage?.dropped ?? 0);
  }

  /** False if the record was dropped. */
  add(record: QueuedRecord): boolean {
    if (this.#outage) {
      release(record, this.#outage.error);
      if (record.reject) return true;
      if (this.#records.length >= MAX_BACKLOG && !ALWAYS_KEPT.has(record.draft.entry.event)) {
        this.#outage.dropped++;
        return false;
      }
    }
    this.#records.push(record);
    this.#writing ??= this.#writeAll();
    return true;
  }

  /** Resolves once all is written or a write has failed. Nothing is retried after that. */
  async drain(): Promise<void> {
    this.#draining = true;
    await this.#writing;
  }

  async #writeAll(): Promise<void> {
    do {
      await (this.#outage ? sleep(RETRY_MS) : untilSettled(this.#records, GATHER_MS));
      await this.#write(this.#records.slice(0, MAX_GROUP));
    } while (this.#records.length > 0 && !(this.#outage && this.#draining));
    this.#writing = undefined;
  }

  async #write(group: readonly QueuedRecord[]): Promise<void> {
    let ended = false;
    const stall = () => {
      if (ended) return;
      this.stalled = true;
      this.#fail(new Error('a write has not ended for seconds: the disk hangs, or nothing reads stdout'));
    };
    const waited = performance.now() - (group.find(({ reject }) => reject)?.since ?? Infinity);
    const timeLeft = Math.min(STALL_MS, Math.max(MIN_WRITE_MS, STALL_MS - waited));
    // After a busy spell, timers run before finished I/O is seen, so the event loop gets one more turn.
    const timer = setTimeout(() => setImmediate(stall), timeLeft);
    try {
      await this.#writer.write(group);
      // A stall has taken the group's required records out of the queue already.
      this.#records.splice(0, this.stalled ? group.filter(({ reject }) => !reject).length : group.length);
      const outage = this.#outage;
      this.#outage = undefined;
      if (outage) this.#writer.recovered(outage.dropped);
    } catch (error) {
      this.#fail(error);
    } finally {
      clearTimeout(timer);
      ended = true;
      this.stalled = false;
    }
  }

  #fail(error: unknown): void {
    const began = !this.#outage;
    if (began) {
      this.#outage = { error, dropped: 0 };
      for (const record of this.#records) release(record, error);
      this.#records = this.#records.filter(({ reject }) => !reject);
    }
    this.#writer.failed(error, began);
  }
}

/** Ends the wait for a record that is not written. */
export function release(record: QueuedRecord, error: unknown): void {
  if (record.reject) record.reject(error);
  else record.resolve?.();
  record.resolve = undefined;
}
