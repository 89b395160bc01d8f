import { LRUCache } from 'lru-cache';
import { waitAtMost } from '../../core/async/wait.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { describeError } from '../../core/log.ts';
import { principalKey } from '../../core/principal.ts';
import { isStateless, viewsOf } from '../../gate/request/context.ts';
import { parseJson } from '../../mcp/json/read.ts';
import { LISTS, PLURAL } from '../../mcp/vocabulary.ts';
import type { List } from '../../mcp/vocabulary.ts';
import { newProbeSession } from '../sessions/client-session.ts';
import { MEMBER_WAIT, sendToMember } from './fan-out.ts';
import type { MemberCaller } from './fan-out.ts';
import { loadSpecTypes, MemberReader } from './member-reader.ts';
import type { ListItem } from './member-reader.ts';

/** What a member offers to a new session of callers with one view. */
export interface MemberCatalogue {
  readonly capabilities: JsonObject;
  readonly instructions: string | undefined;
  /** A list is absent if it has never been read. */
  readonly lists: ReadonlyMap<List, readonly ListItem[]>;
}

interface CatalogueEntry {
  /** The last good one. */
  catalogue: MemberCatalogue | undefined;
  failed: boolean;
  /** When it is to be read again, and how often its member had announced a change before it was read. */
  dueAt: number;
  changes: number;
  /** Settles when the reading under way ends, or has taken as long as anyone waits for it. */
  wait: Promise<void> | undefined;
}

/** Tools, prompts and templates are served in one page. Resources can be without end, and are paged. */
export const WHOLE_LISTS = LISTS.filter(({ kind, template }) => kind !== 'resource' || template);

const FRESH = 30 * SECOND;
const RETRY = 2 * SECOND;
/** A member that failed last time gets only a moment to show that it is back. */
const RETRY_WAIT = 250;
/** A command may have to be downloaded first. */
const READ_TIMEOUT = 2 * MINUTE;
const CAPABILITY_LIMITS = { size: 8192, depth: 16 };

/** Members' greetings and lists, so that a client's session opens none with a member that it only lists. */
export class Catalogues {
  /** Are told when a reading has changed the lists that callers with this key were shown. */
  readonly listeners = new Set<(upstream: string, key: string, lists: readonly List[]) => void>();
  readonly #changes = new Map<string, number>();
  readonly #entries = new LRUCache<string, CatalogueEntry>({
    maxSize: 128 * 2 ** 20,
    sizeCalculation: sizeOf,
  });

  /** Callers share a catalogue only where the member cannot tell them apart, and the gate shows them the same. */
  keyOf(member: MemberCaller, declared: string): string {
    const { route, access, context } = member;
    const { principal } = access;
    // A modern client's requests to a legacy member share a session, which may hold state.
    const isPersonal = route.upstream.tellsCallersApart || isStateless(context);
    const caller = isPersonal && JSON.stringify([principalKey(principal), principal.client, principal.roles]);
    return [route.name, route.upstream.identity, route.roots, caller, ...viewsOf(member), declared].join(
      '\n',
    );
  }

  /** The member has said that one of its lists has changed. */
  expire(upstream: string): void {
    this.#changes.set(upstream, (this.#changes.get(upstream) ?? 0) + 1);
  }

  /** A member that is slow, or failed last time, is read in the background, and meanwhile its last good one serves. */
  async get(
    member: MemberCaller,
    declared: string,
  ): Promise<{ catalogue: MemberCatalogue | undefined; current: boolean }> {
    const key = this.keyOf(member, declared);
    let entry = this.#entries.get(key);
    if (!entry)
      this.#entries.set(
        key,
        (entry = { catalogue: undefined, failed: false, dueAt: 0, changes: -1, wait: undefined }),
      );
    const changes = this.#changes.get(member.route.name) ?? 0;
    if (!entry.wait && (entry.changes !== changes || member.gate.services.monotonic() >= entry.dueAt)) {
      entry.changes = changes;
      const reading = this.#refresh(key, entry, member, declared);
      entry.wait = waitAtMost(entry.failed ? RETRY_WAIT : MEMBER_WAIT, reading);
    }
    if (entry.wait) await entry.wait;
    entry.failed ||= entry.wait !== undefined;
    return { catalogue: entry.catalogue, current: !entry.failed };
  }

  /** It never rejects. */
  async #refresh(key: string, entry: CatalogueEntry, member: MemberCaller, declared: string): Promise<void> {
    const { monotonic, log } = member.gate.services;
    const before = entry.catalogue;
    const read = await readCatalogue(member, declared).catch((error: unknown) => {
      log.error(
        { upstream: member.route.name, error: describeError(error) },
        "a member's lists failed in the gate",
      );
    });
    const wasShownOlder = entry.failed || before !== undefined;
    if (read) entry.catalogue = { ...read, lists: new Map([...(before?.lists ?? []), ...read.lists]) };
    entry.failed = read?.lists.size !== WHOLE_LISTS.length;
    entry.dueAt = monotonic() + (entry.failed ? RETRY : FRESH);
    entry.wait = undefined;
    // The cache takes an entry's size only when it is added.
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    const changed = WHOLE_LISTS.filter(
      (list) => !areSame(before?.lists.get(list), entry.catalogue?.lists.get(list)),
    );
    if (wasShownOlder && changed.length > 0)
      for (const listener of this.listeners) listener(member.route.name, key, changed);
  }
}

/** In the era with sessions, it reads in one of its own, which it ends at once. */
async function readCatalogue(caller: MemberCaller, declared: string): Promise<MemberCatalogue | undefined> {
  const session = isStateless(caller.context)
    ? undefined
    : { run: '', id: newProbeSession(declared), expiresAt: Infinity };
  const member = { ...caller, context: { ...caller.context, session } };
  using reader = new MemberReader(member, READ_TIMEOUT);
  using _ending = { [Symbol.dispose]: () => session && sendToMember(member, 'DELETE') };
  const greeting = await reader.greeting();
  if (!greeting) return undefined;
  const { capabilities: offered, instructions } = greeting;
  const capabilities = await usableCapabilities(offered);
  const lists = new Map<List, readonly ListItem[]>();
  for (const list of WHOLE_LISTS) {
    const items = isObject(offered) && offered[PLURAL[list.kind]] ? await reader.all(list) : [];
    if (items) lists.set(list, items);
  }
  return { capabilities, instructions: typeof instructions === 'string' ? instructions : undefined, lists };
}

/** They are merged into every greeting in one step, and a client that cannot read them loses all the members. */
async function usableCapabilities(offered: Json | undefined): Promise<JsonObject> {
  const text = JSON.stringify(offered ?? null);
  const fits =
    text.length <= CAPABILITY_LIMITS.size && typeof parseJson(text, CAPABILITY_LIMITS.depth) === 'object';
  return fits && (await loadSpecTypes()).ServerCapabilities(offered) ? (offered as JsonObject) : {};
}

/** The items are held once as they came, and once renamed. */
function sizeOf({ catalogue }: CatalogueEntry, key: string): number {
  const items = [...(catalogue?.lists.values() ?? [])].flat();
  return items.reduce(
    (sum, { bytes }) => sum + 2 * bytes.length + 300,
    1000 + 2 * (key.length + (catalogue?.instructions?.length ?? 0)),
  );
}

function areSame(a: readonly ListItem[] = [], b: readonly ListItem[] = []): boolean {
  return a.length === b.length && a.every(({ bytes }, at) => b[at]?.bytes.equals(bytes));
}
