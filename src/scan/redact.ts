import type { Steps } from '../core/async/slices.ts';
import { QUOTE, scanJson } from '../mcp/json/scan.ts';
import { splice } from '../mcp/json/splice.ts';
import type { Span, Splice } from '../mcp/json/splice.ts';
import { offsetsBeforeUnescaping, unescape } from './unescape.ts';

/** Something that must not be shown, and where it stands. */
export interface Occurrence extends Span {
  readonly kind: string;
}

/** Finds occurrences in plain UTF-8 text. */
export type Finder = (text: Buffer) => Steps<Occurrence[]>;

/** A string's own escapes, and those of JSON inside a string, three deep. */
const ESCAPE_LEVELS = 4;

/** What `find` finds in a JSON text, however it is escaped. The spans are in order, and never split an escape. */
export function* findInJson(bytes: Buffer, find: Finder, levels = ESCAPE_LEVELS): Steps<Occurrence[]> {
  const text = yield* unescape(bytes);
  const isPlain = text.length === bytes.length;
  if (isPlain && levels < ESCAPE_LEVELS) return [];
  const deeper = isPlain || levels === 1 ? [] : yield* findInJson(text, find, levels - 1);
  const found = merged([...(yield* find(text)), ...deeper]);
  if (isPlain || found.length === 0) return found;
  const offsets = yield* offsetsBeforeUnescaping(
    bytes,
    found.flatMap(({ start, end }) => [start, end]),
  );
  return found.map(({ kind }, at) => ({ kind, start: offsets[2 * at] ?? 0, end: offsets[2 * at + 1] ?? 0 }));
}

function merged(found: Occurrence[]): Occurrence[] {
  const apart: Occurrence[] = [];
  for (const each of found.sort((a, b) => a.start - b.start)) {
    const last = apart.at(-1);
    if (!last || each.start >= last.end) apart.push(each);
    else if (each.end > last.end) apart[apart.length - 1] = { ...last, end: each.end };
  }
  return apart;
}

/** Writes a marker over each occurrence, and changes no other byte. A number that holds one becomes a string. */
export function* redact(
  bytes: Buffer,
  found: readonly Occurrence[],
  markerOf: (kind: string) => string,
): Steps<Buffer> {
  if (found.length === 0) return bytes;
  const splices: Splice[] = [];
  let next = 0;
  const cover = (start: number, end: number) => {
    while ((found[next]?.end ?? Infinity) <= start) next++;
    for (let at = next, each; (each = found[at]) && each.start < end; at++) {
      const text = markerOf(each.kind);
      if (bytes[start] !== QUOTE) return void splices.push({ start, end, text: `"${text}"` });
      const inside = { start: Math.max(each.start, start + 1), end: Math.min(each.end, end - 1), text };
      if (inside.start < inside.end) splices.push(inside);
    }
  };
  let scalarStart: number | undefined;
  const enter = (start: number, keyStart: number, keyEnd: number) => {
    if (keyStart !== -1) cover(keyStart, keyEnd);
    // `[` and `{` differ in one bit.
    scalarStart = ((bytes[start] ?? 0) | 0x20) === 0x7b ? undefined : start;
    return true;
  };
  const leave = (end: number) => {
    if (scalarStart !== undefined) cover(scalarStart, end);
    scalarStart = undefined;
  };
  const scanned = yield* scanJson(bytes, { enter, leave }, Infinity);
  if (typeof scanned === 'string') throw new Error(`a text to redact is ${scanned}`);
  return yield* splice(bytes, splices);
}
