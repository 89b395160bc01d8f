import type { Steps } from '../../core/async/slices.ts';
import { keyAt, scanJson } from './scan.ts';
import type { ScanFault } from './scan.ts';
import type { Span } from './splice.ts';

/** In a path: each item of an array. */
export const EACH_ITEM = Symbol('each item');

export interface Located {
  readonly spans: readonly Span[];
  /** In the whole text. */
  readonly values: number;
}

/** Where the values at a path stand, and at most `limit` of them. A repeated key gives several. */
export function* locate(
  bytes: Buffer,
  path: readonly (string | typeof EACH_ITEM)[],
  { maxDepth = Infinity, limit = 1 } = {},
): Steps<Located | ScanFault> {
  const spans: Span[] = [];
  let depth = 0;
  let found: number | undefined;
  const enter = (start: number, keyStart: number, keyEnd: number) => {
    const wanted = path[depth++ - 1];
    const isOnPath =
      wanted === undefined || wanted === (keyStart === -1 ? EACH_ITEM : keyAt(bytes, keyStart, keyEnd));
    if (isOnPath && depth > path.length) found = start;
    return isOnPath && depth <= path.length;
  };
  const leave = (end: number) => {
    depth--;
    if (found !== undefined && spans.length < limit) spans.push({ start: found, end });
    found = undefined;
  };
  const values = yield* scanJson(bytes, { enter, leave }, maxDepth);
  return typeof values === 'string' ? values : { spans, values };
}
