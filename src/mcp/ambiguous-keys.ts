import { foldKey } from '../core/text/fold.ts';
import { isObject } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { LISTS, META } from './vocabulary.ts';

/** The keys that the gate reads in one object, each with those that it reads below it. */
class Level {
  readonly below: ReadonlyMap<string, Level | undefined>;
  readonly folded: ReadonlySet<string>;

  constructor(leaves: readonly string[], branches: Record<string, Level> = {}) {
    this.below = new Map([...leaves.map((key) => [key, undefined] as const), ...Object.entries(branches)]);
    this.folded = new Set([...this.below.keys()].map(foldKey));
  }
}

const CAPABILITIES = new Level(['roots', 'extensions']);
const PARAMS = new Level(
  ['name', 'uri', 'arguments', 'taskId', 'requestId', 'requestState', 'inputResponses'],
  {
    ref: new Level(['type', 'name', 'uri']),
    context: new Level(['arguments']),
    notifications: new Level(['resourceSubscriptions', 'taskIds']),
    capabilities: CAPABILITIES,
    _meta: new Level([META.protocolVersion], {
      [META.clientCapabilities]: CAPABILITIES,
      [META.relatedTask]: new Level(['taskId']),
    }),
  },
);

const ANSWER = new Level(['jsonrpc', 'id', 'method', 'error'], {
  params: new Level(['uri', 'taskId']),
  result: new Level([
    ...LISTS.map(({ member }) => member),
    'contents',
    'capabilities',
    'instructions',
    'cacheScope',
  ]),
});

const MAX_KEYS = 256;

/** Why some server could find a value in `params` that the gate does not, if it could. */
export function ambiguityIn(object: JsonObject, level = PARAMS): string | undefined {
  const keys = Object.keys(object);
  if (keys.length > MAX_KEYS)
    return `an object in params, other than arguments, has more than ${MAX_KEYS} keys.`;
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

/** Whether some client could find a member in a server's message that the filters do not. */
export const isAmbiguousAnswer = (message: JsonObject) => ambiguityIn(message, ANSWER) !== undefined;

/** A JavaScript server that copies such a member makes it a prototype, and then finds keys that nobody checked. */
export function hasPrototypeKey(value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.some(hasPrototypeKey);
  if (!isObject(value)) return false;
  for (const key in value) if (key === '__proto__' || hasPrototypeKey(value[key])) return true;
  return false;
}
