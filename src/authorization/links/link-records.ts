import { DAY } from '../../core/clock.ts';
import type { Actor } from '../../core/principal.ts';
import type { Step } from '../../store/store.ts';
import { fingerprint } from '../../supervision/keys.ts';
import { scan } from '../../supervision/records.ts';
import type { Stored } from '../../supervision/records.ts';
import type { ProviderClient, ProviderTokens } from '../../upstream/linked/provider.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';

export interface LinkRecord {
  /** Tells a link from the one that replaces it. */
  readonly linkId: string;
  readonly person: Actor;
  readonly upstream: string;
  /** See `serverOf`. The tokens go to no other server, and are refreshed at no other issuer. */
  readonly server: string;
  readonly issuer: string;
  readonly client: ProviderClient;
  readonly accessToken: string;
  readonly refreshToken: string | undefined;
  /** A little before the access token expires, so that it is still valid on arrival. */
  readonly usableUntil: number | undefined;
  readonly scopes: readonly string[];
  /** Further scopes that the upstream has asked for. */
  readonly wanted?: readonly string[] | undefined;
  readonly linkedAt: number;
  /** When the upstream's 401 last led to a refresh, and when one last came that a refresh could not mend. */
  readonly rejectedAt?: number | undefined;
  readonly refusedAt?: number | undefined;
}

/** An unlink leaves a record without a link, so that no replica's journal can bring the link back. */
interface LinkSlot {
  readonly link?: LinkRecord | undefined;
  readonly endsAt: number;
}

/** A link that has not been refreshed for this long is forgotten. */
export const LINK_LASTS = 400 * DAY;
const MAX_MARGIN = 30_000;

export const serverOf = ({ url }: LinkTarget) => fingerprint(url.replace(/\?.*/s, ''));

export const heldOf = ({ accessToken, refreshToken, lifetime }: ProviderTokens, askedAt: number) => ({
  accessToken,
  refreshToken,
  usableUntil: lifetime && askedAt + lifetime - Math.min(lifetime / 10, MAX_MARGIN),
});

/** Links in the store, each sealed to its person and upstream. A method rejects with a `StoreError` when that is down. */
export class LinkRecords {
  /** Is called when this replica has changed a link. */
  onChange: (id: string) => void = () => {};
  readonly sealed: SealedRecords<LinkSlot>;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    this.sealed = new SealedRecords('links/accounts/', services);
  }

  /** What the ids of a person's links begin with. */
  prefixOf(person: Pick<Actor, 'issuer' | 'sub'>): string {
    return `${fingerprint(this.#services.settings().personKey(person))}.`;
  }

  idOf(person: Pick<Actor, 'issuer' | 'sub'>, upstream: string): string {
    return this.prefixOf(person) + fingerprint(upstream);
  }

  async read(id: string): Promise<Stored<LinkRecord> | undefined> {
    const stored = await this.sealed.read(id);
    return stored?.value.link && { value: stored.value.link, unchanged: stored.unchanged };
  }

  /** Costs no decryption. */
  async isUnchanged({ unchanged }: Stored<LinkRecord>): Promise<boolean> {
    return unchanged.op === 'expect' && (await this.#services.store.get(unchanged.key)) === unchanged.value;
  }

  /**
   * Changes a link as it is now, whatever other replicas do. `change` gives `undefined` to remove it, and `false` to
   * leave it. The result is in the store and in the journal before this resolves, to whether anything was written.
   */
  async update(
    id: string,
    change: (link: LinkRecord | undefined) => LinkRecord | undefined | false,
  ): Promise<boolean> {
    const { store, journal, clock } = this.#services;
    for (;;) {
      const key = this.sealed.prefix + id;
      const value = await store.get(key);
      const before = value === undefined ? undefined : this.sealed.open({ key, value });
      const link = change(before?.link);
      if (link === false) return false;
      // Each version ends later than the last, so after a rollback the latest wins, whichever journal is replayed first.
      const endsAt = Math.max(clock() + LINK_LASTS, (before?.endsAt ?? 0) + 1);
      const put = this.sealed.put(id, { link, endsAt }, endsAt);
      if (await store.transact([{ op: 'expect', key, value }, put])) continue;
      journal.setRedo(key, [{ ...put, keepLonger: true } as Step], link ? clock() + DAY : endsAt);
      await journal.sync().finally(() => this.onChange(id));
      return true;
    }
  }

  async *under(prefix: string, after?: string): AsyncGenerator<[id: string, LinkRecord]> {
    const own = this.sealed.prefix;
    const range = { prefix: own + prefix, after: after && own + after, limit: 100 };
    for await (const entries of scan(this.#services.store, range)) {
      for (const entry of entries) {
        const link = this.sealed.open(entry)?.link;
        if (link) yield [entry.key.slice(own.length), link];
      }
    }
  }
}

/** Seals again what an earlier secret sealed, so that it still opens once that secret has left the config. */
export async function reseal<Value extends { readonly endsAt: number }>(
  records: SealedRecords<Value>,
  { store }: SignInServices,
): Promise<void> {
  for await (const entries of scan(store, { prefix: records.prefix, limit: 50 })) {
    const writes = entries.map(async (entry) => {
      const value = records.open(entry);
      const put = value && records.put(entry.key.slice(records.prefix.length), value, value.endsAt);
      if (put?.op === 'put' && put.value !== entry.value)
        await store.transact([{ op: 'expect', ...entry }, put]);
    });
    await Promise.all(writes);
  }
}
