import type { Monotonic } from '../../core/clock.ts';
import type { JsonObject } from '../../core/json.ts';
import { isInvalidGrant, OpenIdClient } from '../../oauth/openid-client.ts';
import type { LoginChecks, LoginTokens } from '../../oauth/openid-client.ts';
import { SignInFailure } from '../failure.ts';
import { CALLBACK_PATH } from '../options.ts';
import type { SignInServices } from '../services.ts';
import type { LoginClaims } from './person.ts';

export interface ProviderLogin {
  readonly claims: LoginClaims;
  /** Absent where the provider cannot be asked again. */
  readonly refreshToken: string | undefined;
}

export interface Renewal {
  /** The provider may have rotated it, even where the renewal then failed. */
  readonly refreshToken: string;
  /** A failure with status 503 may pass. Any other is final. */
  readonly claims: LoginClaims | SignInFailure;
  /** OpenID Connect Core section 12.2 lets a provider leave the ID token out, and its earlier claims then stand. */
  readonly hasIdToken: boolean;
}

const WITHDRAWN = new SignInFailure(403, 'the identity provider has ended this login.');
const ANOTHER_PERSON = new SignInFailure(403, 'the identity provider now names another subject.');
const unavailable = ({ message }: Error) => new SignInFailure(503, message);

/** The identity provider, which only logs people in: it is never told of a client, a resource or their scopes. */
export class LoginProvider {
  readonly #client: OpenIdClient;
  readonly #issuer: string;

  constructor(
    { login, loginAt, publicUrl }: Pick<SignInServices, 'login' | 'loginAt' | 'publicUrl'>,
    monotonic: Monotonic,
    redirectUri = publicUrl + CALLBACK_PATH,
  ) {
    this.#issuer = loginAt.issuer;
    // Without offline_access most providers give no refresh token, but Google refuses a login that asks for it.
    const scopes = login.scopes
      ? { scopes: login.scopes }
      : { scopes: ['email'], scopesIfOffered: ['profile', 'offline_access'] };
    this.#client = new OpenIdClient({ ...login, ...loginAt, ...scopes, redirectUri }, monotonic);
  }

  start(): Promise<{ url: string; checks: LoginChecks } | SignInFailure> {
    return this.#client.start().catch(unavailable);
  }

  async finish(search: string, checks: LoginChecks): Promise<ProviderLogin | SignInFailure> {
    try {
      const tokens = await this.#client.finish(search, checks);
      const claims = await this.#claimsOf(tokens, tokens.claims() as JsonObject);
      return { claims, refreshToken: tokens.refresh_token };
    } catch (error) {
      return new SignInFailure(403, (error as Error).message);
    }
  }

  /** Asks whether the person may still log in, and for their claims as they are now. */
  async renew(earlier: LoginClaims, held: string): Promise<Renewal> {
    const failed = (claims: SignInFailure) => ({ refreshToken: held, claims, hasIdToken: false });
    if (earlier.issuer !== this.#issuer) return failed(WITHDRAWN);
    const tokens = await this.#client.refresh(held).catch((error: unknown) => error as Error);
    if (tokens instanceof Error) return failed(isInvalidGrant(tokens) ? WITHDRAWN : unavailable(tokens));
    const fresh = tokens.claims() as JsonObject | undefined;
    if (fresh && fresh.sub !== earlier.idToken.sub) return failed(ANOTHER_PERSON);
    // Without a new ID token, userinfo has the last word on each claim that it has ever given.
    const kept = Object.entries(earlier.idToken).filter(
      ([name]) => name === 'sub' || !(name in earlier.userInfo),
    );
    const claims = await this.#claimsOf(tokens, fresh ?? Object.fromEntries(kept)).catch(unavailable);
    return { refreshToken: tokens.refresh_token ?? held, claims, hasIdToken: fresh !== undefined };
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #claimsOf(tokens: LoginTokens, idToken: JsonObject): Promise<LoginClaims> {
    const userInfo = await this.#client.userInfo(tokens.access_token, idToken.sub as string);
    return { issuer: this.#issuer, idToken, userInfo };
  }
}
