import type { RE2JS } from 're2js';
import type { Steps } from '../../core/async/slices.ts';
import { lazyModule } from '../../core/lazy-module.ts';
import type { Span } from '../../mcp/json/splice.ts';
import type { Finder } from '../finder.ts';

const re2 = lazyModule<typeof import('re2js')>('re2js');

const MAX_PROGRAM = 1000;
/**
 * One search with RE2 is linear, but one for each match is not, and none can be interrupted. So a text is read in
 * windows that overlap by the longest match that is sure to be found.
 */
const OVERLAP = 1024;
const WINDOW = 4 * OVERLAP;
/** The bytes of one character, which `\b` and `^` look back at. */
const CONTEXT = 4;

/** A finder for an operator's pattern, or what is wrong with the pattern. */
export function patternFinder(kind: string, pattern: string): Finder | string {
  let expression: RE2JS;
  try {
    expression = re2().RE2JS.compile(pattern);
  } catch (error) {
    if (error instanceof re2().RE2JSException) return `${error.message}; patterns are in RE2 syntax`;
    throw error;
  }
  if (expression.programSize() > MAX_PROGRAM) return 'the pattern is too large';
  if (expression.test('')) return 'the pattern matches empty text';
  return { kind, minLength: 1, readsJson: false, find: (text, limit) => matchesIn(text, expression, limit) };
}

function* matchesIn(text: Buffer, expression: RE2JS, limit: number): Steps<Span[]> {
  const found: Span[] = [];
  for (let from = 0; from < text.length && found.length < limit;) {
    if (from > 0) yield;
    const [base, to] = [Math.max(0, from - CONTEXT), Math.min(text.length, from + WINDOW)];
    const window = text.subarray(base, to);
    const matcher = expression.test(window) ? expression.matcher(window) : undefined;
    const match = matcher?.find(from - base) && { start: base + matcher.start(), end: base + matcher.end() };
    const isLast = to === text.length;
    if (!match || (!isLast && match.start >= to - OVERLAP)) from = isLast ? to : to - OVERLAP;
    else if (isLast || match.end < to) {
      if (match.end > match.start) found.push(match);
      from = Math.max(match.end, from + 1);
    } else if (match.start > from) from = match.start;
    // Where a match that fills a whole window ends is not known, so the rest of the text goes with it.
    else return [...found, { start: match.start, end: text.length }];
  }
  return found;
}
