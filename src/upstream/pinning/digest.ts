import { hash } from 'node:crypto';
import type { Capability } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';

const TASK_SUPPORT = /^\{("taskSupport":"(forbidden|optional|required)")?\}$/;

/** Plain resources are data, which comes and goes. */
export const isPinnable = ({ kind, template }: Capability) => kind !== 'resource' || template === true;

/** Unlike a label, it is never the same for a prompt and for a tool whose name starts with `prompt:`. */
export const keyOf = ({ kind, name }: Capability) => `${kind}:${name}`;

/** Every member of a definition, known or not, less what an SDK rewrites from one era to the other. */
export function pinnedForm(definition: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(definition).flatMap(([member, value]) => {
      if (value === null || value === undefined) return [];
      // 2026-07-28 has no `execution`. One that holds anything more is covered, so that no text can hide there.
      if (member === 'execution' && TASK_SUPPORT.test(canonicalJson(value))) return [];
      return [[member, member === 'outputSchema' ? unwrapped(value) : value]];
    }),
  );
}

export function digestOf(definition: JsonObject): string {
  return hash('sha256', canonicalJson(pinnedForm(definition)), 'base64url');
}

/** Before 2026-07-28 an output had to be an object, so servers show those clients any other as `{ result }`. */
function unwrapped(schema: Json): Json {
  const result = valueAt(schema, ['properties', 'result']);
  if (!isObject(result) || result.type === 'object') return schema;
  const $schema = result.$schema === undefined ? {} : { $schema: result.$schema };
  const wrapper = { ...$schema, type: 'object', properties: { result }, required: ['result'] };
  if (canonicalJson(schema) !== canonicalJson(wrapper)) return schema;
  const text = canonicalJson(result).replaceAll(/("\$(?:ref|dynamicRef)":"#)\/properties\/result/g, '$1');
  return JSON.parse(text) as Json;
}
