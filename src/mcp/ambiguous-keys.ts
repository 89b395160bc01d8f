import { foldKey } from '../core/text/fold.ts';
import { isObject, keysOf } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';
import { META } from './vocabulary.ts';

/** The keys that the gate reads in one object, each with those that it reads below it. */
class Level {
  readonly below: ReadonlyMap<string, Level | undefined>;
  readonly folded: ReadonlySet<string>;

  constructor(leaves: readonly string[], branches: Record<string, Level> = {}) {
    this.below = new Map([...leaves.map((key) => [key, undefined] as const), ...Object.entries(branches)]);
    this.folded = new Set([...this.below.keys()].map(foldKey));
  }
}

/** An object whose keys the gate goes through in one step, so that only their number is checked. */
const BOUNDED = new Level([]);
const CAPABILITIES = new Level(['roots'], { extensions: BOUNDED });
const PARAMS = new Level(
  ['name', 'uri', 'arguments', 'taskId', 'requestId', 'requestState', 'inputResponses'],
  {
    ref: new Level(['type', 'name', 'uri']),
    context: new Level([], { arguments: BOUNDED }),
    notifications: new Level(['resourceSubscriptions', 'taskIds']),
    capabilities: CAPABILITIES,
    _meta: new Level([META.protocolVersion], {
      [META.clientCapabilities]: CAPABILITIES,
      [META.relatedTask]: new Level(['taskId']),
    }),
  },
);

const MAX_KEYS = 256;

/** Why some server could find a value in `params` that the gate does not, if it could. */
export function ambiguityIn(object: JsonObject, level = PARAMS): string | undefined {
  const keys = keysOf(object);
  if (keys.length > MAX_KEYS)
    return `an object in params, other than a call's arguments, has more than ${MAX_KEYS} keys.`;
  let others: Set<string> | undefined;
  for (const key of keys) {
    if (level.below.has(key)) {
      const [value, below] = [object[key], level.below.get(key)];
      const ambiguity = below && isObject(value) && ambiguityIn(value, below);
      if (ambiguity) return ambiguity;
      continue;
    }
    const folded = foldKey(key);
    if (level.folded.has(folded) || others?.has(folded))
      return 'a key in params is a second spelling of another.';
    if (level === PARAMS) (others ??= new Set()).add(folded);
  }
  return undefined;
}
