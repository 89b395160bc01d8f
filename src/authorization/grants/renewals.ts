import { setTimeout as sleep } from 'node:timers/promises';
import { Allowance } from '../../core/allowance.ts';
import { waitAtMost } from '../../core/async/wait.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { principalKey } from '../../core/principal.ts';
import { SignInFailure } from '../failure.ts';
import type { Login } from '../login/login.ts';
import type { LoginClaims } from '../login/person.ts';
import type { SignInServices } from '../services.ts';
import { personOfGrant, UNCONFIRMED_LIFETIME } from './grant.ts';
import type { GrantRecord } from './grant.ts';
import { entryFor } from './grants.ts';
import type { Grants } from './grants.ts';

/** Claude gives up on a token request after 10 s. */
const ANSWER_WITHIN = 8 * SECOND;
/** Longer than discovery, the token request and userinfo can take together. */
const TURN_LASTS = 35 * SECOND;
const POLL_MS = 50;
/** Each refresh uses the quota at the provider that everyone's logins share. */
const PER_MINUTE = { grant: 60, person: 180 };

const GONE = new SignInFailure(403, 'the grant has ended.');
const SLOW = new SignInFailure(503, 'the identity provider has not answered yet.');
const TOO_OFTEN = new SignInFailure(429, 'too many refreshes; try again in a minute.');
const ANOTHER_PERSON = new SignInFailure(403, 'the login now names another person.');

/**
 * Asks the identity provider about a grant's person before each refresh. A provider may revoke a refresh token that
 * it sees twice, so replicas take turns, and those that waited share the answer.
 */
export class Renewals {
  readonly #asking = new Set<Promise<unknown>>();
  readonly #perGrant: Allowance;
  readonly #perPerson: Allowance;
  readonly #grants: Grants;
  readonly #login: Login;
  readonly #services: SignInServices;

  constructor(grants: Grants, login: Login, services: SignInServices) {
    this.#grants = grants;
    this.#login = login;
    this.#services = services;
    this.#perGrant = new Allowance(PER_MINUTE.grant, MINUTE, services.monotonic);
    this.#perPerson = new Allowance(PER_MINUTE.person, MINUTE, services.monotonic);
  }

  /** Gives nothing if the grant may go on. A failure with status 429 or 503 may pass; any other is final. */
  async confirm(id: string): Promise<SignInFailure | undefined> {
    const { clock, meter } = this.#services;
    if (!this.#perGrant.take(id) || !this.#perPerson.take(personOfGrant(id))) {
      meter.signIn('rate_limited');
      return TOO_OFTEN;
    }
    const deadline = performance.now() + ANSWER_WITHIN;
    let renewals: number | undefined;
    while (performance.now() < deadline) {
      const stored = await this.#grants.read(id);
      if (!stored) return GONE;
      const grant = stored.value;
      if (!grant.providerToken) return this.#report(grant, this.#checkPerson(grant, grant.claims));
      if (grant.renewals > (renewals ??= grant.renewals)) return undefined;
      if ((grant.renewingUntil ?? 0) > clock()) await sleep(POLL_MS);
      else if (await this.#grants.replace(stored, { renewingUntil: clock() + TURN_LASTS }))
        return this.#inTime(this.#ask(grant, grant.providerToken), deadline);
    }
    return SLOW;
  }

  /** Waits for the answers that are due, since each may hold the only valid refresh token. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#asking);
  }

  async #inTime(
    asking: Promise<SignInFailure | undefined>,
    deadline: number,
  ): Promise<SignInFailure | undefined> {
    let outcome: SignInFailure | undefined = SLOW;
    const settled = asking.then((failure) => (outcome = failure)).finally(() => this.#asking.delete(settled));
    this.#asking.add(settled);
    await waitAtMost(deadline - performance.now(), settled);
    return outcome;
  }

  async #ask(grant: GrantRecord, held: string): Promise<SignInFailure | undefined> {
    const { refreshToken, claims, hasIdToken } = await this.#login.provider.renew(grant.claims, held);
    const failure = claims instanceof SignInFailure ? claims : this.#checkPerson(grant, claims);
    // Without a new ID token, the claims date from the last refresh at best, however long ago that was.
    const endsAt = hasIdToken
      ? grant.limit
      : Math.min(grant.endsAt, grant.refreshedAt + UNCONFIRMED_LIFETIME);
    const isKept = await this.#grants.update(grant.id, ({ renewals }) => ({
      providerToken: refreshToken,
      renewingUntil: undefined,
      ...(!failure && { claims: claims as LoginClaims, endsAt, renewals: renewals + 1 }),
    }));
    return isKept ? this.#report(grant, failure) : GONE;
  }

  #checkPerson(grant: GrantRecord, claims: LoginClaims): SignInFailure | undefined {
    const person = this.#login.personFrom(claims);
    if (person instanceof SignInFailure) return person;
    return principalKey(person) === principalKey(grant) ? undefined : ANOTHER_PERSON;
  }

  async #report(grant: GrantRecord, failure: SignInFailure | undefined): Promise<SignInFailure | undefined> {
    if (!failure) return undefined;
    const { audit, meter } = this.#services;
    meter.signIn('refresh_failed');
    await audit.append({ ...entryFor(grant, 'grant.refresh_failed'), detail: failure.message });
    if (failure.status !== 503) await this.#grants.revoke(grant.id, 'login_ended');
    return failure;
  }
}
