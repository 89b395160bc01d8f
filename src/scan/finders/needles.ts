import type { Steps } from '../../core/async/slices.ts';
import { MIN_MASKED_LENGTH as MIN_NEEDLE } from '../../core/secrets.ts';
import type { Span } from '../../mcp/json/splice.ts';

const GRAM = 4;
/** Any run of `MIN_NEEDLE` bytes holds a whole gram that starts at a multiple of this. */
const STRIDE = MIN_NEEDLE - GRAM + 1;
const PROBES_PER_STEP = 20_000;
const FILTER_BITS = 18;

const gramAt = (bytes: Buffer, at: number) =>
  (bytes[at] ?? 0) |
  ((bytes[at + 1] ?? 0) << 8) |
  ((bytes[at + 2] ?? 0) << 16) |
  ((bytes[at + 3] ?? 0) << 24);
const slotOf = (gram: number) => Math.imul(gram, 0x9e3779b1) >>> (32 - FILTER_BITS);
/** A needle is known by its last bytes, since tokens of one issuer begin alike. */
const tailOf = (bytes: Buffer, end: number) => bytes.toString('latin1', end - MIN_NEEDLE, end);

/** Finds any number of exact byte strings in one pass, which reads only four bytes in thirteen. */
export class Needles {
  /** For each slot, how many grams of the needles' tails fall in it. Most probes end here. */
  #counts: Uint32Array | undefined;
  readonly #byTail = new Map<string, Set<Buffer>>();

  get empty(): boolean {
    return this.#byTail.size === 0;
  }

  /** It has at least `MIN_NEEDLE` bytes. */
  add(needle: Buffer): void {
    const tail = tailOf(needle, needle.length);
    if (!this.#byTail.has(tail)) this.#count(needle, 1);
    this.#byTail.getOrInsert(tail, new Set()).add(needle);
  }

  delete(needle: Buffer): void {
    const tail = tailOf(needle, needle.length);
    const needles = this.#byTail.get(tail);
    if (!needles?.delete(needle) || needles.size > 0) return;
    this.#byTail.delete(tail);
    this.#count(needle, -1);
  }

  *findIn(text: Buffer, limit = Infinity): Steps<Span[]> {
    const found: Span[] = [];
    for (
      let at = this.#search(text, 0, found);
      at < text.length && found.length < limit;
      at = this.#search(text, at, found)
    )
      yield;
    return found;
  }

  /** Searches a part of the text, and says where to go on. */
  #search(text: Buffer, from: number, found: Span[]): number {
    const counts = this.#counts;
    if (!counts) return text.length;
    let at = from;
    for (let cost = 0; at + GRAM <= text.length; at += STRIDE) {
      if (cost++ > PROBES_PER_STEP) return at;
      if (!counts[slotOf(gramAt(text, at))]) continue;
      // A tail that holds this gram may start at any of these places. Its first and last gram rule most out.
      for (let end = Math.max(MIN_NEEDLE, at + GRAM); end <= Math.min(text.length, at + MIN_NEEDLE); end++) {
        if (!counts[slotOf(gramAt(text, end - GRAM))] || !counts[slotOf(gramAt(text, end - MIN_NEEDLE))])
          continue;
        cost += 100;
        for (const needle of this.#byTail.get(tailOf(text, end)) ?? []) {
          const start = end - needle.length;
          if (start >= 0 && needle.compare(text, start, end) === 0) found.push({ start, end });
        }
      }
    }
    return text.length;
  }

  #count(needle: Buffer, by: number): void {
    const counts = (this.#counts ??= new Uint32Array(2 ** FILTER_BITS));
    for (let at = needle.length - MIN_NEEDLE; at + GRAM <= needle.length; at++) {
      const slot = slotOf(gramAt(needle, at));
      counts[slot] = (counts[slot] ?? 0) + by;
    }
  }
}
