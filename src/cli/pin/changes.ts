import { escapeInvisible } from '../../yaml/invisible.ts';
import { compareText, inLockOrder } from '../../config/lock-write.ts';
import type { Pinned } from '../../config/lock.ts';
import { capabilityLabel } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { isPinnable, keyOf, pinnedForm } from '../../upstream/pinning/digest.ts';
import { INSTRUCTIONS } from '../../upstream/pinning/drift-records.ts';
import type { Snapshot } from './snapshot.ts';

export interface PinChange {
  readonly change: 'new' | 'changed' | 'absent' | 'ambiguous';
  readonly capability: string;
  readonly pinned?: JsonObject | undefined;
  readonly live?: JsonObject | undefined;
}

const HEADINGS = {
  new: 'new',
  changed: 'changed',
  absent: 'no longer offered',
  ambiguous: 'listed twice with different definitions, so it cannot be pinned',
};

/** The differences between the lock and the server, found by the gateway's own comparison. */
export function changesOf(before: Pinned | undefined, after: Snapshot): PinChange[] {
  const [pinned, live] = [formsOf(before), formsOf(after)];
  const changes: PinChange[] = [];
  for (const capability of after.ambiguous) {
    pinned.delete(keyOf(capability));
    changes.push({ change: 'ambiguous', capability: capabilityLabel(capability) });
  }
  for (const [key, { label }] of new Map([...pinned, ...live])) {
    const [was, is] = [pinned.get(key)?.form, live.get(key)?.form];
    if (canonicalJson(was) === canonicalJson(is)) continue;
    const change = was ? (is ? 'changed' : 'absent') : 'new';
    changes.push({ change, capability: label, pinned: was, live: is });
  }
  return changes.sort((a, b) => compareText(a.capability, b.capability));
}

function formsOf(offer: Pinned | undefined): Map<string, { label: string; form: JsonObject }> {
  const { instructions, definitions = [] } = offer ?? {};
  const forms = new Map<string, { label: string; form: JsonObject }>();
  if (instructions) forms.set(INSTRUCTIONS, { label: INSTRUCTIONS, form: { instructions } });
  for (const { capability, definition } of definitions) {
    if (isPinnable(capability))
      forms.set(keyOf(capability), { label: capabilityLabel(capability), form: pinnedForm(definition) });
  }
  return forms;
}

/** A server's words are quoted, so that none of them can pass for a line of the report. */
export const quoted = (value: Json) => escapeInvisible(JSON.stringify(value));
export const named = (name: string) => (/^[!#-~]+$/.test(name) ? name : quoted(name));

export function describeChange({ change, capability, pinned, live }: PinChange): string[] {
  const lines = live ? differences(pinned ?? {}, inLockOrder(live), []) : [];
  return [`  ${named(capability)}: ${HEADINGS[change]}`, ...lines.map((line) => `    ${line}`)];
}

function differences(was: Json | undefined, is: Json | undefined, path: readonly string[]): string[] {
  if (isObject(was) && isObject(is)) {
    return [...new Set([...Object.keys(is), ...Object.keys(was)])].flatMap((key) =>
      differences(valueAt(was, [key]), valueAt(is, [key]), [...path, key]),
    );
  }
  if (was !== undefined && is !== undefined && canonicalJson(was) === canonicalJson(is)) return [];
  const [old, now] = [linesOf(was), linesOf(is)];
  let [head, tail] = [0, 0];
  const shortest = Math.min(old.length, now.length);
  while (head < shortest && old[head] === now[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const marked = (sign: string, lines: string[]) =>
    lines.slice(head, lines.length - tail).map((line) => `  ${sign} ${line}`);
  return [
    `${path.map(named).join('.')}${head > 0 ? `, from line ${head + 1}` : ''}`,
    ...marked('-', old),
    ...marked('+', now),
  ];
}

function linesOf(value: Json | undefined): string[] {
  if (value === undefined) return [];
  if (typeof value === 'string') return value.split('\n').map(quoted);
  return escapeInvisible(JSON.stringify(inLockOrder(value), undefined, 2)).split('\n');
}
