import { randomUUID } from 'node:crypto';
import { DAY } from '../../core/clock.ts';
import type { Engine, EngineReply, Operation } from '../engine.ts';
import { APPLIED, MAX_BATCH } from '../engine.ts';
import type { Journal } from './journal.ts';
import type { LossReporter } from './loss.ts';

/** The last write of this replica that the store acknowledged. */
interface Checkpoint {
  /** The record in which this replica numbers its writes. */
  readonly key: string;
  readonly sequence: number;
  readonly at: number;
  /** Whether the store lost data, and the journal has not been replayed yet. */
  readonly lost?: boolean;
}

const CHECKPOINT = 'checkpoint';
/** The record of a replica that is gone expires. A running one renews its own every day. */
const RECORD_LIFETIME = 30 * DAY;

export const checkpointOf = (journal: Journal) => journal.values<Checkpoint>(CHECKPOINT)[0];

/** Whether `found`, the value of the checkpoint's record, shows that acknowledged writes are gone. */
export function isRolledBack(
  { sequence, at }: Checkpoint,
  found: EngineReply | undefined,
  now: number,
): boolean {
  return Number(found ?? 0) < sequence && now < at + RECORD_LIFETIME - DAY;
}

/**
 * Notices a store that has lost acknowledged writes, as after a restart from a snapshot. Each batch that
 * writes also stores its number, and each batch first reads the last number back. No reply of a store that
 * has gone back is used until the journal has been replayed into it.
 */
export class RollbackDetector implements Engine {
  #checkpoint: Checkpoint;
  #sequence: number;
  #losses = 0;
  /** Whether the store may have been replaced since it last answered: at the start, and after a failure. */
  #isInDoubt = true;
  #recovery: Promise<void> | undefined;
  readonly #engine: Engine;
  readonly #journal: Journal;
  readonly #reportLoss: LossReporter;

  constructor(engine: Engine, journal: Journal, reportLoss: LossReporter) {
    this.#engine = engine;
    this.#journal = journal;
    this.#reportLoss = reportLoss;
    this.#checkpoint = checkpointOf(journal) ?? { key: `replica/${randomUUID()}`, sequence: 0, at: 0 };
    this.#sequence = this.#checkpoint.sequence;
  }

  get full(): boolean {
    return this.#engine.full;
  }

  async run(operations: readonly Operation[], now: number): Promise<EngineReply[]> {
    if (this.#isInDoubt || this.#checkpoint.lost)
      await (this.#recovery ??= this.#recover(now).finally(() => (this.#recovery = undefined)));
    const { key, at } = this.#checkpoint;
    const losses = this.#losses;
    const writes = operations.some(({ op }) => op === 'transact');
    const sequence = writes || now - at > DAY ? ++this.#sequence : undefined;
    const batch: Operation[] = [{ op: 'get', key }, ...operations];
    if (sequence) {
      batch.push({
        op: 'transact',
        steps: [{ op: 'put', key, value: String(sequence), expiresAt: now + RECORD_LIFETIME }],
      });
    }
    const replies = await this.#send(batch, now);
    const found = replies.shift();
    if (losses === this.#losses) this.#compare(found, now);
    if (losses !== this.#losses) {
      if (writes) throw new Error('the store has lost data, and is being restored');
      return this.run(operations, now);
    }
    if (sequence && replies.pop() === APPLIED) this.#save({ key, sequence, at: now });
    return replies;
  }

  [Symbol.dispose](): void {
    this.#engine[Symbol.dispose]();
  }

  async #send(batch: readonly Operation[], now: number): Promise<EngineReply[]> {
    try {
      return await this.#engine.run(batch, now);
    } catch (error) {
      this.#isInDoubt = true;
      throw error;
    }
  }

  #compare(found: EngineReply | undefined, now: number): void {
    if (!isRolledBack(this.#checkpoint, found, now)) return;
    this.#losses++;
    this.#save({ key: this.#checkpoint.key, sequence: 0, at: 0, lost: true });
    this.#reportLoss('state_lost', 'the store lacks changes that it had acknowledged');
  }

  /** A store in doubt is read first. A write would store a higher number, which hides a loss if its reply never comes. */
  async #recover(now: number): Promise<void> {
    if (this.#isInDoubt) {
      const [found] = await this.#send([{ op: 'get', key: this.#checkpoint.key }], now);
      this.#compare(found, now);
      this.#isInDoubt = false;
    }
    if (this.#checkpoint.lost) await this.#redo(now);
  }

  #save(checkpoint: Checkpoint): void {
    this.#journal.set(CHECKPOINT, (this.#checkpoint = checkpoint));
  }

  async #redo(now: number): Promise<void> {
    const { key } = this.#checkpoint;
    const sequence = ++this.#sequence;
    const renew = { op: 'put', key, value: String(sequence), expiresAt: now + RECORD_LIFETIME } as const;
    // A full store still takes a transaction that deletes.
    const due = [...this.#journal.redos(), [renew]].map((steps): Operation => ({
      op: 'transact',
      steps: [{ op: 'delete', key }, ...steps],
    }));
    while (due.length > 0) await this.#send(due.splice(0, MAX_BATCH), now);
    this.#save({ key, sequence, at: now });
  }
}
