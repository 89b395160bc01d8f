import type { Span } from '../../mcp/json/splice.ts';
import { byteClass, findByPiece, startsWord } from '../finder.ts';
import type { Finder } from '../finder.ts';
import { TOKEN_FORMATS } from './token-formats.ts';

const PIECE = 16 * 1024;
const MAX_TOKEN = 32 * 1024;
const SLOTS = 2 ** 15;
/** A prefix of letters alone turns up by chance in a long stretch of base64, such as an image. */
const BASE64_BEFORE = 60;
const BASE64 = new RegExp(`^[A-Za-z\\d+/]{${BASE64_BEFORE}}$`);

/** Every token begins with so many of these bytes. */
const MIN_RUN = 10;
const IN_TOKEN = byteClass(/[\w.~+/=-]/);

/** A hash of three bytes. */
const slotAt = (bytes: Buffer, at: number) =>
  (((bytes[at] ?? 0) << 10) ^ ((bytes[at + 1] ?? 0) << 5) ^ (bytes[at + 2] ?? 0)) & (SLOTS - 1);

function indexFormats() {
  const starts = TOKEN_FORMATS.flatMap(({ prefixes, rest, midWord }) =>
    prefixes.map((prefix) => ({
      prefix: Buffer.from(prefix),
      rest: new RegExp(rest, 'y'),
      midWord,
      fitsBase64: /^[a-z\d]+$/i.test(prefix),
    })),
  );
  const bySlot = Map.groupBy(starts, ({ prefix }) => slotAt(prefix, 0));
  const taken = new Uint8Array(SLOTS);
  for (const slot of bySlot.keys()) taken[slot] = 1;
  return { bySlot, taken };
}

let index: ReturnType<typeof indexFormats> | undefined;

function hasAt(text: Buffer, start: number, prefix: Buffer): boolean {
  for (let at = 0; at < prefix.length; at++) if (text[start + at] !== prefix[at]) return false;
  return true;
}

/** The next offset before `to` at which a prefix may start. Most text is skipped, as its words are too short. */
function nextCandidate(text: Buffer, from: number, to: number, taken: Uint8Array): number {
  const inToken = IN_TOKEN;
  const last = Math.min(to, text.length - MIN_RUN + 1);
  for (let start = from; start < last;) {
    let at = start + MIN_RUN - 1;
    while (at >= start && inToken[text[at] ?? 0] === 1) at--;
    if (at >= start) start = at + 1;
    else {
      do if (taken[slotAt(text, start)] === 1) return start;
      while (++start < last && inToken[text[start + MIN_RUN - 1] ?? 0] === 1);
      start += MIN_RUN;
    }
  }
  return to;
}

function search(text: Buffer, from: number, to: number, found: Span[]): void {
  const { bySlot, taken } = (index ??= indexFormats());
  let piece: string | undefined;
  for (let next = Math.max(from, found.at(-1)?.end ?? 0); ;) {
    const start = nextCandidate(text, next, to, taken);
    if (start >= to) return;
    next = start + 1;
    for (const { prefix, rest, midWord, fitsBase64 } of bySlot.get(slotAt(text, start)) ?? []) {
      if (!hasAt(text, start, prefix) || !(midWord || startsWord(text, start))) continue;
      if (fitsBase64 && BASE64.test(text.toString('latin1', Math.max(0, start - BASE64_BEFORE), start)))
        continue;
      piece ??= text.toString('latin1', from, to + MAX_TOKEN);
      rest.lastIndex = start - from + prefix.length;
      if (!rest.test(piece)) continue;
      found.push({ start, end: (next = from + rest.lastIndex) });
      break;
    }
  }
}

/** Well-known tokens and private keys. Nothing is guessed from entropy, and no text can switch it off. */
export const SECRETS: Finder = {
  kind: 'secrets',
  minLength: 18,
  readsJson: true,
  find: (text, limit) => findByPiece(text, limit, PIECE, search),
};
