import { MINUTE } from '../../core/clock.ts';
import type { JsonObject } from '../../core/json.ts';
import { describeError } from '../../core/log.ts';
import type { Actor } from '../../core/principal.ts';
import { controlOptions } from '../../policy/options.ts';
import type { ControlOptions } from '../../policy/options.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import { callerId, fingerprint, newId } from '../keys.ts';
import { absent, page, put, read, readAll } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';
import type { Run } from '../runs/run-records.ts';

const VERSION = 'controls-version';
const CONTROLS = 'control/';
const STOPS = 'stop/';
/** How long replicas have to hear of a stop and end its streams. The control itself stays. */
const STOP_NOTICE = 10 * MINUTE;
/** A `client` match holds for a token that names no client, so this value matches only such tokens. */
const NO_CLIENT = '(none)';

export interface Control {
  readonly name: string;
  /** The guard as the operator wrote it. */
  readonly guard: JsonObject;
  readonly by: Actor;
  readonly at: number;
  /** The run whose stop created this control. */
  readonly stops?: Stop | undefined;
}

export type Stop = Pick<Run, 'id' | 'principal' | 'upstream'>;

/** The controls in the store, and this replica's last known copy of them. */
export class Controls {
  current: readonly ControlOptions[] = [];
  known = false;
  readonly changeListeners = new Set<(controls: readonly ControlOptions[]) => void>();
  readonly stopListeners = new Set<(stop: Stop) => void>();
  #stored: readonly Control[] = [];
  #version: string | undefined;
  #seenStops = new Set<string>();
  #loading: Promise<void> | undefined;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Catches up with the store. Resolves to the condition that no control has changed since. */
  async refresh(): Promise<Step> {
    for (;;) {
      const version = await this.#context.store.get(VERSION);
      if (this.known && version === this.#version) return { op: 'expect', key: VERSION, value: version };
      await (this.#loading ??= this.#load().finally(() => (this.#loading = undefined)));
    }
  }

  list(query: PageQuery): Promise<Page<Control>> {
    return page(
      this.#context.store,
      { prefix: CONTROLS },
      query,
      ({ value }) => JSON.parse(value) as Control,
    );
  }

  async find(name: string): Promise<Control | undefined> {
    return (await read<Control>(this.#context.store, CONTROLS + fingerprint(name)))?.value;
  }

  toPut(control: Control): Step[] {
    return [put(CONTROLS + fingerprint(control.name), control), this.#toNewVersion()];
  }

  toDelete(name: string): Step[] {
    return [{ op: 'delete', key: CONTROLS + fingerprint(name) }, this.#toNewVersion()];
  }

  toStop({ id, principal, upstream }: Stop, by: Actor): Step[] {
    const at = this.#context.clock();
    const stops = { id, principal, upstream };
    const { issuer, sub, client = NO_CLIENT } = principal;
    const guard = { match: { issuer, sub, client }, upstreams: [upstream], stopped: true };
    const notice = newId(at);
    return [
      ...this.toPut({ name: stopName(stops), guard, by, at, stops }),
      put(STOPS + notice, { notice, ...stops }, at + STOP_NOTICE),
    ];
  }

  /** Versions are random rather than counted, so that a store that was emptied cannot repeat a version. */
  #toNewVersion(): Step {
    return put(VERSION, newId(this.#context.clock()));
  }

  async #load(): Promise<void> {
    const { store } = this.#context;
    const [version, controls, stops] = await Promise.all([
      store.get(VERSION),
      readAll<Control>(store, CONTROLS),
      readAll<Stop & { notice: string }>(store, STOPS),
    ]);
    if (version === undefined && this.#stored.length > 0) return this.#restore();
    const current = controls.sort((one, other) => one.at - other.at).map((control) => this.#parse(control));
    this.current = current;
    this.#stored = controls;
    // A listener that throws has not taken the controls up, so the version stays and the next poll tries again.
    for (const listener of this.changeListeners) listener(current);
    this.#version = version;
    this.known = true;
    const fresh = stops.filter(({ notice }) => !this.#seenStops.has(notice));
    this.#seenStops = new Set(stops.map(({ notice }) => notice));
    for (const stop of fresh) for (const listener of this.stopListeners) listener(stop);
  }

  /** Nothing deletes the version, so the store has lost its data, and that must not lift a pause or a stop. */
  async #restore(): Promise<void> {
    const { store, log } = this.#context;
    const steps = this.#stored.flatMap((control) => this.toPut(control));
    if (await store.transact([absent(VERSION), ...steps])) return;
    log.error(
      { controls: this.#stored.length },
      'the store has lost its data; only the controls were put back',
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
