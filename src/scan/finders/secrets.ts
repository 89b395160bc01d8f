import type { Span } from '../../mcp/json/splice.ts';
import { findByPiece, startsWord } from '../finder.ts';
import type { Finder } from '../finder.ts';
import { TOKEN_FORMATS } from './token-formats.ts';

const PIECE = 16 * 1024;
const MAX_TOKEN = 32 * 1024;
const SLOTS = 2 ** 15;
/** A prefix of letters alone turns up by chance in a long stretch of base64, such as an image. */
const BASE64_BEFORE = 60;
const BASE64 = new RegExp(`^[A-Za-z\\d+/]{${BASE64_BEFORE}}$`);

/** A rolling hash, in which only the last three bytes count. */
const roll = (hash: number, byte: number) => ((hash << 5) ^ byte) & (SLOTS - 1);

function indexFormats() {
  const starts = TOKEN_FORMATS.flatMap(({ prefixes, rest, midWord }) =>
    prefixes.map((prefix) => ({
      prefix: Buffer.from(prefix),
      rest: new RegExp(rest, 'y'),
      midWord,
      fitsBase64: /^[a-z\d]+$/i.test(prefix),
    })),
  );
  const bySlot = Map.groupBy(starts, ({ prefix }) => prefix.subarray(0, 3).reduce(roll, 0));
  const taken = new Uint8Array(SLOTS);
  for (const slot of bySlot.keys()) taken[slot] = 1;
  return { bySlot, taken };
}

let index: ReturnType<typeof indexFormats> | undefined;

function hasAt(text: Buffer, start: number, prefix: Buffer): boolean {
  for (let at = 0; at < prefix.length; at++) if (text[start + at] !== prefix[at]) return false;
  return true;
}

function search(text: Buffer, from: number, to: number, found: Span[]): void {
  const { bySlot, taken } = (index ??= indexFormats());
  const last = Math.min(text.length, to + 2);
  let piece: string | undefined;
  let next = Math.max(from, found.at(-1)?.end ?? 0);
  for (let at = next, hash = 0; at < last; at++) {
    hash = roll(hash, text[at] ?? 0);
    if (taken[hash] === 0 || at - 2 < next) continue;
    const start = at - 2;
    for (const { prefix, rest, midWord, fitsBase64 } of bySlot.get(hash) ?? []) {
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
