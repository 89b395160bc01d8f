import type { StoreEntry, Range, Step, Store } from '../store/store.ts';
import { isId } from './keys.ts';

const DEFAULT_PAGE = 50;
const MAX_PAGE = 200;
/** How many records a filter looks at before it hands back a short page and a cursor. */
const MAX_EXAMINED = 5000;

export interface PageQuery {
  readonly cursor?: string | undefined;
  readonly limit?: number | undefined;
}

export interface Page<Item> {
  readonly items: Item[];
  /** Present when there may be more, even if this page is short. */
  readonly nextCursor?: string | undefined;
}

/** A record as it was read. */
export interface Stored<Value> {
  readonly value: Value;
  /** The condition that nobody has changed the record since. */
  readonly unchanged: Step;
}

export async function read<Value>(store: Store, key: string): Promise<Stored<Value> | undefined> {
  const text = await store.get(key);
  if (text === undefined) return undefined;
  return { value: JSON.parse(text) as Value, unchanged: { op: 'expect', key, value: text } };
}

export const isStoreError = (error: unknown) => error instanceof Error && error.name === 'StoreError';

export function put(key: string, value: unknown, expiresAt?: number): Step {
  return { op: 'put', key, value: JSON.stringify(value), expiresAt };
}

export function absent(key: string): Step {
  return { op: 'expect', key, value: undefined };
}

/** Every record of a range, fetched `limit` at a time. */
export async function* scan(store: Store, range: Range): AsyncGenerator<StoreEntry[]> {
  for (let { after } = range; ;) {
    const entries = await store.list({ ...range, after });
    if (entries.length > 0) yield entries;
    if (entries.length < range.limit) return;
    after = entries.at(-1)?.key;
  }
}

export async function entriesUnder(store: Store, prefix: string): Promise<StoreEntry[]> {
  return (await Array.fromAsync(scan(store, { prefix, limit: MAX_PAGE }))).flat();
}

export async function readAll<Value>(store: Store, prefix: string): Promise<Value[]> {
  return (await entriesUnder(store, prefix)).map(({ value }) => JSON.parse(value) as Value);
}

export function pageSize({ limit }: PageQuery): number {
  return Math.min(Math.max(Math.floor(limit || DEFAULT_PAGE), 1), MAX_PAGE);
}

/** A page of what `pick` makes of the records under a prefix. `pick` skips a record by returning undefined. */
export async function page<Item>(
  store: Store,
  { prefix, descending }: Pick<Range, 'prefix' | 'descending'>,
  query: PageQuery,
  pick: (entry: StoreEntry) => Item | undefined | Promise<Item | undefined>,
): Promise<Page<Item>> {
  const { cursor } = query;
  if (cursor && !isId(cursor)) return { items: [] };
  const [size, after] = [pageSize(query), cursor ? prefix + cursor : undefined];
  const items: Item[] = [];
  let examined = 0;
  let nextCursor: string | undefined;
  for await (const entries of scan(store, { prefix, descending, after, limit: Math.max(size + 1, 50) })) {
    const picked = await Promise.all(entries.map(async (entry) => pick(entry)));
    for (const [index, { key }] of entries.entries()) {
      if (items.length === size || ++examined > MAX_EXAMINED) return { items, nextCursor };
      const item = picked[index];
      if (item !== undefined) items.push(item);
      nextCursor = key.slice(prefix.length);
    }
  }
  return { items };
}
