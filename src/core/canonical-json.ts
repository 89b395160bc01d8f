import type { Steps } from './async/slices.ts';
import { InexactNumber, isLarge, isObject, keysOf } from './json.ts';
import type { Json, JsonObject } from './json.ts';
import { sameItems } from './collections/same-items.ts';

/** An object's keys as they came, and in sorted order, each with the text that goes before its value. */
interface Shape {
  readonly keys: readonly string[];
  readonly sorted: readonly string[];
  readonly labels: readonly string[];
}

const PLAIN = /^[ !#-[\]-~]*$/;
/** The same keys come again row after row and call after call, so a few small shapes are remembered. */
const REMEMBERED = { firstKeys: 256, shapesOfEach: 8, characters: 256, ofOneValue: 16 };
const shapes = new Map<string | undefined, Shape[]>();
let mayLearn = 0;
const prepared = new WeakMap<object, string>();
const PER_STEP = 512;

/** One text per value: keys sorted, no spaces, every digit kept. Digests are taken over this. */
export function canonicalJson(value: Json | undefined): string {
  mayLearn = REMEMBERED.ofOneValue;
  return textOf(value);
}

/** Does the work ahead, and for a large value in steps, so that `canonicalJson` then has its text at once. */
export function* prepareCanonicalJson(value: Json | undefined): Steps<void> {
  if (typeof value !== 'object' || !value || prepared.has(value)) return;
  const pieces: string[] = [];
  if (isLarge(value)) yield* writeLarge(value, pieces);
  else pieces.push(canonicalJson(value));
  prepared.set(value, pieces.join(''));
}

/** The same for each member of a large object, of which a text may then be made that leaves some out. */
export function* prepareCanonicalMembers(value: Json | undefined): Steps<void> {
  if (!isLarge(value) || !isObject(value)) return yield* prepareCanonicalJson(value);
  for (const key of keysOf(value)) {
    const member = value[key];
    if (isLarge(member)) yield* prepareCanonicalJson(member);
    else if (typeof member === 'object' && member !== null) prepared.set(member, canonicalJson(member));
    yield;
  }
}

function* writeLarge(value: JsonObject | Json[], pieces: string[]): Steps<void> {
  const keys = Array.isArray(value) ? undefined : yield* sorted(keysOf(value));
  const children = value as Record<string | number, Json>;
  let parts = [keys ? '{' : '['];
  let size = 0;
  for (let at = 0; at < (keys ?? (value as Json[])).length; at++) {
    const key = keys?.[at];
    const child = children[key ?? at];
    const text = isLarge(child) ? '' : textOf(child);
    parts.push(key === undefined ? (at > 0 ? ',' : '') : labelOf(key, at), text);
    if (text && (size += 16 + text.length) < 16 * PER_STEP) continue;
    pieces.push(parts.join(''));
    [parts, size, mayLearn] = [[], 0, REMEMBERED.ofOneValue];
    if (isLarge(child)) yield* writeLarge(child, pieces);
    yield;
  }
  pieces.push(parts.join(''), keys ? '}' : ']');
}

/** A merge sort, since `Array.prototype.sort` cannot be interrupted. */
function* sorted(keys: readonly string[]): Steps<string[]> {
  if (keys.length <= 4 * PER_STEP) return keys.toSorted();
  const half = keys.length >> 1;
  const [left, right] = [yield* sorted(keys.slice(0, half)), yield* sorted(keys.slice(half))];
  const all: string[] = [];
  for (let [l, r] = [0, 0]; all.length < keys.length;) {
    const isLeft = r === right.length || (l < left.length && (left[l] ?? '') <= (right[r] ?? ''));
    if (all.push((isLeft ? left[l++] : right[r++]) ?? '') % (4 * PER_STEP) === 0) yield;
  }
  return all;
}

function textOf(value: Json | undefined): string {
  if (typeof value === 'string') return quoted(value);
  if (typeof value !== 'object' || value === null) return `${value ?? null}`;
  if (value instanceof InexactNumber) return value.literal;
  let parts = prepared.get(value) ?? '';
  if (parts) return parts;
  if (Array.isArray(value)) {
    for (const item of value) parts += `${parts && ','}${textOf(item)}`;
    return `[${parts}]`;
  }
  const keys = Object.keys(value);
  const shape = recall(keys) ?? learn(keys);
  let at = 0;
  for (const key of shape?.sorted ?? keys.sort()) {
    parts += (shape?.labels[at] ?? labelOf(key, at)) + textOf(value[key]);
    at++;
  }
  return `{${parts}}`;
}

function recall(keys: readonly string[]): Shape | undefined {
  return shapes.get(keys[0])?.find((shape) => sameItems(shape.keys, keys));
}

function learn(keys: readonly string[]): Shape | undefined {
  if (mayLearn-- <= 0 || keys.join().length > REMEMBERED.characters) return undefined;
  const inOrder = keys.toSorted();
  const shape = { keys, sorted: inOrder, labels: inOrder.map(labelOf) };
  if (shapes.size >= REMEMBERED.firstKeys) shapes.clear();
  shapes.set(keys[0], [shape, ...(shapes.get(keys[0]) ?? [])].slice(0, REMEMBERED.shapesOfEach));
  return shape;
}

const labelOf = (key: string, at: number) => `${at > 0 ? ',' : ''}${quoted(key)}:`;

/** A call into `JSON.stringify` costs several times the test that most strings pass. */
const quoted = (text: string) => (PLAIN.test(text) ? `"${text}"` : JSON.stringify(text));
