import { InexactNumber } from './json.ts';
import type { Json } from './json.ts';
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

/** One text per value: keys sorted, no spaces, every digit kept. Digests are taken over this. */
export function canonicalJson(value: Json | undefined): string {
  mayLearn = REMEMBERED.ofOneValue;
  return textOf(value);
}

function textOf(value: Json | undefined): string {
  if (typeof value === 'string') return quoted(value);
  if (typeof value !== 'object' || value === null) return `${value ?? null}`;
  if (value instanceof InexactNumber) return value.literal;
  let parts = '';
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
  const sorted = keys.toSorted();
  const shape = { keys, sorted, labels: sorted.map(labelOf) };
  if (shapes.size >= REMEMBERED.firstKeys) shapes.clear();
  shapes.set(keys[0], [shape, ...(shapes.get(keys[0]) ?? [])].slice(0, REMEMBERED.shapesOfEach));
  return shape;
}

const labelOf = (key: string, at: number) => `${at > 0 ? ',' : ''}${quoted(key)}:`;

/** A call into `JSON.stringify` costs several times the test that most strings pass. */
const quoted = (text: string) => (PLAIN.test(text) ? `"${text}"` : JSON.stringify(text));
