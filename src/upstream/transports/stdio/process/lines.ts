import { joined } from '../../../../core/collections/bytes.ts';

const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const NEWLINE = Buffer.of(LF);
const BOM = Buffer.from('\uFEFF');
/** How much of each end of a line that is too long is kept, to tell what it was. */
const KEPT = 4096;

export interface LineHandlers {
  /** In bytes. It is asked anew for each piece, so it may change. */
  maxSize(): number;
  /** A line that is not empty, without its ending or a byte order mark. */
  line(bytes: Buffer): void;
  /** A line over the limit has ended, and only its two ends were kept. */
  tooLong(head: Buffer, tail: Buffer): void;
}

/** Splits a byte stream into lines. It decodes nothing, so a chunk may end inside a character. */
export class LineReader {
  readonly #handlers: LineHandlers;
  #pieces: Buffer[] = [];
  #size = 0;
  /** Set while a line that is too long is being skipped. */
  #skipped: { readonly head: Buffer; tail: Buffer } | undefined;

  constructor(handlers: LineHandlers) {
    this.#handlers = handlers;
  }

  read(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(LF); end !== -1; end = chunk.indexOf(LF, start)) {
      this.#add(chunk.subarray(start, end));
      this.flush();
      start = end + 1;
    }
    if (start < chunk.length) this.#add(chunk.subarray(start));
  }

  /** Ends the line in hand, as the end of the stream does. */
  flush(): void {
    const skipped = this.#skipped;
    let line = joined(this.#pieces);
    this.#pieces = [];
    this.#size = 0;
    this.#skipped = undefined;
    if (skipped) return this.#handlers.tooLong(skipped.head, skipped.tail);
    if (line.at(-1) === CR) line = line.subarray(0, -1);
    if (line[0] === BOM[0] && BOM.equals(line.subarray(0, BOM.length))) line = line.subarray(BOM.length);
    if (line.length > 0) this.#handlers.line(line);
  }

  #add(piece: Buffer): void {
    if (this.#skipped) {
      this.#skipped.tail = Buffer.concat([this.#skipped.tail, piece.subarray(-KEPT)]).subarray(-KEPT);
      return;
    }
    this.#pieces.push(piece);
    this.#size += piece.length;
    if (this.#size <= this.#handlers.maxSize()) return;
    const pieces = this.#pieces.splice(0);
    this.#skipped = { head: Buffer.concat(pieces, Math.min(KEPT, this.#size)), tail: Buffer.alloc(0) };
    for (const each of pieces) this.#add(each);
  }
}

/** A JSON text as one line. JSON has raw line breaks only between tokens, where a space means the same. */
export function asLine(json: Buffer): Buffer {
  const line = Buffer.concat([json, NEWLINE]);
  if (!json.includes(LF) && !json.includes(CR)) return line;
  for (let at = 0; at < json.length; at++) if (line[at] === LF || line[at] === CR) line[at] = SPACE;
  return line;
}
