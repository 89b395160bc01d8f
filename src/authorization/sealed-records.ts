import type { Keyring } from '../core/keyring.ts';
import type { Step, Store, StoreEntry } from '../store/store.ts';
import { put } from '../supervision/records.ts';
import type { Stored } from '../supervision/records.ts';

/** Records of one kind, encrypted and bound to their keys, so that the store's contents neither leak nor forge one. */
export class SealedRecords<Value> {
  readonly prefix: string;
  readonly #store: Store;
  readonly #keyring: Keyring;

  constructor(prefix: string, { store, keyring }: { readonly store: Store; readonly keyring: Keyring }) {
    this.prefix = prefix;
    this.#store = store;
    this.#keyring = keyring;
  }

  async read(id: string): Promise<Stored<Value> | undefined> {
    const key = this.prefix + id;
    const text = await this.#store.get(key);
    const value = text === undefined ? undefined : this.open({ key, value: text });
    return value === undefined ? undefined : { value, unchanged: { op: 'expect', key, value: text } };
  }

  /** Gives nothing for a record whose secret is no longer listed. */
  open({ key, value }: StoreEntry): Value | undefined {
    const text = this.#keyring.open(`record 1 ${key}`, String(JSON.parse(value)));
    return text === undefined ? undefined : (JSON.parse(text) as Value);
  }

  put(id: string, value: Value, expiresAt: number): Step {
    const key = this.prefix + id;
    return put(key, this.#keyring.seal(`record 1 ${key}`, JSON.stringify(value)), expiresAt);
  }

  delete(id: string): Step {
    return { op: 'delete', key: this.prefix + id };
  }
}
