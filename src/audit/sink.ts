import { randomBytes } from 'node:crypto';
import type { BusyMap } from '../core/collections/busy-map.ts';
import type { Draft, Link } from './record.ts';

type HasEntry = Pick<Draft, 'entry'>;

/** How far a chain has come. */
export interface ChainState {
  readonly link: Link;
  /** The attempts that have no outcome yet. */
  readonly open: { values(): Iterable<HasEntry> };
}

export interface AuditSink {
  /** Where the chain stood when the sink was opened. */
  readonly start: ChainState;
  /** Writes all of the lines that follow `before`, or rejects and leaves none of them. */
  write(lines: string, before: ChainState, durable: boolean): Promise<void>;
  close(end: ChainState): Promise<void>;
}

export const newChain = (chain = randomBytes(6).toString('hex')): Link => ({ chain, seq: 0, mac: '' });

/** Keeps `open` up to date with one more record. An approver's record has the `callId` too, and closes nothing. */
export function trackAttempts<Item extends HasEntry>(
  open: Pick<BusyMap<string, Item>, 'set' | 'delete'>,
  item: Item,
): void {
  const { event, callId } = item.entry;
  if (callId === undefined) return;
  if (event === 'attempt') open.set(callId, item);
  else if (event === 'success' || event === 'failure') open.delete(callId);
}

/** Nothing can be read back from a stream, so each start begins a chain. */
export function streamSink(stream: NodeJS.WritableStream): AuditSink {
  // A failed write is reported through its callback; without a listener it would also end the process.
  const ignore = () => {};
  stream.on('error', ignore);
  return {
    start: { link: newChain(), open: [] },
    write: (lines) =>
      new Promise((resolve, reject) => stream.write(lines, (error) => (error ? reject(error) : resolve()))),
    close: async () => void stream.off('error', ignore),
  };
}
