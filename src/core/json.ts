/** A JSON number that a double cannot hold exactly, kept as it was written. */
export class InexactNumber {
  readonly literal: string;

  constructor(literal: string) {
    this.literal = literal;
  }
}

export type Json = null | boolean | number | string | InexactNumber | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}

export function isObject(value: unknown): value is JsonObject {
  return (
    typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof InexactNumber)
  );
}

/** The value at a path of own keys, so that `constructor` and its like are never found by accident. */
export function valueAt(root: Json | undefined, path: readonly string[]): Json | undefined {
  let value = root;
  for (const key of path) value = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return value;
}

const largeKeys = new WeakMap<object, string[]>();

/** For a container that was read in pieces. `Object.keys` takes tens of milliseconds on a large object. */
export function noteLarge(container: JsonObject | Json[], keys: string[]): void {
  largeKeys.set(container, keys);
}

export const isLarge = (value: Json | undefined): value is JsonObject | Json[] =>
  typeof value === 'object' && value !== null && largeKeys.has(value);

/** As `Object.keys`, for an object that a caller has sent. The list may be shared, so it must not be changed. */
export const keysOf = (object: JsonObject): string[] => largeKeys.get(object) ?? Object.keys(object);
