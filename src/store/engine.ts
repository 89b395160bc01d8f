import { StoreError } from './store.ts';
import type { Range, Step } from './store.ts';

/** The format version. It covers the layout of both engines and the records that supervision keeps in them. */
export const FORMAT = 1;

/** Sorts after every character that a key may hold. */
export const LAST = '\x7f';

export type Operation =
  | { readonly op: 'get'; readonly key: string }
  | ({ readonly op: 'list' } & Range)
  | { readonly op: 'count'; readonly prefix: string }
  | { readonly op: 'transact'; readonly steps: readonly Step[] }
  | { readonly op: 'prune'; readonly limit: number };

/** Keeps one batch from holding up the event loop, or Redis, for more than some milliseconds. */
export const MAX_BATCH = 1000;

export const APPLIED = -1;
export const FULL = -2;

/** A value or null; keys and values in turn; a count; the index of the step that failed, `APPLIED` or `FULL`. */
export type EngineReply = string | null | string[] | number;

/** A database that runs a batch of operations, in order and with nothing between them. */
export interface Engine extends Disposable {
  readonly full: boolean;
  run(operations: readonly Operation[], now: number): EngineReply[] | Promise<EngineReply[]>;
}

export class FormatError extends StoreError {
  constructor(place: string, found: number | string) {
    super(
      `${place} holds state in format ${found}, and this version of Gatehouse reads format ${FORMAT}. ` +
        'Run the newer version that wrote it.',
    );
  }
}
