import type { JsonObject } from '../../core/json.ts';
import type { Actor } from '../../core/principal.ts';
import type { Journal } from '../../store/recovery/journal.ts';
import type { AuditEntry } from '../../core/audit-entry.ts';
import type { Step, Store } from '../../store/store.ts';
import { fingerprint, newId } from '../keys.ts';
import { entriesUnder, put, readAll } from '../records.ts';
import type { Run } from '../runs/run-records.ts';

export const VERSION = 'controls-version';
export const CONTROLS = 'control/';
const DELETED = 'control-deleted/';
const UNAUDITED = 'control-unaudited/';

export type Stop = Pick<Run, 'id' | 'principal' | 'upstream'>;

export interface Control {
  readonly name: string;
  /** The guard as the operator wrote it. */
  readonly guard: JsonObject;
  readonly by: Actor;
  /** Each change under one name has a later time than the one before, whatever the clocks say. */
  readonly at: number;
  /** The run whose stop created this control. */
  readonly stops?: Stop | undefined;
}

/** The latest change under a name. A deletion has no `guard`. It is stored to tell it from a loss. */
export type ControlChange = Control | (Pick<Control, 'name' | 'at'> & { readonly guard?: undefined });

export const isControl = (change: ControlChange | undefined): change is Control =>
  change?.guard !== undefined;

export const isNewer = (change: ControlChange, other: ControlChange | undefined) =>
  !other || change.at > other.at;

export async function readChanges(store: Store): Promise<Map<string, ControlChange>> {
  const lists = await Promise.all([DELETED, CONTROLS].map((prefix) => readAll<ControlChange>(store, prefix)));
  return new Map(lists.flat().map((change) => [change.name, change]));
}

export const journaledChanges = (journal: Journal) => journal.values<ControlChange>(CONTROLS);

export function addToJournal(journal: Journal, change: ControlChange): void {
  journal.set(CONTROLS + fingerprint(change.name), change);
}

/** The steps that store changes, with a new version that makes every replica read them. */
export function toApply(changes: readonly ControlChange[], now: number): Step[] {
  const steps = changes.flatMap((change): Step[] => {
    const [set, cleared] = isControl(change) ? [CONTROLS, DELETED] : [DELETED, CONTROLS];
    return [
      put(set + fingerprint(change.name), change),
      { op: 'delete', key: cleared + fingerprint(change.name) },
    ];
  });
  // Versions are random rather than counted, so that a store that was emptied cannot repeat one.
  return [...steps, put(VERSION, newId(now))];
}

/** The step that leaves an audit entry in the store, for a command that cannot write to the trail. */
export const toAuditLater = (entry: AuditEntry, now: number) => put(UNAUDITED + newId(now), entry);

export const hasUnaudited = async (store: Store) => (await store.count(UNAUDITED)) > 0;

/** Moves the entries of `toAuditLater` to the trail. Of several replicas, one takes each, and puts it back if it fails. */
export async function auditWaiting(
  store: Store,
  append: (entry: AuditEntry) => Promise<void>,
): Promise<void> {
  for (const { key, value } of await entriesUnder(store, UNAUDITED)) {
    const failed = await store.transact([
      { op: 'expect', key, value },
      { op: 'delete', key },
    ]);
    if (failed) continue;
    await append(JSON.parse(value) as AuditEntry).catch(async (error: unknown) => {
      await store.transact([{ op: 'put', key, value }]);
      throw error;
    });
  }
}
