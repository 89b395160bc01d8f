import type { Steps } from '../../core/async/slices.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import type { Capability } from '../../core/capability.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Catalogue } from '../listing.ts';
import { digestOf, INSTRUCTIONS, isPinnable, keyOf, pinnedForm } from './digest.ts';

/** The accepted variants of one definition, or of the instructions, which have no capability. */
export interface Pin {
  readonly capability: Capability | undefined;
  /** The definitions by digest, in the order in which they were pinned. */
  readonly variants: Map<string, JsonObject>;
}

/** The members that decide what a call means. `arguments` is a prompt's schema, and the last two are a skill's content. */
const CONTRACT = ['inputSchema', 'outputSchema', '_meta', 'arguments', 'frontmatter', 'resources'];

/** A catalogue's definitions never change, so each is hashed once. */
const digests = new WeakMap<JsonObject, string>();
const digestOnce = (definition: JsonObject) => digests.getOrInsertComputed(definition, digestOf);

/** Does the hashing of `pinsOf` ahead of time. A reload must then swap the pins in one turn of the event loop. */
export function* hashAhead({ definitions }: Catalogue): Steps<void> {
  for (const { capability, definition } of definitions) {
    if (isPinnable(capability)) digestOnce(definition);
    yield;
  }
}

/** All that can be pinned in a catalogue, by key. */
export function pinsOf({ instructions, definitions }: Catalogue): Map<string, Pin> {
  const pins = new Map<string, Pin>();
  const add = (key: string, capability: Capability | undefined, definition: JsonObject) =>
    pins
      .getOrInsert(key, { capability, variants: new Map() })
      .variants.set(digestOnce(definition), definition);
  for (const text of instructions) add(INSTRUCTIONS, undefined, { instructions: text });
  for (const { capability, definition } of definitions)
    if (isPinnable(capability)) add(keyOf(capability), capability, definition);
  return pins;
}

/** The variant, of those pinned last, that can stand in for a changed definition under `onDrift: show-pinned`. */
export function compatibleVariant(pin: Pin | undefined, live: JsonObject): JsonObject | undefined {
  const [contract, hints] = [contractOf(live), safeHintsOf(live)];
  return [...(pin?.variants.values() ?? [])].findLast(
    (pinned) => contractOf(pinned) === contract && safeHintsOf(pinned).isSubsetOf(hints),
  );
}

/** The pinned variant to compare a changed definition with: one for the same kind of host, or else the latest. */
export function closestVariant(variants: readonly JsonObject[], live: JsonObject): JsonObject | undefined {
  const meta = canonicalJson(live._meta);
  return variants.findLast(({ _meta }) => canonicalJson(_meta) === meta) ?? variants.at(-1);
}

/** A live definition with what differs put back as it was pinned. Other members keep the form of the client's era. */
export function restored(live: JsonObject, pinned: JsonObject): JsonObject {
  const [now, before] = [pinnedForm(live), pinnedForm(pinned)];
  const differing = Object.keys({ ...now, ...before })
    .map((member) => [member, valueAt(before, [member])] as const)
    .filter(([member, value]) => canonicalJson(value) !== canonicalJson(valueAt(now, [member])));
  return { ...live, ...Object.fromEntries(differing) };
}

function contractOf(definition: JsonObject): string {
  const form = pinnedForm(definition);
  return canonicalJson(CONTRACT.map((member) => form[member] ?? null));
}

/** The promises that a tool's hints make. An absent hint promises nothing, and `readOnlyHint` implies two others. */
function safeHintsOf({ annotations }: JsonObject): Set<string> {
  const hint = (name: string) => valueAt(annotations, [`${name}Hint`]) ?? undefined;
  const readOnly = hint('readOnly') === true;
  const promises = {
    readOnly,
    additive: (hint('destructive') ?? !readOnly) === false,
    idempotent: readOnly || hint('idempotent') === true,
    closedWorld: hint('openWorld') === false,
  };
  return new Set(Object.entries(promises).flatMap(([name, made]) => (made ? name : [])));
}
