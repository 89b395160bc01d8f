import { keysOf } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { foldKey } from '../../core/text/fold.ts';

const spelt = new WeakMap<JsonObject, Map<string, string | null>>();

/** Each folded key of a map, with the one key that folds to it, or `null` if several do. */
export function spellingsOf(map: JsonObject): ReadonlyMap<string, string | null> {
  return spelt.getOrInsertComputed(map, () => {
    const spellings = new Map<string, string | null>();
    for (const key of keysOf(map)) {
      const folded = foldKey(key);
      spellings.set(folded, spellings.has(folded) ? null : key);
    }
    return spellings;
  });
}

/** Makes a search for one of `names` that a map also has in another spelling, which some server would take for it. */
export function twinFinder(names: readonly string[]): (map: JsonObject) => string | undefined {
  if (names.length === 0) return () => undefined;
  const byFolded = Map.groupBy(names, foldKey);
  // Folding is slow, and keeps ASCII characters, so a key with one that no name has is passed over.
  const unrelated = new RegExp(`[^\\x80-\\uffff_\\-${RegExp.escape([...byFolded.keys()].join(''))}]`, 'i');
  return (map) => {
    for (const key of keysOf(map)) {
      const twin = !unrelated.test(key) && byFolded.get(foldKey(key))?.find((name) => name !== key);
      if (twin) return twin;
    }
    return undefined;
  };
}
