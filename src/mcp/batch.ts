import type { Steps } from '../core/async/slices.ts';
import { EACH_ITEM, locate } from './json/locate.ts';
import { OPEN_ARRAY } from './json/scan.ts';
import type { ScanFault } from './json/scan.ts';

const BOM = Buffer.from('\uFEFF');
const MAX_BATCH = 10_000;

/** The one message in a body or an event, or those of a batch, which the revision 2025-03-26 allows. */
export function* messagesIn(given: Buffer): Steps<Buffer[] | ScanFault | 'too large'> {
  const bytes =
    given[0] === BOM[0] && BOM.equals(given.subarray(0, BOM.length)) ? given.subarray(BOM.length) : given;
  if (bytes.find((byte, at) => byte > 0x20 || at > 100) !== OPEN_ARRAY) return [bytes];
  const located = yield* locate(bytes, [EACH_ITEM], { maxDepth: MAX_BATCH, limit: MAX_BATCH + 1 });
  if (typeof located === 'string') return located;
  return located.spans.length > MAX_BATCH
    ? 'too large'
    : located.spans.map(({ start, end }) => bytes.subarray(start, end));
}
