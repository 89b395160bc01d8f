import { randomUUID } from 'node:crypto';
import { describeError } from '../../core/log.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { auditedChange } from '../../supervision/audited-change.ts';
import { isId } from '../../supervision/keys.ts';
import { pageSize } from '../../supervision/records.ts';
import type { Page, PageQuery } from '../../supervision/records.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import type { SignInServices } from '../services.ts';
import { LinkRecords, serverOf } from './link-records.ts';
import type { LinkRecord } from './link-records.ts';
import { Providers, withSecret } from './providers.ts';

/** A link as its person and operators see it. */
export interface AccountLink extends Actor {
  readonly id: string;
  readonly upstream: string;
  /** The upstream's own authorization server. */
  readonly provider: string;
  readonly scopes: readonly string[];
  readonly linkedAt: number;
  /** `stale`: it gives no token that the upstream takes. `limited`: the upstream wants further scopes. */
  readonly state: 'linked' | 'limited' | 'stale';
}

type UnlinkReason = 'by_person' | 'by_operator' | 'invalid_grant';

const STORE_DOWN = new Refusal('store_unavailable', 'the store is down, so the link may still hold.');

/** Makes, shows and removes links. A method rejects with a `StoreError` when the store is down. */
export class Links {
  readonly records: LinkRecords;
  readonly providers: Providers;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    this.records = new LinkRecords(services);
    this.providers = new Providers(services);
  }

  /** False if the trail cannot be written. A link that it replaces is not revoked, since the two may share a grant. */
  async add(
    person: Actor,
    target: LinkTarget,
    made: Omit<LinkRecord, 'linkId' | 'person' | 'upstream' | 'server' | 'linkedAt'>,
  ): Promise<boolean> {
    const { audit, clock, meter } = this.#services;
    const upstream = target.name;
    const link = {
      ...made,
      linkId: randomUUID(),
      person: actorOf(person),
      upstream,
      server: serverOf(target),
      linkedAt: clock(),
    };
    try {
      await audit.require({
        ...entryFor(link, 'link.created'),
        detail: link.scopes.join(' ').slice(0, 500) || undefined,
      });
    } catch {
      await this.revoke(link);
      return false;
    }
    await this.records.update(this.records.idOf(person, upstream), () => link);
    meter.link(upstream, 'linked');
    return true;
  }

  /** Nothing if there is no such link. Otherwise it says whether the provider has revoked the tokens too. */
  async remove(
    id: string,
    reason: UnlinkReason,
    only?: LinkRecord,
  ): Promise<{ revoked: boolean } | undefined> {
    const { audit, meter } = this.#services;
    let removed = undefined as LinkRecord | undefined;
    const isRemoved =
      isId(id) &&
      (await this.records.update(id, (link) =>
        (removed = link) && (only ?? link).linkId === link.linkId ? undefined : false,
      ));
    if (!isRemoved || !removed) return undefined;
    meter.link(removed.upstream, 'unlinked');
    await audit.append({ ...entryFor(removed, 'link.removed'), reason });
    return { revoked: reason !== 'invalid_grant' && (await this.revoke(removed)) };
  }

  /** As `remove`, once the trail has the operator's name. */
  async removeAs(operator: Actor, id: string): Promise<{ revoked: boolean } | Refusal | undefined> {
    const link = isId(id) ? (await this.records.read(id))?.value : undefined;
    if (!link) return undefined;
    const context = { audit: this.#services.audit, fault: () => STORE_DOWN };
    const what = { action: 'link.remove', target: id, upstream: link.upstream };
    return auditedChange(context, operator, what, () => this.remove(id, 'by_operator'));
  }

  /** Says whether it worked. */
  async revoke(link: LinkRecord): Promise<boolean> {
    const target = this.#targetOf(link);
    if (!target) return false;
    try {
      await (await this.providers.at(target, link.issuer)).revoke(withSecret(link.client, target), link);
      return true;
    } catch (error) {
      this.#services.log.warn(
        { upstream: link.upstream, error: describeError(error) },
        'a removed link was not revoked at its provider',
      );
      return false;
    }
  }

  /** Everybody's links, or one person's. */
  async list(query: PageQuery, person?: Pick<Actor, 'issuer' | 'sub'>): Promise<Page<AccountLink>> {
    const [prefix, { cursor }] = [person ? this.records.prefixOf(person) : '', query];
    const items: AccountLink[] = [];
    if (cursor && !(isId(cursor) && cursor.startsWith(prefix))) return { items };
    for await (const [id, link] of this.records.under(prefix, cursor)) {
      if (items.length === pageSize(query)) return { items, nextCursor: items.at(-1)?.id };
      const { upstream, issuer: provider, scopes, linkedAt } = link;
      items.push({ ...link.person, id, upstream, provider, scopes, linkedAt, state: this.#stateOf(link) });
    }
    return { items };
  }

  #stateOf(link: LinkRecord): AccountLink['state'] {
    const hasExpired = !link.refreshToken && (link.usableUntil ?? Infinity) <= this.#services.clock();
    if (hasExpired || link.refusedAt !== undefined || !this.#targetOf(link)) return 'stale';
    return link.wanted ? 'limited' : 'linked';
  }

  #targetOf({ upstream, server }: LinkRecord): LinkTarget | undefined {
    const target = this.#services.settings().linkTargets.get(upstream);
    return target && serverOf(target) === server ? target : undefined;
  }
}

const entryFor = ({ person, upstream, issuer }: LinkRecord, action: string) =>
  ({ event: 'link', ...person, upstream, action, target: issuer }) as const;
