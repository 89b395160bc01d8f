import { MINUTE } from '../../core/clock.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor, Identity } from '../../core/principal.ts';
import { searchFor } from '../../core/text/search.ts';
import type { Context } from '../context.ts';
import { fingerprint, isId, principalId } from '../keys.ts';
import { page, put, read } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';

const CALLERS = 'caller/';
/** A token that stays in use renews its record this often. */
const RENEW_AFTER = 5 * MINUTE;
const MAX_UNFLUSHED = 5000;

/** A person or key, through one client. */
export interface KnownCaller {
  /** `person`, a dot, and a digest of the client. */
  readonly id: string;
  readonly person: string;
  readonly principal: Actor;
  readonly seenAt: number;
  readonly tokenId: string | undefined;
}

export interface IdentifiedCaller extends KnownCaller {
  /** What their latest token said. */
  readonly identity: Identity;
}

export interface CallerQuery extends PageQuery {
  readonly person?: string | undefined;
  /** Part of an email, sub or client, in any case. */
  readonly search?: string | undefined;
}

type CallerRecord = KnownCaller & { readonly sealed: string };

export const knownCallerId = (actor: Actor) => `${principalId(actor)}.${fingerprint(actor.client)}`;

/** What each recent caller's token said, sealed, so that the console can ask the policy what the gate asks it. */
export class Callers {
  readonly #recordedAt = new WeakMap<Identity, number>();
  readonly #unflushed = new Map<string, Identity>();
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  record(identity: Identity): void {
    const now = this.#context.clock();
    const isFresh = now - (this.#recordedAt.get(identity) ?? -Infinity) < RENEW_AFTER;
    if (isFresh || this.#unflushed.size >= MAX_UNFLUSHED) return;
    this.#recordedAt.set(identity, now);
    this.#unflushed.set(knownCallerId(identity), identity);
  }

  async flush(): Promise<void> {
    const { store, keyring, clock, options } = this.#context;
    const due = [...this.#unflushed];
    if (due.length === 0) return;
    const seenAt = clock();
    // The record must outlast the caller's runs.
    const expiresAt = seenAt + RENEW_AFTER + options.runs.idle + options.runs.retention;
    const steps = due.map(([id, identity]) => {
      const caller = { id, person: principalId(identity), principal: actorOf(identity), seenAt };
      const sealed = keyring.seal(CALLERS + id, JSON.stringify(identity));
      return put(CALLERS + id, { ...caller, tokenId: identity.tokenId, sealed }, expiresAt);
    });
    await store.transact(steps);
    for (const [id, identity] of due) if (this.#unflushed.get(id) === identity) this.#unflushed.delete(id);
  }

  async find(id: string): Promise<IdentifiedCaller | undefined> {
    const stored = isId(id) ? await read<CallerRecord>(this.#context.store, CALLERS + id) : undefined;
    return stored && this.#open(stored.value);
  }

  async list({ person, search, ...query }: CallerQuery): Promise<Page<IdentifiedCaller>> {
    if (person !== undefined && !isId(person)) return { items: [] };
    const matches = searchFor(search);
    const prefix = person ? `${CALLERS}${person}.` : CALLERS;
    return page(this.#context.store, { prefix }, query, ({ value }) => {
      const record = JSON.parse(value) as CallerRecord;
      const { email, sub, client } = record.principal;
      return matches(email, sub, client) ? this.#open(record) : undefined;
    });
  }

  #open({ sealed, ...caller }: CallerRecord): IdentifiedCaller | undefined {
    const text = this.#context.keyring.open(CALLERS + caller.id, sealed);
    return text === undefined ? undefined : { ...caller, identity: JSON.parse(text) as Identity };
  }
}
