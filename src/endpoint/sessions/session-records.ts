import { EventEmitter } from 'node:events';
import type { Clock, Monotonic } from '../../core/clock.ts';
import type { Keyring } from '../../core/keyring.ts';
import type { Step, Store } from '../../store/store.ts';
import { absent, entriesUnder, put, read } from '../../supervision/records.ts';

export interface SessionServices {
  readonly store: Store;
  /** Whether other replicas write to the store. */
  readonly shared: boolean;
  readonly keyring: Keyring;
  readonly storeClock: Clock;
  readonly monotonic: Monotonic;
  readonly sessionLifetime: () => number;
}

/** A session with a member. A server that keeps no sessions gives no `id`. */
export interface UpstreamSession {
  readonly id: string | undefined;
  readonly cookie: string | undefined;
  /** The protocol revision that the member agreed to. */
  readonly version: string;
}

/** One member within one client's session. */
export interface SessionSlot {
  readonly key: string;
  readonly upstream: { readonly name: string; readonly identity: string };
}

interface SessionRecord {
  readonly sealed: string;
  /** How many replicas have it in memory. The last one to let go ends the session. */
  readonly holders: number;
}

const prefixOf = (key: string) => `member-session/${key}/`;
const recordKey = ({ key, upstream }: SessionSlot) => prefixOf(key) + upstream.name;
const levelKey = (key: string) => `member-log-level/${key}`;
/** A session's id never goes to a server that has taken the upstream's name since. */
const bindingOf = ({ key, upstream }: SessionSlot) =>
  JSON.stringify(['member session', key, upstream.identity]);

/** The upstream sessions behind endpoints, in the store, so that any replica serves any request. Methods reject if it fails. */
export class SessionRecords {
  /** Emits a client session's key, and the member, when this replica takes up an upstream session for it. */
  readonly opened = new EventEmitter<Record<string, [member: string]>>().setMaxListeners(0);
  readonly shared: boolean;
  readonly #services: SessionServices;

  constructor(services: SessionServices) {
    this.#services = services;
    this.shared = services.shared;
  }

  /** The members with which a client's session has one of its own. */
  async membersOf(key: string): Promise<string[]> {
    const entries = await entriesUnder(this.#services.store, prefixOf(key));
    return entries.map((entry) => entry.key.slice(prefixOf(key).length));
  }

  /** Takes up the stored session. If there is none, `offered` becomes it. */
  async hold(slot: SessionSlot, offered?: UpstreamSession): Promise<UpstreamSession | undefined> {
    const { keyring } = this.#services;
    const sealed = offered && keyring.seal(bindingOf(slot), JSON.stringify(offered));
    const found = await this.#revise(slot, (record) =>
      record ? { ...record, holders: record.holders + 1 } : sealed ? { sealed, holders: 1 } : undefined,
    );
    const held = found ?? offered;
    if (held) this.opened.emit(slot.key, slot.upstream.name);
    return held;
  }

  /** Lets go of a session, and says whether no replica holds it any more. */
  async release(slot: SessionSlot, { id }: UpstreamSession): Promise<boolean> {
    let wasLast = false;
    await this.#revise(slot, (record, session) => {
      wasLast = record?.holders === 1 && session?.id === id;
      if (!record || session?.id !== id) return record;
      return wasLast ? undefined : { ...record, holders: record.holders - 1 };
    });
    return wasLast;
  }

  /** Removes a session that its server has forgotten, unless another has taken its place. */
  async drop(slot: SessionSlot, { id }: UpstreamSession): Promise<void> {
    await this.#revise(slot, (record, session) => (session?.id === id ? undefined : record));
  }

  /** Removes the session, for whoever is about to end it. */
  take(slot: SessionSlot): Promise<UpstreamSession | undefined> {
    return this.#revise(slot, () => undefined);
  }

  /** The level of `logging/setLevel`, which members that are opened later must hear of too. */
  async setLevel(key: string, level: string): Promise<void> {
    await this.#services.store.transact([this.#toPut(levelKey(key), level)]);
  }

  async levelOf(key: string): Promise<string | undefined> {
    return (await read<string>(this.#services.store, levelKey(key)))?.value;
  }

  /** Gives the session that was stored before. A record that does not open counts as none. */
  async #revise(
    slot: SessionSlot,
    revise: (
      record: SessionRecord | undefined,
      session: UpstreamSession | undefined,
    ) => SessionRecord | undefined,
  ): Promise<UpstreamSession | undefined> {
    const { store, keyring } = this.#services;
    const key = recordKey(slot);
    for (;;) {
      const stored = await read<SessionRecord>(store, key);
      const text = stored && keyring.open(bindingOf(slot), stored.value.sealed);
      const session = text === undefined ? undefined : (JSON.parse(text) as UpstreamSession);
      const next = revise(session && stored?.value, session);
      if (next === stored?.value) return session;
      const step = next ? this.#toPut(key, next) : ({ op: 'delete', key } as const);
      if (!(await store.transact([stored?.unchanged ?? absent(key), step]))) return session;
    }
  }

  #toPut(key: string, value: unknown): Step {
    const { storeClock, sessionLifetime } = this.#services;
    return put(key, value, storeClock() + sessionLifetime());
  }
}
