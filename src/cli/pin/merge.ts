import type { Pinned } from '../../config/lock.ts';
import { keyOf } from '../../upstream/pinning/digest.ts';
import { distinctVariants } from './snapshot.ts';
import type { Snapshot } from './snapshot.ts';

export interface MergeOptions {
  /** Keeps all that was pinned. */
  readonly also?: boolean;
  /** Keeps the pins of the names that are not offered now. */
  readonly keep?: boolean;
  readonly reset?: boolean;
}

/** An upstream's next pins. New variants come last, which marks them as the latest. */
export function merge(
  before: Pinned | undefined,
  live: Snapshot,
  { also, keep, reset }: MergeOptions,
): Pinned {
  const { instructions = [], definitions = [], resets } = before ?? {};
  const offered = new Set([...live.ambiguous, ...live.definitions.map((each) => each.capability)].map(keyOf));
  const kept = definitions.filter(({ capability }) => also || (keep && !offered.has(keyOf(capability))));
  const keptInstructions = also || (keep && live.instructions.length === 0) ? instructions : [];
  return {
    resets: reset ? (resets ?? 0) + 1 : resets,
    instructions: [...new Set([...keptInstructions, ...live.instructions])],
    definitions: distinctVariants([...kept, ...live.definitions]),
  };
}
