export interface StoreEntry {
  readonly key: string;
  readonly value: string;
}

export interface Range {
  readonly prefix: string;
  readonly limit: number;
  /** Starts past this key, in the direction of travel. It must begin with the prefix. */
  readonly after?: string | undefined;
  readonly descending?: boolean | undefined;
}

/** One part of a transaction. A record without `expiresAt` stays until it is deleted. */
export type Step =
  /** A condition: the record has this value or, where none is given, does not exist. */
  | { readonly op: 'expect'; readonly key: string; readonly value: string | undefined }
  | {
      readonly op: 'put';
      readonly key: string;
      readonly value: string;
      readonly expiresAt?: number | undefined;
      /** Leaves a record alone if it expires later than this one would. */
      readonly keepLonger?: boolean;
    }
  | { readonly op: 'delete'; readonly key: string }
  /** Counts, on condition that the sum is at most `max`. A counter keeps its first expiry and goes at zero. */
  | {
      readonly op: 'add';
      readonly key: string;
      readonly by: number;
      readonly max?: number | undefined;
      readonly expiresAt?: number | undefined;
    }
  /** Deletes all but the last `keep` records under the prefix. */
  | { readonly op: 'trim'; readonly prefix: string; readonly keep: number };

/**
 * Expiring records in key order. Keys are printable ASCII and values are JSON text. Operations take effect
 * in the order of their calls, and reject with a `StoreError` when the store is down or too slow.
 */
export interface Store {
  /** Whether the store is out of memory. It then refuses a transaction that writes, unless that also has a `delete` step. */
  readonly full: boolean;
  get(key: string): Promise<string | undefined>;
  list(range: Range): Promise<StoreEntry[]>;
  /** Expired records count until they are pruned. */
  count(prefix: string): Promise<number>;
  /** Tests every condition, then applies every step. Resolves to the first condition that failed, if any. */
  transact(steps: readonly Step[]): Promise<Step | undefined>;
  /** Frees the space of at most `limit` expired records, and says how many there were. */
  prune(limit: number): Promise<number>;
  close(): Promise<void>;
}

export class StoreError extends Error {
  override readonly name = 'StoreError';
}
