import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Json } from '../../core/json.ts';
import { ATTEMPT_LASTS } from '../../oauth/callback-limits.ts';
import { cookiesOf, SealedCookie } from '../../oauth/cookies.ts';
import type { CookieServices } from '../../oauth/cookies.ts';
import type { LoginChecks } from '../../oauth/openid-client.ts';

/** What a login is for: the name of what happens on its return, and what that needs to know. */
export interface LoginPurpose {
  readonly name: string;
  readonly data: Json;
}

interface LoginAttempt {
  readonly checks: LoginChecks;
  readonly purpose: LoginPurpose;
  readonly endsAt: number;
}

const NAME = /gatehouse-login-([\w-]{8})-\d$/;
/** Any site can begin a login in a person's browser, and proxies commonly refuse a header of over 8 KiB. */
const MAX_KEPT_BYTES = 5500;

const tagOf = (state: string) => state.slice(0, 8);

/**
 * Logins that have begun. Each is a cookie, so a stranger stores nothing here, and only the browser that began one can
 * finish it. They have separate cookies because a client with several servers opens several tabs at once.
 */
export class LoginAttempts {
  readonly #services: CookieServices;

  constructor(services: CookieServices) {
    this.#services = services;
  }

  /** False if the attempt is too large. */
  add(response: ServerResponse, checks: LoginChecks, purpose: LoginPurpose): boolean {
    const attempt = { checks, purpose, endsAt: this.#services.clock() + ATTEMPT_LASTS };
    let kept = this.#cookie(tagOf(checks.expectedState)).write(response, attempt, MAX_KEPT_BYTES);
    if (kept === 0) return false;
    // Browsers send the oldest cookie first.
    for (const [name, value] of Object.entries(cookiesOf(response.req)).reverse()) {
      const tag = NAME.exec(name)?.[1];
      if (tag && (kept += value.length) > MAX_KEPT_BYTES) this.#cookie(tag).clear(response);
    }
    return true;
  }

  /** Removes and gives this browser's attempt with that `state`. */
  take(request: IncomingMessage, response: ServerResponse, state: string): LoginAttempt | undefined {
    const cookie = this.#cookie(tagOf(state));
    const attempt = cookie.read(request);
    if (attempt?.checks.expectedState !== state) return undefined;
    cookie.clear(response);
    return attempt;
  }

  #cookie(tag: string): SealedCookie<LoginAttempt> {
    // The provider's redirect is a navigation from another site, which carries no strict cookie.
    return new SealedCookie('login', `login-${tag}`, 'lax', this.#services);
  }
}
