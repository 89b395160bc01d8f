import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { Refusal } from '../../core/refusal.ts';
import { absent, isStoreError, put } from '../../supervision/records.ts';
import type { ProviderError, UpstreamProvider } from '../../upstream/linked/provider.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import type { SignInServices } from '../services.ts';
import { heldOf } from './link-records.ts';
import type { LinkRecord } from './link-records.ts';
import type { Links } from './links.ts';
import { withSecret } from './providers.ts';

/** Longer than the token request and a slow write of its answer can take together. */
const TURN_LASTS = 60 * SECOND;
const WAIT = 15 * SECOND;
const PAUSE_AFTER_FAILURE = SECOND;
const POLL_MS = 50;
const FAILED = 'failed';
/** GitHub and Slack have words of their own for `invalid_grant`. */
const GRANT_ENDED = new Set(['invalid_grant', 'bad_refresh_token', 'invalid_refresh_token']);

const unavailable = (detail: string) =>
  new Refusal(
    'upstream_token_unavailable',
    'your linked account could not be renewed just now, so try again later.',
    { detail },
  );

/** A provider may revoke a refresh token that it sees twice, so one replica asks, and the others take its answer. */
export class Refresher {
  readonly #running = new Map<string, Promise<Refusal | undefined>>();
  #closed = false;
  readonly #links: Links;
  readonly #services: SignInServices;

  constructor(links: Links, services: SignInServices) {
    this.#links = links;
    this.#services = services;
  }

  /** Gives nothing once the link in the store is no longer `stale`: refreshed, replaced or removed. */
  replace(
    id: string,
    stale: LinkRecord,
    target: LinkTarget,
    rejectedAt?: number,
  ): Promise<Refusal | undefined> {
    return this.#running.getOrInsertComputed(id, () =>
      this.#replace(id, stale, target, rejectedAt).finally(() => this.#running.delete(id)),
    );
  }

  /** Waits for the answers that are due, since each may hold the only valid refresh token. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#running.values());
  }

  async #replace(
    id: string,
    stale: LinkRecord,
    target: LinkTarget,
    rejectedAt?: number,
  ): Promise<Refusal | undefined> {
    const { store, clock, log, meter } = this.#services;
    const key = `links/turns/${id}`;
    const deadline = performance.now() + WAIT;
    let turn: string | undefined;
    try {
      for (; performance.now() < deadline && !this.#closed; await sleep(POLL_MS)) {
        const [stored, taken] = await Promise.all([this.#links.records.read(id), store.get(key)]);
        const link = stored?.value;
        if (
          !stored ||
          !link?.refreshToken ||
          link.accessToken !== stale.accessToken ||
          link.usableUntil !== stale.usableUntil
        )
          return undefined;
        if (taken === JSON.stringify(FAILED)) return unavailable('the last refresh failed a moment ago');
        if (taken !== undefined) continue;
        const provider = await this.#links.providers.at(target, link.issuer);
        const mine = randomUUID();
        if (await store.transact([stored.unchanged, absent(key), put(key, mine, clock() + TURN_LASTS)]))
          continue;
        turn = JSON.stringify(mine);
        await this.#ask(id, { ...link, rejectedAt }, provider, target);
        await store.transact([
          { op: 'expect', key, value: turn },
          { op: 'delete', key },
        ]);
        return undefined;
      }
      return unavailable('another replica has not finished its refresh');
    } catch (error) {
      if (isStoreError(error)) throw error;
      await store.transact([
        { op: 'expect', key, value: turn },
        put(key, FAILED, clock() + PAUSE_AFTER_FAILURE),
      ]);
      meter.link(target.name, 'refresh_failed');
      log.warn(
        { upstream: target.name, error: describeError(error) },
        'a linked account could not be refreshed',
      );
      return unavailable(describeError(error));
    }
  }

  async #ask(id: string, link: LinkRecord, provider: UpstreamProvider, target: LinkTarget): Promise<void> {
    const { clock, meter } = this.#services;
    const askedAt = clock();
    const tokens = await provider
      .refresh(withSecret(link.client, target), link.refreshToken ?? '')
      .catch((error: ProviderError) => {
        if (!GRANT_ENDED.has(error.code ?? '')) throw error;
      });
    if (!tokens) {
      await this.#links.remove(id, 'invalid_grant', link);
      return;
    }
    const { rejectedAt, scopes } = link;
    const changes = {
      ...heldOf(tokens, askedAt),
      scopes: tokens.scopes ?? scopes,
      rejectedAt,
      refusedAt: undefined,
    };
    meter.link(target.name, 'refreshed');
    let isUnlinked = false;
    const keep = () =>
      this.#links.records.update(id, (now) => {
        isUnlinked = !now;
        // A write that is repeated must not undo a later refresh.
        const isDue =
          now?.linkId === link.linkId &&
          [link, changes].some(({ accessToken }) => accessToken === now.accessToken);
        return isDue && { ...now, ...changes };
      });
    // The old refresh token is spent, so a store that is down for a while must not cost the new one.
    while (
      (await keep().catch((error: unknown) => (this.#closed ? Promise.reject(error) : undefined))) ===
      undefined
    )
      await sleep(SECOND / 2);
    if (isUnlinked) await this.#links.revoke({ ...link, ...changes });
  }
}
