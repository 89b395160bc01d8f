import { isObject, valueAt } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { JsonScalar } from './find.ts';

/** One scalar of a tool's structured result, in which something was redacted. */
export interface RedactedScalar {
  /** `undefined` stands for an array's item. */
  readonly path: readonly (string | undefined)[];
  readonly is: JsonScalar['is'];
  /** Bounds on the length of the string afterwards. */
  readonly shortest: number;
  readonly longest: number;
}

/** Keywords that may judge any part of a value, or that lead where this walk does not follow. */
const ON_ALL_OF_IT = ['const', 'enum', 'uniqueItems', 'dependencies', 'dependentSchemas', '$dynamicRef'];
const SAME_VALUE = ['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else'];
const ON_ITEMS = ['items', 'prefixItems', 'additionalItems', 'contains', 'unevaluatedItems'];
const MAX_VISITS = 5000;

/**
 * Whether a result that passed a JSON Schema is sure to pass it still. The schema is the server's, so it is not
 * run: its patterns could take any time. Any keyword that bears on the changed scalar counts against it.
 */
export function survivesRedaction(root: Json, change: RedactedScalar): boolean {
  const pending: [Json | undefined, number][] = [[root, 0]];
  const depth = change.path.length - Number(change.is === 'key');
  for (let visits = 0, next; (next = pending.pop()); visits++) {
    const [schema, at] = next;
    if (!isObject(schema)) continue;
    if (visits > MAX_VISITS || ON_ALL_OF_IT.some((keyword) => keyword in schema)) return false;
    if (at === depth && judges(schema, change)) return false;
    const follow = (schemas: (Json | undefined)[], to: number) => {
      for (const each of schemas.flat()) if (isObject(each)) pending.push([each, to]);
    };
    if (typeof schema.$ref === 'string') {
      const target = resolve(root, schema.$ref);
      if (target === undefined) return false;
      follow([target], at);
    }
    follow(pick(schema, SAME_VALUE), at);
    if (at < depth) follow(below(schema, change.path[at]), at + 1);
  }
  return true;
}

function judges(schema: JsonObject, { is, path, shortest, longest }: RedactedScalar): boolean {
  if (is === 'key') {
    const key = path.at(-1) ?? '';
    const isNamed = valueAt(schema.properties, [key]) !== undefined || [schema.required].flat().includes(key);
    const names = isObject(schema.propertyNames) ? Object.keys(schema.propertyNames) : [];
    return (
      isNamed ||
      names.some((keyword) => keyword !== 'type') ||
      ['patternProperties', 'minProperties', 'dependentRequired'].some((keyword) => keyword in schema)
    );
  }
  const { type = 'string', minLength, maxLength } = schema;
  return (
    (is === 'number' && ![type].flat().includes('string')) ||
    'pattern' in schema ||
    'format' in schema ||
    Number(minLength) > shortest ||
    Number(maxLength) < longest
  );
}

function below(schema: JsonObject, key: string | undefined): (Json | undefined)[] {
  if (key === undefined) return pick(schema, ON_ITEMS);
  const own = valueAt(schema.properties, [key]);
  const byPattern = isObject(schema.patternProperties) ? Object.values(schema.patternProperties) : [];
  return [
    ...(own === undefined ? pick(schema, ['additionalProperties', 'unevaluatedProperties']) : [own]),
    ...byPattern,
  ];
}

const pick = (schema: JsonObject, keywords: readonly string[]) => keywords.map((keyword) => schema[keyword]);

/** RFC 6901, within the same schema. */
function resolve(root: Json, reference: string): Json | undefined {
  const [base, ...tokens] = reference.split('/');
  const keys = tokens.map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~'));
  return base === '#' ? valueAt(root, keys) : undefined;
}
