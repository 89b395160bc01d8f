import type { Span } from '../../mcp/json/splice.ts';
import { byteClass, findByPiece, startsWord } from '../finder.ts';
import type { Finder } from '../finder.ts';

/** Of any two bytes in a card number one is a digit, so a look at two bytes in twelve misses none. */
const STRIDE = 12;
const PIECE = 512 * STRIDE;
const LETTER = byteClass(/[a-z]/i);
const DOT = 0x2e;

/** In one run, or in the groups that are printed on cards. */
const WRITTEN = /^(?:\d{14,16}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?![A-Za-z\d])/;
const SHORTEST = 14;
const LONGEST = 19;

/** Each network's prefixes, with its usual length. Lengths of 13 and 19 are rare on cards, and common in ids. */
const ISSUED = new RegExp(
  `^(?:${Object.values({
    visa: /4\d{15}/,
    mastercard: /(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}/,
    americanExpress: /3[47]\d{13}/,
    discover: /(?:6011|64[4-9]\d|65\d\d)\d{12}/,
    jcb: /35(?:2[89]|[3-8]\d)\d{12}/,
    dinersClub: /3(?:0[0-5]|[689]\d)\d{11}/,
    unionPay: /62\d{14}/,
  })
    .map(({ source }) => source)
    .join('|')})$`,
);

/** The check digit of ISO/IEC 7812-1. */
function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let at = 0; at < digits.length; at++) {
    const value = Number(digits[at]) * ((digits.length - at) % 2 === 0 ? 2 : 1);
    sum += value > 9 ? value - 9 : value;
  }
  return sum % 10 === 0;
}

function cardAt(text: Buffer, start: number): Span | undefined {
  const isFraction = text[start - 1] === DOT && !LETTER[text[start - 2] ?? 0];
  if (isFraction || !startsWord(text, start)) return undefined;
  const [written = ''] = WRITTEN.exec(text.toString('latin1', start, start + LONGEST + 1)) ?? [];
  const digits = written.replaceAll(/\D/g, '');
  return ISSUED.test(digits) && passesLuhn(digits) ? { start, end: start + written.length } : undefined;
}

const isDigit = (text: Buffer, at: number) => ((text[at] ?? 0) - 0x30) >>> 0 < 10;

function search(text: Buffer, from: number, to: number, found: Span[]): void {
  const last = text.length - SHORTEST;
  for (let probe = from; probe < to && probe + 1 < text.length; probe += STRIDE) {
    if (!isDigit(text, probe) && !isDigit(text, probe + 1)) continue;
    for (let start = Math.max(0, probe - STRIDE + 1); start <= probe && start <= last; start++) {
      // However it is grouped, a card has digits at these places. Each network's first is from 2 to 6.
      const first = text[start] ?? 0;
      if (first < 0x32 || first > 0x36 || !isDigit(text, start + 3) || !isDigit(text, start + 7)) continue;
      const card = isDigit(text, start + 13) && cardAt(text, start);
      if (card) found.push(card);
    }
  }
}

/** Payment card numbers. */
export const CARDS: Finder = {
  kind: 'cards',
  minLength: SHORTEST,
  readsJson: true,
  find: (text, limit) => findByPiece(text, limit, PIECE, search),
};
