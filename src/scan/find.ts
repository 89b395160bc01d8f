import type { Steps } from '../core/async/slices.ts';
import { keyAt, OPEN_ARRAY, OPEN_OBJECT, QUOTE, scanJson } from '../mcp/json/scan.ts';
import type { Span } from '../mcp/json/splice.ts';
import type { Finder } from './finder.ts';
import { mayHideAscii, offsetsBeforeUnescaping, unescape } from './unescape.ts';

/** Where a value stands in a JSON text. `keyStart` is -1 for the whole, and for an array's item. */
interface JsonPlace {
  readonly parent: JsonPlace | undefined;
  readonly keyStart: number;
  readonly keyEnd: number;
  readonly depth: number;
}

/** A key, a string or a number. Its span leaves out the quotes. */
export interface JsonScalar extends Span {
  readonly is: 'key' | 'string' | 'number';
  readonly place: JsonPlace;
}

/** Something that a finder has found. Its span lies inside one scalar, and never splits an escape. */
export interface Occurrence extends Span {
  readonly kind: string;
  readonly scalar: JsonScalar;
}

interface FindOptions {
  /** A finder stops once it has found this many. */
  readonly limit: number;
  readonly ignores?: (scalar: JsonScalar, kind: string) => boolean;
}

/** A string's own escapes, and those of JSON inside a string, three deep. */
const ESCAPE_LEVELS = 4;
const MAX_KEY_SIZE = 4096;

/** What the finders find in the decoded scalars of a JSON text. Occurrences are in the order of their scalars. */
export function* findInJson(
  bytes: Buffer,
  finders: readonly Finder[],
  { limit, ignores }: FindOptions,
): Steps<Occurrence[]> {
  // Most texts hold nothing, and one quick search of the bytes as they are shows that.
  const isAsWritten = finders.length > 0 && !(yield* mayHideAscii(bytes));
  const left = new Map<Finder, number>();
  for (const finder of finders)
    if (!isAsWritten || !finder.readsJson || (yield* finder.find(bytes, 1)).length > 0)
      left.set(finder, limit);
  if (left.size === 0) return [];

  const found: Occurrence[] = [];
  for (const scalar of scalarsIn(bytes, Math.min(...left.keys().map(({ minLength }) => minLength)))) {
    yield;
    if (!scalar) continue;
    const levels = yield* levelsOf(bytes.subarray(scalar.start, scalar.end));
    for (const [finder, wanted] of left) {
      const { kind } = finder;
      const spans = yield* findInLevels(levels, finder, wanted);
      if (spans.length === 0 || ignores?.(scalar, kind)) continue;
      for (const { start, end } of spans)
        found.push({ kind, scalar, start: scalar.start + start, end: scalar.start + end });
      if (spans.length < wanted) left.set(finder, wanted - spans.length);
      else left.delete(finder);
    }
    if (left.size === 0) break;
  }
  return found;
}

/** The keys that lead to a scalar, with `undefined` for an array's item. Nothing, if there are more than `most`. */
export function pathOf(
  bytes: Buffer,
  { place }: JsonScalar,
  most: number,
): (string | undefined)[] | undefined {
  if (place.depth > most) return undefined;
  const path = [];
  for (let at = place; at.parent; at = at.parent) {
    const { keyStart, keyEnd } = at;
    path.push(
      keyStart === -1 ? undefined : keyAt(bytes, keyStart, Math.min(keyEnd, keyStart + MAX_KEY_SIZE)),
    );
  }
  return path.reverse();
}

/** Gives `undefined` wherever the walk may be interrupted. */
function* scalarsIn(bytes: Buffer, minLength: number): Generator<JsonScalar | undefined, void> {
  const scalars: JsonScalar[] = [];
  let place: JsonPlace | undefined;
  let scalarStart: number | undefined;
  const add = (is: JsonScalar['is'], start: number, end: number) => {
    if (place && end - start >= minLength) scalars.push({ is, start, end, place });
  };
  const enter = (start: number, keyStart: number, keyEnd: number) => {
    place = { parent: place, keyStart, keyEnd, depth: place ? place.depth + 1 : 0 };
    if (keyStart !== -1) add('key', keyStart + 1, keyEnd - 1);
    scalarStart = bytes[start] === OPEN_OBJECT || bytes[start] === OPEN_ARRAY ? undefined : start;
    return true;
  };
  const leave = (end: number) => {
    if (scalarStart !== undefined && bytes[scalarStart] === QUOTE) add('string', scalarStart + 1, end - 1);
    else if (scalarStart !== undefined) add('number', scalarStart, end);
    [place, scalarStart] = [place?.parent, undefined];
  };
  for (const steps = scanJson(bytes, { enter, leave }, Infinity); ;) {
    const step = steps.next();
    if (typeof step.value === 'string') throw new Error(`a text to scan is ${step.value}`);
    yield* scalars.splice(0);
    if (step.done) return;
    yield undefined;
  }
}

/** A scalar as it is written, and then with one more level of escapes undone each time. */
function* levelsOf(written: Buffer): Steps<Buffer[]> {
  const levels = [written];
  for (let text = written; levels.length <= ESCAPE_LEVELS; levels.push(text)) {
    const plainer = yield* unescape(text);
    if (plainer.length === text.length) break;
    text = plainer;
  }
  return levels;
}

/** The spans in the scalar as it is written, in order. Fewer than `limit` means that there are no others. */
function* findInLevels(levels: readonly Buffer[], finder: Finder, limit: number): Steps<Span[]> {
  let spans: Span[] = [];
  let isCutShort = false;
  for (const [level, text] of [...levels.entries()].reverse()) {
    if (spans.length > 0) {
      const offsets = yield* offsetsBeforeUnescaping(text, spans);
      spans = spans.map((_, at) => ({ start: offsets[2 * at] ?? 0, end: offsets[2 * at + 1] ?? 0 }));
    }
    // The string's own escapes are no part of its text.
    if (isCutShort || (level === 0 && levels.length > 1) || text.length < finder.minLength) continue;
    const own = yield* finder.find(text, limit);
    isCutShort = own.length >= limit;
    if (own.length > 0) spans = merged([...spans, ...own]);
  }
  const last = spans.at(-1);
  // Merging may have brought the count back under the limit, so what was not searched goes with the last span.
  if (last && isCutShort) spans[spans.length - 1] = { start: last.start, end: levels[0]?.length ?? 0 };
  return spans;
}

/** Sorts the spans, and joins those that overlap. */
export function merged<Each extends Span>(spans: Each[]): Each[] {
  const apart: Each[] = [];
  for (const each of spans.sort((a, b) => a.start - b.start)) {
    const last = apart.at(-1);
    if (!last || each.start >= last.end) apart.push(each);
    else if (each.end > last.end) apart[apart.length - 1] = { ...last, end: each.end };
  }
  return apart;
}
