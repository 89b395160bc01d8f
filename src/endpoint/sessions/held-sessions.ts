import { LRUCache } from 'lru-cache';
import { MINUTE } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import type { UpstreamSession } from './session-records.ts';

/** An upstream session that this replica has in memory. */
export interface HeldSession {
  /** The id of the client's session. */
  readonly client: string;
  readonly owner: string;
  readonly session: UpstreamSession;
  /** The exchanges under way in it, streams included. */
  busy: number;
  usedAt: number;
  /** Resolves once the member has answered a `GET` in it. */
  readonly streamAnswered: PromiseWithResolvers<void>;
}

const MAX_HELD = 50_000;
/** Of one principal's idle sessions with one member: so many always stay, and so many stay for `GRACE`. */
const [KEPT, MAX_IDLE] = [16, 256];
const GRACE = 5 * MINUTE;

/** One member's sessions on this replica. Many clients open a session for each call, and never end it. */
export class HeldSessions {
  readonly #byOwner = new Map<string, Set<HeldSession>>();
  readonly #byClient = new LRUCache<string, HeldSession>({
    maxSize: MAX_HELD,
    sizeCalculation: () => 1,
    dispose: (held) => {
      const owned = this.#byOwner.get(held.owner);
      if (owned?.delete(held) && owned.size === 0) this.#byOwner.delete(held.owner);
    },
  });
  readonly #monotonic: Monotonic;

  constructor(monotonic: Monotonic) {
    this.#monotonic = monotonic;
  }

  get(client: string): HeldSession | undefined {
    return this.#byClient.get(client);
  }

  add(client: string, owner: string, session: UpstreamSession): HeldSession {
    const held = {
      client,
      owner,
      session,
      busy: 0,
      usedAt: this.#monotonic(),
      streamAnswered: Promise.withResolvers<void>(),
    };
    this.#byClient.set(client, held);
    this.#byOwner.getOrInsert(owner, new Set()).add(held);
    return held;
  }

  delete(held: HeldSession): void {
    if (this.#byClient.peek(held.client) === held) this.#byClient.delete(held.client);
  }

  /** Counts an exchange until the function that it gives is called. */
  use(held: HeldSession): () => void {
    held.busy++;
    return () => {
      held.busy--;
      held.usedAt = this.#monotonic();
    };
  }

  /** Removes and gives the idle sessions that a principal has too many of. */
  takeSurplus(owner: string): HeldSession[] {
    const idle = [...(this.#byOwner.get(owner) ?? [])].filter(({ busy }) => busy === 0);
    const horizon = this.#monotonic() - GRACE;
    const surplus = idle
      .sort((a, b) => b.usedAt - a.usedAt)
      .filter(({ usedAt }, rank) => rank >= (usedAt < horizon ? KEPT : MAX_IDLE));
    for (const held of surplus) this.delete(held);
    return surplus;
  }
}
