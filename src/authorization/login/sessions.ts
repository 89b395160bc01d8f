import type { IncomingMessage, ServerResponse } from 'node:http';
import { HOUR } from '../../core/clock.ts';
import type { Actor } from '../../core/principal.ts';
import { SealedCookie } from '../../oauth/cookies.ts';
import { newId, principalId } from '../../supervision/keys.ts';
import { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';
import type { LoginClaims } from './person.ts';

/** Short, since the provider is not asked meanwhile. While its own session lasts, the next login takes no typing. */
export const SESSION_LASTS = HOUR;
const SESSIONS_PER_PERSON = 20;

/** Who is logged in to `/connect` and consent. Claims can outgrow a cookie, so that only names a record. */
export class LoginSessions {
  readonly #cookie: SealedCookie<{ id: string; endsAt: number }>;
  readonly #records: SealedRecords<LoginClaims>;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    this.#cookie = new SealedCookie('login', 'person', 'lax', services);
    this.#records = new SealedRecords('logins/', services);
  }

  async begin(response: ServerResponse, person: Actor, claims: LoginClaims): Promise<void> {
    const { store, clock } = this.#services;
    const own = `${principalId(person)}/`;
    const [id, endsAt] = [own + newId(clock()), clock() + SESSION_LASTS];
    await store.transact([
      this.#records.put(id, claims, endsAt),
      { op: 'trim', prefix: this.#records.prefix + own, keep: SESSIONS_PER_PERSON },
    ]);
    this.#cookie.write(response, { id, endsAt });
  }

  async claimsOf(request: IncomingMessage): Promise<LoginClaims | undefined> {
    const session = this.#cookie.read(request);
    return session && (await this.#records.read(session.id))?.value;
  }

  async end(response: ServerResponse): Promise<void> {
    const session = this.#cookie.read(response.req);
    if (session) await this.#services.store.transact([this.#records.delete(session.id)]);
    this.#cookie.clear(response);
  }
}
