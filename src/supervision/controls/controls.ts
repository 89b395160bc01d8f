import { MINUTE } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { Actor } from '../../core/principal.ts';
import { controlOptions } from '../../policy/options.ts';
import type { ControlOptions } from '../../policy/options.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import { callerId, newId } from '../keys.ts';
import { page, put, readAll } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';
import {
  addToJournal,
  auditWaiting,
  CONTROLS,
  isControl,
  isNewer,
  journaledChanges,
  readChanges,
  toApply,
  VERSION,
} from './control-records.ts';
import type { Control, ControlChange, Stop } from './control-records.ts';

export type { Control, Stop };

const STOPS = 'stop/';
/** How long replicas have to hear of a stop and end its streams. The control itself stays. */
const STOP_NOTICE = 10 * MINUTE;
/** A `client` match holds for a token that names no client, so this value matches only such tokens. */
const NO_CLIENT = '(none)';

/** A change, and the steps that store it unless another change comes first. */
export interface PreparedChange<Change extends ControlChange = ControlChange> {
  readonly change: Change;
  readonly steps: Step[];
}

/**
 * The controls in the store, and this replica's copy of them, which its journal keeps. Where the store has
 * less than the copy, it has lost a change, and the copy is put back.
 */
export class Controls {
  current: readonly ControlOptions[] = [];
  known = false;
  readonly changeListeners = new Set<(controls: readonly ControlOptions[]) => void>();
  readonly stopListeners = new Set<(stop: Stop) => void>();
  readonly #latest: Map<string, ControlChange>;
  #version: string | undefined;
  #seenStops = new Set<string>();
  #loading: Promise<void> | undefined;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
    this.#latest = new Map(journaledChanges(context.journal).map((change) => [change.name, change]));
  }

  /** Catches up with the store. Resolves to the condition that no control has changed since. */
  async refresh(): Promise<Step> {
    for (;;) {
      const version = await this.#context.store.get(VERSION);
      if (this.known && version === this.#version) return { op: 'expect', key: VERSION, value: version };
      await (this.#loading ??= this.#load().finally(() => (this.#loading = undefined)));
    }
  }

  async list(query: PageQuery): Promise<Page<Control>> {
    await this.refresh();
    return page(
      this.#context.store,
      { prefix: CONTROLS },
      query,
      ({ value }) => JSON.parse(value) as Control,
    );
  }

  async find(name: string): Promise<Control | undefined> {
    await this.refresh();
    const change = this.#latest.get(name);
    return isControl(change) ? change : undefined;
  }

  /** Stores a control, or deletes one if given only its name. Resolves once that is in force here and on disk. */
  async apply<Change extends ControlChange>(wanted: Omit<Change, 'at'>): Promise<Change> {
    for (;;) {
      const { change, steps } = await this.#prepare<Change>(wanted);
      if (await this.#context.store.transact(steps)) continue;
      await this.confirm(change);
      return change;
    }
  }

  /** For the transaction that also ends the run. Call `confirm` once that is stored. */
  async prepareStop({ id, principal, upstream }: Stop, by: Actor): Promise<PreparedChange> {
    const stops = { id, principal, upstream };
    const { issuer, sub, client = NO_CLIENT } = principal;
    const guard = { match: { issuer, sub, client }, upstreams: [upstream], stopped: true };
    const { change, steps } = await this.#prepare<Control>({ name: stopName(stops), guard, by, stops });
    const notice = newId(change.at);
    return { change, steps: [...steps, put(STOPS + notice, { notice, ...stops }, change.at + STOP_NOTICE)] };
  }

  async confirm(change: ControlChange): Promise<void> {
    this.#remember(change);
    await Promise.all([this.#context.journal.sync(), this.refresh()]);
  }

  async #prepare<Change extends ControlChange>(wanted: Omit<Change, 'at'>): Promise<PreparedChange<Change>> {
    const unchanged = await this.refresh();
    const now = this.#context.clock();
    const change = { ...wanted, at: Math.max(now, (this.#latest.get(wanted.name)?.at ?? 0) + 1) } as Change;
    return { change, steps: [unchanged, ...toApply([change], now)] };
  }

  #remember(change: ControlChange): void {
    if (!isNewer(change, this.#latest.get(change.name))) return;
    this.#latest.set(change.name, change);
    addToJournal(this.#context.journal, change);
  }

  async #load(): Promise<void> {
    const { store, audit } = this.#context;
    const [version, stored, stops] = await Promise.all([
      store.get(VERSION),
      readChanges(store),
      readAll<Stop & { notice: string }>(store, STOPS),
      auditWaiting(store, async (entry) => void audit.append(entry)),
    ]);
    const lost = [...this.#latest.values()].filter((change) => isNewer(change, stored.get(change.name)));
    if (lost.length > 0) return this.#restore(lost, version);
    for (const change of stored.values()) this.#remember(change);
    const controls = [...this.#latest.values()].filter(isControl).sort((one, other) => one.at - other.at);
    const current = (this.current = controls.map((control) => this.#parse(control)));
    // A listener that throws has not taken the controls up, so the version stays and the next poll tries again.
    for (const listener of this.changeListeners) listener(current);
    this.#version = version;
    this.known = true;
    const fresh = stops.filter(({ notice }) => !this.#seenStops.has(notice));
    this.#seenStops = new Set(stops.map(({ notice }) => notice));
    for (const stop of fresh) for (const listener of this.stopListeners) listener(stop);
  }

  /** If the version has moved, the changes only seemed lost, or another replica has restored them. */
  async #restore(lost: readonly ControlChange[], version: string | undefined): Promise<void> {
    const { store, clock, reportLoss } = this.#context;
    if (await store.transact([{ op: 'expect', key: VERSION, value: version }, ...toApply(lost, clock())]))
      return;
    const names = lost
      .slice(0, 20)
      .map(({ name }) => name)
      .join(', ');
    reportLoss(
      'controls_lost',
      `the store lacks the latest change to ${lost.length} of the controls (${names})`,
    );
  }

  #parse({ name, guard, stops }: Control): ControlOptions {
    if (stops) {
      // The schema would trim the identity, which must match the token's own spelling.
      const { issuer, sub, client = NO_CLIENT } = stops.principal;
      const match = { issuer: [issuer], sub: [sub], client: [client] };
      return { ...controlOptions.parse({ name, stopped: true }), match, upstreams: [stops.upstream] };
    }
    const parsed = controlOptions.safeParse({ ...guard, name });
    if (parsed.success) return parsed.data;
    const fields = { control: name, error: describeError(parsed.error) };
    this.#context.log.error(
      fields,
      'a stored control cannot be read, so it pauses everyone until it is removed',
    );
    return { ...controlOptions.parse({ paused: true }), name };
  }
}

export function stopName({ principal, upstream }: Stop): string {
  return `stop-${callerId(principal, upstream)}`;
}
