import type { Steps } from '../core/async/slices.ts';
import type { Span } from '../mcp/json/splice.ts';

const BACKSLASH = 0x5c;
const BYTES_PER_STEP = 64 * 1024;
/** The byte that each short escape stands for, by the byte after its backslash. */
const SHORT = new Uint8Array(256);
for (const letter of '"\\/bfnrt')
  SHORT[letter.charCodeAt(0)] = (JSON.parse(`"\\${letter}"`) as string).charCodeAt(0);
const HEX = Int8Array.from({ length: 256 }, (_, byte) =>
  '0123456789abcdef'.indexOf(String.fromCodePoint(byte).toLowerCase()),
);

/** Reads a text with JSON's escapes, and writes it without them. What is no escape stays as it is. */
class Unescaper {
  read = 0;
  written = 0;
  readonly output: Buffer;
  readonly #input: Buffer;

  constructor(input: Buffer) {
    this.#input = input;
    this.output = Buffer.allocUnsafe(input.length);
  }

  /** Goes on until this much has been written, or the input has ended. */
  *writeUpTo(length: number): Steps<void> {
    while (this.read < this.#input.length && this.written < length) {
      const until = Math.min(length, this.written + BYTES_PER_STEP);
      this.#step(until);
      if (until < length && this.read < this.#input.length) yield;
    }
  }

  #step(until: number): void {
    const [input, output] = [this.#input, this.output];
    let { read, written } = this;
    while (read < input.length && written < until) {
      const byte = input[read] ?? 0;
      const short = byte === BACKSLASH ? SHORT[input[read + 1] ?? 0] : 0;
      const unit = byte === BACKSLASH && !short ? this.#unitAt(read) : -1;
      if (unit < 0x80) {
        output[written++] = unit < 0 ? short || byte : unit;
        read += unit < 0 ? (short ? 2 : 1) : 6;
        continue;
      }
      const low = (unit & 0xfc00) === 0xd800 ? this.#unitAt(read + 6) : -1;
      const isPair = (low & 0xfc00) === 0xdc00;
      written += output.write(isPair ? String.fromCharCode(unit, low) : String.fromCharCode(unit), written);
      read += isPair ? 12 : 6;
    }
    [this.read, this.written] = [read, written];
  }

  /** The UTF-16 unit of a `\uXXXX`, or a negative number. */
  #unitAt(at: number): number {
    const input = this.#input;
    if (input[at] !== BACKSLASH || input[at + 1] !== 0x75) return -1;
    let unit = 0;
    for (let digit = at + 2; digit < at + 6; digit++) unit = (unit << 4) | (HEX[input[digit] ?? 0] ?? -1);
    return unit;
  }
}

/** The text with one level of JSON's escapes undone. */
export function* unescape(bytes: Buffer): Steps<Buffer> {
  if (!bytes.includes(BACKSLASH)) return bytes;
  const unescaper = new Unescaper(bytes);
  yield* unescaper.writeUpTo(Infinity);
  return unescaper.output.subarray(0, unescaper.written);
}

/** For spans of the unescaped text that are in order, where each starts and ends in `bytes`. */
export function* offsetsBeforeUnescaping(bytes: Buffer, spans: readonly Span[]): Steps<number[]> {
  const unescaper = new Unescaper(bytes);
  const before: number[] = [];
  for (const { start, end } of spans) {
    for (const offset of [start, end]) {
      yield* unescaper.writeUpTo(offset);
      before.push(unescaper.read);
    }
    yield;
  }
  return before;
}

/** Whether an escape at any level could stand for a printable ASCII character other than `"` and `\`. */
export function* mayHideAscii(bytes: Buffer): Steps<boolean> {
  for (let from = 0; from < bytes.length; from += BYTES_PER_STEP) {
    if (from > 0) yield;
    const piece = bytes.length > BYTES_PER_STEP ? bytes.subarray(from, from + BYTES_PER_STEP + 3) : bytes;
    if (piece.includes(BACKSLASH) && (piece.includes(UNICODE_ESCAPE) || piece.includes(SLASH_ESCAPE)))
      return true;
  }
  return false;
}

const UNICODE_ESCAPE = Buffer.from('\\u00');
const SLASH_ESCAPE = Buffer.from('\\/');
