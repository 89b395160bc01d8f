import type { Steps } from '../../core/async/slices.ts';

/** Byte offsets: from `start`, up to but without `end`. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Splice extends Span {
  readonly text: string;
}

const SPLICES_PER_STEP = 1000;

/** A copy of `bytes` with each span replaced by its text. The spans are in order, and do not overlap. */
export function* splice(bytes: Buffer, splices: readonly Splice[]): Steps<Buffer> {
  if (splices.length === 0) return bytes;
  let length = bytes.length;
  for (const [index, { start, end, text }] of splices.entries()) {
    length += Buffer.byteLength(text) - (end - start);
    if ((index + 1) % SPLICES_PER_STEP === 0) yield;
  }
  const copy = Buffer.allocUnsafe(length);
  let [read, written] = [0, 0];
  for (const [index, { start, end, text }] of splices.entries()) {
    written += bytes.copy(copy, written, read, start);
    written += copy.write(text, written);
    read = end;
    if ((index + 1) % SPLICES_PER_STEP === 0) yield;
  }
  bytes.copy(copy, written, read);
  return copy;
}
