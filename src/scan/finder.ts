import type { Steps } from '../core/async/slices.ts';
import type { Span } from '../mcp/json/splice.ts';

/** Finds one kind of thing in plain UTF-8 text. */
export interface Finder {
  /** How markers and records name what it finds. */
  readonly kind: string;
  /** No shorter text holds one. */
  readonly minLength: number;
  /** Whether it also finds each one in a whole JSON text that writes its printable ASCII without escapes. */
  readonly readsJson: boolean;
  /** It may stop once it has found `limit`. */
  find(text: Buffer, limit: number): Steps<Span[]>;
}

/** Searches a text piece by piece. `search` adds what starts in its piece. */
export function* findByPiece(
  text: Buffer,
  limit: number,
  size: number,
  search: (text: Buffer, from: number, to: number, found: Span[]) => void,
): Steps<Span[]> {
  const found: Span[] = [];
  for (let from = 0; from < text.length && found.length < limit; from += size) {
    if (from > 0) yield;
    search(text, from, Math.min(text.length, from + size), found);
  }
  return found;
}

/** For each byte, 1 if it is in the class. */
export const byteClass = (pattern: RegExp) =>
  Uint8Array.from({ length: 256 }, (_, byte) => Number(pattern.test(String.fromCodePoint(byte))));

const ALPHANUMERIC = byteClass(/[a-z\d]/i);
/** These end in a letter or digit, but are no part of a word: escapes of JSON and of URLs, and terminal colours. */
const ESCAPE_AT_END = /(?:\\[bfnrt]|\\u[\da-f]{4}|%[\da-f]{2}|\[[\d;]{0,8}m)$/i;
const OPENS_ESCAPE = byteClass(/[\\%[]/);

export function startsWord(text: Buffer, at: number): boolean {
  if (at === 0 || !ALPHANUMERIC[text[at - 1] ?? 0]) return true;
  for (let from = Math.max(0, at - 10); from < at - 1; from++)
    if (OPENS_ESCAPE[text[from] ?? 0]) return ESCAPE_AT_END.test(text.toString('latin1', from, at));
  return false;
}
