import { DAY, MINUTE } from '../../core/clock.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Step } from '../../store/store.ts';
import { auditedChange } from '../../supervision/audited-change.ts';
import { isId, newId, principalId } from '../../supervision/keys.ts';
import { entriesUnder, page } from '../../supervision/records.ts';
import type { Page, PageQuery, Stored } from '../../supervision/records.ts';
import { SignInFailure } from '../failure.ts';
import type { ProviderLogin } from '../login/provider.ts';
import type { AuthorizationServerOptions } from '../options.ts';
import { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';
import { summaryOf, UNCONFIRMED_LIFETIME } from './grant.ts';
import type { Grant, GrantRecord } from './grant.ts';
import { Revocations } from './revocations.ts';

export type Consent = Omit<Grant, 'id' | 'createdAt' | 'refreshedAt' | 'endsAt'> &
  Pick<GrantRecord, 'clientId'>;

export type RevocationReason =
  | 'by_person'
  | 'by_operator'
  | 'by_client'
  | 'code_reused'
  | 'refresh_token_reused'
  | 'login_ended'
  | 'too_many_grants';

const GRANTS_PER_PERSON = 100;
const CONSENTS_PER_DAY = 500;
/** A grant whose code is never redeemed leaves the store after this long. */
const UNREDEEMED_LASTS = 5 * MINUTE;

const TOO_MANY = new SignInFailure(429, 'you have allowed too many clients today.');
const DECIDED = new SignInFailure(400, 'this request has been decided already.');
const STORE_DOWN = new Refusal('store_unavailable', 'the store is down, so the grant may still hold.');
const UNAUDITED = new SignInFailure(503, 'the audit trail cannot be written, so nothing was allowed.');

/** The grants in the store. A method rejects with a `StoreError` when that is down. */
export class Grants {
  readonly revocations: Revocations;
  readonly #records: SealedRecords<GrantRecord>;
  readonly #options: AuthorizationServerOptions;
  readonly #services: SignInServices;

  constructor(options: AuthorizationServerOptions, services: SignInServices) {
    this.#options = options;
    this.#services = services;
    this.#records = new SealedRecords('oauth/grants/', services);
    this.revocations = new Revocations(services);
  }

  /** Records a consent, in one transaction with `steps`. Gives the new grant's id. */
  async create(
    consent: Consent,
    login: ProviderLogin,
    steps: readonly Step[],
  ): Promise<string | SignInFailure> {
    const { store, clock, audit, meter } = this.#services;
    const [now, person] = [clock(), principalId(consent)];
    const limit = now + this.#options.grantLifetime;
    const record: GrantRecord = {
      ...consent,
      id: `${person}.${newId(now)}`,
      createdAt: now,
      refreshedAt: now,
      endsAt: login.refreshToken ? limit : Math.min(limit, now + UNCONFIRMED_LIFETIME),
      limit,
      claims: login.claims,
      providerToken: login.refreshToken,
      renewals: 0,
      isRedeemed: false,
      rotations: 0,
      rotatedAt: [],
    };
    const counted: Step = {
      op: 'add',
      key: `oauth/consents/${person}`,
      by: 1,
      max: CONSENTS_PER_DAY,
      expiresAt: now + DAY,
    };
    const failed = await store.transact([counted, ...steps, this.#toPut(record)]);
    if (failed) return failed.op === 'add' ? TOO_MANY : DECIDED;
    try {
      await audit.require({ ...entryFor(record, 'grant.created'), detail: `returns to ${record.returnsTo}` });
    } catch {
      // Nobody has been told the id, so the record just expires.
      return UNAUDITED;
    }
    meter.signIn('granted');
    const held = (await this.of(consent)).sort((one, other) => other.refreshedAt - one.refreshedAt);
    for (const { id } of held.slice(GRANTS_PER_PERSON - 1)) await this.revoke(id, 'too_many_grants');
    return record.id;
  }

  async read(id: string): Promise<Stored<GrantRecord> | undefined> {
    const stored = isId(id) ? await this.#records.read(id) : undefined;
    return stored && stored.value.endsAt > this.#services.clock() ? stored : undefined;
  }

  /** False if the record has changed or gone since it was read. */
  async replace({ value, unchanged }: Stored<GrantRecord>, changes: Partial<GrantRecord>): Promise<boolean> {
    return !(await this.#services.store.transact([unchanged, this.#toPut({ ...value, ...changes })]));
  }

  /** Changes a record as it is now, whatever other replicas do. False if it is gone, or `change` gives nothing. */
  async update(
    id: string,
    change: (record: GrantRecord) => Partial<GrantRecord> | undefined,
  ): Promise<boolean> {
    for (;;) {
      const stored = await this.read(id);
      const changes = stored && change(stored.value);
      if (!stored || !changes) return false;
      if (await this.replace(stored, changes)) return true;
    }
  }

  /** One person's grants, the newest first. */
  async of(person: Actor): Promise<Grant[]> {
    const entries = await entriesUnder(
      this.#services.store,
      `${this.#records.prefix}${principalId(person)}.`,
    );
    return entries.flatMap((entry) => shown(this.#records.open(entry)) ?? []).reverse();
  }

  /** Everyone's grants, person by person. `search` is part of an email, sub, client or endpoint, in any case. */
  list({
    search = '',
    ...query
  }: PageQuery & { readonly search?: string | undefined }): Promise<Page<Grant>> {
    const part = search.trim().toLowerCase();
    return page(this.#services.store, { prefix: this.#records.prefix }, query, (entry) => {
      const grant = shown(this.#records.open(entry));
      const fields = [grant?.email, grant?.sub, grant?.client, grant?.clientName, grant?.endpoint];
      return fields.some((field) => field?.toLowerCase().includes(part)) ? grant : undefined;
    });
  }

  /** Ends a grant with all its tokens. False if there is no such grant. */
  async revoke(id: string, reason: RevocationReason): Promise<boolean> {
    const { store, journal, audit, meter } = this.#services;
    for (let stored; (stored = await this.read(id));) {
      const steps = [this.#records.delete(id), ...this.revocations.toAnnounce(id)];
      if (await store.transact([stored.unchanged, ...steps])) continue;
      // A store that is put back from a backup must not bring the grant back with it.
      journal.setRedo(`grant/${id}`, steps, stored.value.limit);
      meter.signIn('revoked');
      await Promise.all([
        this.revocations.poll(),
        audit.append({ ...entryFor(stored.value, 'grant.revoked'), reason }),
      ]);
      return true;
    }
    return false;
  }

  /** As every change by an operator, this is recorded before it is made. */
  async revokeAs(operator: Actor, id: string): Promise<boolean | Refusal> {
    if (!(await this.read(id))) return false;
    const context = { audit: this.#services.audit, fault: () => STORE_DOWN };
    return auditedChange(context, operator, { action: 'grant.revoke', target: id }, () =>
      this.revoke(id, 'by_operator'),
    );
  }

  #toPut(record: GrantRecord): Step {
    const expiresAt = record.isRedeemed ? record.endsAt : record.createdAt + UNREDEEMED_LASTS;
    return this.#records.put(record.id, record, expiresAt);
  }
}

const shown = (record: GrantRecord | undefined) => (record?.isRedeemed ? summaryOf(record) : undefined);

export function entryFor(grant: Grant, action: string) {
  const { id: target, clientName, resource } = grant;
  return { event: 'sign-in', action, ...actorOf(grant), clientName, resource, target } as const;
}
