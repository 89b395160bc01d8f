import { hash } from 'node:crypto';
import { categoryOf } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';

/** The key of the server's instructions, which is also their label. */
export const INSTRUCTIONS = 'server:instructions';

const MAX_EXCERPT_BYTES = 8192;
const TASK_SUPPORT = /^\{("taskSupport":"(forbidden|optional|required)")?\}$/;

/** Plain resources are not pinned: they are data, which changes without a release of the server. */
export const isPinnable = (capability: Capability) => categoryOf(capability) !== 'resource';

/** A map key. Unlike a label, it tells the prompt `a` from a tool named `prompt:a`. */
export const keyOf = (capability: Capability) => `${categoryOf(capability)}:${capability.name}`;

/** Every member of a definition, known or not, less what an SDK rewrites from one era to the other. */
export function pinnedForm(definition: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(definition).flatMap(([member, value]) => {
      if (value === null || value === undefined) return [];
      // 2026-07-28 has no `execution`. Any other value of it is pinned, so that no text can hide there.
      if (member === 'execution' && TASK_SUPPORT.test(canonicalJson(value))) return [];
      return [[member, member === 'outputSchema' ? unwrapped(value) : value]];
    }),
  );
}

export const digestOf = (definition: JsonObject) =>
  hash('sha256', canonicalJson(pinnedForm(definition)), 'base64url');

/** A definition as people compare it. The text is copied through a buffer, so that no longer string stays in memory. */
export function excerptOf(definition: JsonObject): string {
  const text = Buffer.from(JSON.stringify(JSON.parse(canonicalJson(pinnedForm(definition))), undefined, 2));
  return text.toString('utf8', 0, MAX_EXCERPT_BYTES) + (text.length > MAX_EXCERPT_BYTES ? '…' : '');
}

/** Before 2026-07-28 an output had to be an object, so servers wrap any other schema for those clients as `{ result }`. */
function unwrapped(schema: Json): Json {
  const result = valueAt(schema, ['properties', 'result']);
  if (!isObject(result) || result.type === 'object') return schema;
  const $schema = result.$schema === undefined ? {} : { $schema: result.$schema };
  const wrapper = { ...$schema, type: 'object', properties: { result }, required: ['result'] };
  if (canonicalJson(schema) !== canonicalJson(wrapper)) return schema;
  const text = canonicalJson(result).replaceAll(/("\$(?:ref|dynamicRef)":"#)\/properties\/result/g, '$1');
  return JSON.parse(text) as Json;
}
