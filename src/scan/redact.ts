import type { Steps } from '../core/async/slices.ts';
import { splice } from '../mcp/json/splice.ts';
import type { Splice } from '../mcp/json/splice.ts';
import { merged } from './find.ts';
import type { Occurrence } from './find.ts';

/** Writes a marker over each occurrence, and changes no other byte. A number that holds one becomes a string. */
export function* redact(
  bytes: Buffer,
  found: readonly Occurrence[],
  markerOf: (kind: string) => string,
): Steps<Buffer> {
  if (found.length === 0) return bytes;
  const splices: Splice[] = [];
  for (const { kind, scalar, start, end } of merged([...found])) {
    if (scalar.is !== 'number') splices.push({ start, end, text: markerOf(kind) });
    else if (splices.at(-1)?.start !== scalar.start)
      splices.push({ start: scalar.start, end: scalar.end, text: `"${markerOf(kind)}"` });
    if (splices.length % 1000 === 0) yield;
  }
  return yield* splice(bytes, splices);
}
