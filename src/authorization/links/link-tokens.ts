import { LRUCache } from 'lru-cache';
import { Allowance } from '../../core/allowance.ts';
import { waitAtMost } from '../../core/async/wait.ts';
import { DAY, MINUTE, SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { STORE_UNAVAILABLE } from '../../supervision/budgets/quotas.ts';
import { put } from '../../supervision/records.ts';
import type { Stored } from '../../supervision/records.ts';
import { linkPath } from '../../upstream/linked/options.ts';
import type { LinkedToken, LinkedTokens, LinkTarget } from '../../upstream/linked/target.ts';
import type { SignInServices } from '../services.ts';
import { serverOf } from './link-records.ts';
import type { LinkRecord } from './link-records.ts';
import type { Links } from './links.ts';
import { Refresher } from './refresher.ts';

/** An unlink on another replica takes effect within this time. */
const TRUSTED_FOR = SECOND;
/** An upstream that refuses a fresh token is not shown it again for this long, and gets no further refresh. */
const AFTER_REJECTION = MINUTE;
const ANSWER_WITHIN = 20 * SECOND;
const MAX_SCOPES = 50;

const RENEWED = new Refusal(
  'upstream_unauthorized',
  'the server refused your linked token, which has been renewed, so repeat the call.',
);
const notLinkable = (message: string) =>
  new Refusal('no_upstream_credential', `this server needs a person's own linked account, ${message}.`);

interface HeldLink extends Stored<LinkRecord> {
  readonly target: LinkTarget;
  readAt: number;
  confirming: Promise<boolean> | undefined;
}

export const askedKey = (id: string) => `links/asked/${id}`;

/** The tokens for calls. A link that is in use is read again in the background, so a call seldom waits for the store. */
export class LinkTokens implements LinkedTokens {
  readonly #held = new LRUCache<string, HeldLink>({
    max: 10_000,
  });
  readonly #reading = new Map<string, Promise<LinkedToken | Refusal>>();
  readonly #ids = new WeakMap<Actor, Map<string, string>>();
  #changes = 0;
  readonly #noted: Allowance;
  readonly #refresher: Refresher;
  readonly #links: Links;
  readonly #services: SignInServices;

  constructor(links: Links, services: SignInServices) {
    this.#links = links;
    this.#services = services;
    this.#refresher = new Refresher(links, services);
    this.#noted = new Allowance(1, MINUTE, services.monotonic);
    links.records.onChange = (id) => {
      this.#changes++;
      this.#held.delete(id);
    };
  }

  get(actor: Actor, target: LinkTarget): LinkedToken | Refusal | Promise<LinkedToken | Refusal> {
    // A key must not borrow the links of its owner.
    if (actor.issuer === KEY_ISSUER) return notLinkable('which a key cannot have, so sign in as a person');
    const id = this.#idOf(actor, target);
    const held = this.#held.get(id);
    if (held?.target === target && this.#isUsable(held.value)) {
      const age = this.#services.monotonic() - held.readAt;
      if (age >= TRUSTED_FOR / 2) held.confirming ??= this.#confirm(id, held);
      if (age < TRUSTED_FOR) return held.value;
      if (held.confirming)
        return held.confirming.then((holds) => (holds ? held.value : this.#readOnce(id, actor, target)));
    }
    return this.#readOnce(id, actor, target);
  }

  peek(actor: Actor, target: LinkTarget): LinkedToken | undefined {
    const held = actor.issuer === KEY_ISSUER ? undefined : this.#held.peek(this.#idOf(actor, target));
    return held?.target === target && this.#isUsable(held.value) ? held.value : undefined;
  }

  rejected(actor: Actor, target: LinkTarget, accessToken: string): Promise<Refusal> {
    const id = this.#idOf(actor, target);
    const mend = async () => {
      const { records } = this.#links;
      const [link, now] = [(await records.read(id))?.value, this.#services.clock()];
      if (link?.accessToken === accessToken) {
        if (!link.refreshToken || now - (link.rejectedAt ?? 0) < AFTER_REJECTION)
          await records.update(
            id,
            (latest) => latest?.accessToken === accessToken && { ...latest, refusedAt: now },
          );
        else {
          const failure = await this.#refresher.replace(id, link, target, now);
          if (failure) return failure;
        }
      }
      const found = await this.#read(id, actor, target);
      return found instanceof Refusal ? found : RENEWED;
    };
    return this.#guarded(mend());
  }

  lacks(actor: Actor, target: LinkTarget, scopes: readonly string[]): Promise<Refusal> {
    const note = async () => {
      const beyond = scopes.filter((scope) => target.scopes?.includes(scope) === false);
      if (beyond.length > 0) {
        const detail = `auth.link.scopes lacks ${beyond.join(' ').slice(0, 300)}`;
        return new Refusal(
          'no_upstream_credential',
          'the server wants a scope that the gateway does not ask for, so ask its operator.',
          { detail },
        );
      }
      await this.#links.records.update(this.#idOf(actor, target), (link) => {
        const wanted = [...new Set([...(link?.wanted ?? []), ...scopes])].slice(0, MAX_SCOPES);
        return link !== undefined && wanted.length !== link.wanted?.length && { ...link, wanted };
      });
      return this.#linkRequired(
        target,
        `${target.name} needs more access than you gave it; link your account again`,
      );
    };
    return this.#guarded(note());
  }

  close(): Promise<void> {
    return this.#refresher.close();
  }

  /** Whether the link is still the one in the store. One that is not, or may not be, is dropped. */
  async #confirm(id: string, held: HeldLink): Promise<boolean> {
    const askedAt = this.#services.monotonic();
    const holds = await this.#links.records.isUnchanged(held).catch(() => false);
    held.confirming = undefined;
    if (holds) held.readAt = askedAt;
    else this.#held.delete(id);
    return holds;
  }

  #readOnce(id: string, actor: Actor, target: LinkTarget): Promise<LinkedToken | Refusal> {
    const key = id + target.url;
    return this.#reading.getOrInsertComputed(key, () =>
      this.#guarded(this.#read(id, actor, target)).finally(() => this.#reading.delete(key)),
    );
  }

  async #read(
    id: string,
    actor: Actor,
    target: LinkTarget,
    mayRefresh = true,
  ): Promise<LinkedToken | Refusal> {
    const [readAt, changes] = [this.#services.monotonic(), this.#changes];
    const stored = await this.#links.records.read(id);
    const link = stored?.value;
    this.#held.delete(id);
    const isRefused = this.#services.clock() - (link?.refusedAt ?? 0) < AFTER_REJECTION;
    const hasMoved = target.issuer && new URL(target.issuer).href !== URL.parse(link?.issuer ?? '')?.href;
    if (link?.server !== serverOf(target) || isRefused || hasMoved) return this.#unlinked(id, actor, target);
    if (!this.#isUsable(link) && mayRefresh) {
      if (!link.refreshToken) return this.#unlinked(id, actor, target);
      return (await this.#refresher.replace(id, link, target)) ?? this.#read(id, actor, target, false);
    }
    // A link that this replica has changed meanwhile must not be kept as it was.
    if (stored && changes === this.#changes)
      this.#held.set(id, { ...stored, target, readAt, confirming: undefined });
    return link;
  }

  async #unlinked(id: string, actor: Actor, target: LinkTarget): Promise<Refusal> {
    const { store, clock, settings, loginAt } = this.#services;
    const { personKey } = settings();
    if (personKey(actor) !== personKey({ issuer: loginAt.issuer, sub: actor.sub }))
      return notLinkable(`which only someone who logs in at ${loginAt.issuer} can have`);
    // The gate asks only for a caller whom the policy admits, perhaps by a client or a claim that a login does not show.
    if (this.#noted.take(id)) await store.transact([put(askedKey(id), true, clock() + DAY)]);
    return this.#linkRequired(target, `${target.name} needs your own account; link it`);
  }

  #linkRequired({ name }: LinkTarget, what: string): Refusal {
    const url = this.#services.publicUrl + linkPath(name);
    return new Refusal('link_required', `${what} at ${url} and then try again.`, { data: { url } });
  }

  #isUsable({ usableUntil = Infinity }: LinkRecord): boolean {
    return this.#services.clock() < usableUntil;
  }

  #idOf(actor: Actor, { name }: LinkTarget): string {
    return this.#ids
      .getOrInsertComputed(actor, () => new Map())
      .getOrInsertComputed(name, () => this.#links.records.idOf(actor, name));
  }

  async #guarded<Found>(work: Promise<Found>): Promise<Found | Refusal> {
    let outcome: Found | Refusal = STORE_UNAVAILABLE;
    const settled = work.then(
      (found) => (outcome = found),
      (error: unknown) =>
        this.#services.log.warn({ error: describeError(error) }, 'a link could not be read or stored'),
    );
    await waitAtMost(ANSWER_WITHIN, settled);
    return outcome;
  }
}
