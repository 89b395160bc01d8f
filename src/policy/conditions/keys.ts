import { runAtOnce } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import { isLarge, keysOf } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { foldKey } from '../../core/text/fold.ts';

const KEYS_PER_STEP = 256;
const spelt = new WeakMap<JsonObject, Map<string, string | null>>();

/** Each folded key of a map, with the one key that folds to it, or `null` if several do. */
export function spellingsOf(map: JsonObject): ReadonlyMap<string, string | null> {
  return spelt.get(map) ?? runAtOnce(foldKeys(map));
}

/** Folds the keys of each large map in `value` in steps, so that no rule has to do it at once. */
export function* prepareSpellings(value: Json | undefined): Steps<void> {
  if (!isLarge(value)) return;
  if (!Array.isArray(value) && !spelt.has(value)) yield* foldKeys(value);
  for (const [at, key] of (Array.isArray(value) ? value : keysOf(value)).entries()) {
    const child = Array.isArray(value) ? key : value[key as string];
    if (isLarge(child)) yield* prepareSpellings(child);
    if (at % KEYS_PER_STEP === 0) yield;
  }
}

function* foldKeys(map: JsonObject): Steps<Map<string, string | null>> {
  const spellings = new Map<string, string | null>();
  for (const [at, key] of keysOf(map).entries()) {
    const folded = foldKey(key);
    spellings.set(folded, spellings.has(folded) ? null : key);
    if ((at + 1) % KEYS_PER_STEP === 0) yield;
  }
  spelt.set(map, spellings);
  return spellings;
}

/** Makes a search for one of `names` that a map also has in another spelling, which some server would take for it. */
export function twinFinder(names: readonly string[]): (map: JsonObject) => string | undefined {
  if (names.length === 0) return () => undefined;
  const folded = names.map((name) => [name, foldKey(name)] as const);
  return (map) => {
    const spellings = spellingsOf(map);
    return folded.find(([name, key]) => spellings.has(key) && spellings.get(key) !== name)?.[0];
  };
}
