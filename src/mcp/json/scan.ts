import type { Steps } from '../../core/async/slices.ts';

export const QUOTE = 0x22;
export const OPEN_OBJECT = 0x7b;
export const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;

/** Is told where values begin and end, as byte offsets. */
export interface JsonVisitor {
  /** `keyStart` is -1 unless the value is an object's member. Returns whether to be told of the value's children. */
  enter(start: number, keyStart: number, keyEnd: number): boolean;
  leave(end: number): void;
}

export type ScanFault = 'not JSON' | 'too deep';

/** What is expected next. Inside a string, that is the rest of it. */
const [VALUE, FIRST_ITEM, KEY, FIRST_KEY, COLON, COMMA, REST_OF_KEY, REST_OF_STRING] = [
  0, 1, 2, 3, 4, 5, 6, 7,
];

const BYTES_PER_STEP = 32 * 1024;
/** A search for the next quote is a call into Node, which pays only after this many bytes without one. */
const SHORT_STRING = 24;
/** The bytes of numbers and of words such as `true`. */
const IN_WORD = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(/[\w+.-]/.test(String.fromCodePoint(byte))),
);

/**
 * Walks a JSON text a few kilobytes at a time, and gives the count of its values. It checks the structure in
 * full, so no parser can find other members in it. It does not check the inside of strings, numbers and words,
 * which is left to whoever parses those.
 */
export function* scanJson(bytes: Buffer, visitor: JsonVisitor, maxDepth: number): Steps<number | ScanFault> {
  const scanner = new Scanner(bytes, visitor, maxDepth);
  for (;;) {
    const result = scanner.step();
    if (result !== undefined) return result;
    yield;
  }
}

/** A member's key. One that is not valid JSON reads as its own text, which names nothing. */
export function keyAt(bytes: Buffer, start: number, end: number): string {
  const key = bytes.toString('utf8', start + 1, end - 1);
  try {
    return key.includes('\\') ? (JSON.parse(`"${key}"`) as string) : key;
  } catch {
    return key;
  }
}

class Scanner {
  readonly #bytes: Buffer;
  readonly #visitor: JsonVisitor;
  readonly #maxDepth: number;
  /** The opening byte of each container that the scan is in. */
  readonly #open: number[] = [];
  /** The deepest level whose values the visitor is told of. */
  #visited = 0;
  #at = 0;
  #expected = VALUE;
  #keyStart = -1;
  #keyEnd = -1;
  #values = 0;
  /** The string that is being read has no quote before this offset. */
  #nextQuote = 0;

  constructor(bytes: Buffer, visitor: JsonVisitor, maxDepth: number) {
    this.#bytes = bytes;
    this.#visitor = visitor;
    this.#maxDepth = maxDepth;
  }

  /** Gives nothing while there is more to read. */
  step(): number | ScanFault | undefined {
    const [bytes, open] = [this.#bytes, this.#open];
    const limit = Math.min(bytes.length, this.#at + BYTES_PER_STEP);
    let [at, expected] = [this.#at, this.#expected];
    while (at < limit) {
      if (expected >= REST_OF_KEY) {
        at = this.#skipString(at, limit);
        if (at >= limit) break;
        at++;
        if (expected === REST_OF_KEY) this.#keyEnd = at;
        else if (open.length <= this.#visited) this.#visitor.leave(at);
        expected = expected === REST_OF_KEY ? COLON : COMMA;
        continue;
      }
      const byte = bytes[at] ?? 0;
      const start = at++;
      if (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09) continue;
      const container = open[open.length - 1] ?? 0;
      if (expected === COLON) {
        if (byte !== 0x3a) return 'not JSON';
        expected = VALUE;
      } else if (expected === COMMA && byte === 0x2c && container) {
        expected = container === OPEN_OBJECT ? KEY : VALUE;
      } else if (container && byte === container + 2 && expected !== VALUE && expected !== KEY) {
        // In ASCII, each closing bracket comes two after its opening one.
        open.pop();
        if (open.length <= this.#visited) this.#visitor.leave(at);
        this.#visited = Math.min(this.#visited, open.length);
        expected = COMMA;
      } else if (expected >= KEY) {
        if (expected === COMMA || byte !== QUOTE) return 'not JSON';
        this.#keyStart = start;
        expected = REST_OF_KEY;
      } else {
        this.#values++;
        const isVisited = open.length <= this.#visited;
        const keyStart = container === OPEN_OBJECT ? this.#keyStart : -1;
        const descends = isVisited && this.#visitor.enter(start, keyStart, this.#keyEnd);
        if (byte === QUOTE) expected = REST_OF_STRING;
        else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
          if (open.push(byte) > this.#maxDepth) return 'too deep';
          if (descends) this.#visited = open.length;
          expected = byte === OPEN_OBJECT ? FIRST_KEY : FIRST_ITEM;
        } else {
          if (!IN_WORD[byte]) return 'not JSON';
          while (at < bytes.length && IN_WORD[bytes[at] ?? 0]) at++;
          if (isVisited) this.#visitor.leave(at);
          expected = COMMA;
        }
      }
    }
    [this.#at, this.#expected] = [at, expected];
    if (at < bytes.length) return undefined;
    return expected === COMMA && open.length === 0 ? this.#values : 'not JSON';
  }

  /** The offset of the string's closing quote, or one at or past `limit` from which to go on. */
  #skipString(from: number, limit: number): number {
    const bytes = this.#bytes;
    let at = from;
    while (at < limit) {
      for (const end = Math.min(limit, at + SHORT_STRING); at < end; at++) {
        const byte = bytes[at];
        if (byte === QUOTE) return at;
        if (byte === BACKSLASH) at++;
      }
      if (this.#nextQuote < at) this.#nextQuote = bytes.indexOf(QUOTE, at) >>> 0;
      // Only the backslashes just before the quote bear on it. Too many of them are read from the front.
      const quote = Math.min(this.#nextQuote, bytes.length);
      let before = quote;
      while (before > at && quote - before < SHORT_STRING && bytes[before - 1] === BACKSLASH) before--;
      if (quote - before < SHORT_STRING) at = Math.max(at, before);
    }
    return at;
  }
}
