import { escapeInvisible } from '../../yaml/invisible.ts';
import { compareText, inLockOrder } from '../../config/lock-write.ts';
import type { Pinned } from '../../config/lock.ts';
import { capabilityLabel } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { keyOf, pinnedForm } from '../../upstream/pinning/digest.ts';
import { closestVariant, pinsOf } from '../../upstream/pinning/variants.ts';
import type { Pin } from '../../upstream/pinning/variants.ts';
import type { Snapshot } from './snapshot.ts';

export interface PinChange {
  readonly change: keyof typeof HEADINGS;
  readonly capability: string;
  readonly pinned?: JsonObject | undefined;
  readonly live?: JsonObject | undefined;
}

const HEADINGS = {
  new: 'new',
  changed: 'changed',
  variant: 'has another variant',
  absent: 'no longer offered',
  'variant-absent': 'a variant is no longer offered',
  ambiguous: 'listed twice with different definitions, so it cannot be pinned',
};

/** The differences between the lock and the server, found by the gateway's own comparison. */
export function changesOf(before: Pinned | undefined, after: Snapshot): PinChange[] {
  const [pinned, live] = [before ? pinsOf(before) : new Map<string, Pin>(), pinsOf(after)];
  for (const capability of after.ambiguous) pinned.delete(keyOf(capability));
  const changes: PinChange[] = [
    ...after.ambiguous.map((each) => ({ change: 'ambiguous' as const, capability: capabilityLabel(each) })),
    ...new Map([...pinned, ...live])
      .entries()
      .flatMap(([key, { capability }]) =>
        changesTo(capability ? capabilityLabel(capability) : key, pinned.get(key), live.get(key)),
      ),
  ];
  return changes.sort((a, b) => compareText(a.capability, b.capability));
}

/** Pairs each variant that the lock lacks with one that is gone, which is how a change looks. */
function* changesTo(
  capability: string,
  before: Pin | undefined,
  after: Pin | undefined,
): Generator<PinChange> {
  const formsOf = (pin: Pin | undefined, except?: Pin) =>
    [...(pin?.variants ?? [])].flatMap(([digest, each]) =>
      except?.variants.has(digest) ? [] : [pinnedForm(each)],
    );
  const [known, gone] = [formsOf(before), new Set(formsOf(before, after))];
  for (const live of formsOf(after, before)) {
    const pinned = closestVariant(gone.size > 0 ? [...gone] : known, live);
    yield {
      change: pinned ? (gone.delete(pinned) ? 'changed' : 'variant') : 'new',
      capability,
      pinned,
      live,
    };
    known.push(live);
  }
  for (const pinned of after ? gone : gone.values().take(1))
    yield { change: after ? 'variant-absent' : 'absent', capability, pinned };
}

export const isAbsence = ({ change }: PinChange) => change === 'absent' || change === 'variant-absent';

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
