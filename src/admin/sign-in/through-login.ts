import type { LoginClaims } from '../../authorization/login/person.ts';
import { HOUR, MINUTE } from '../../core/clock.ts';
import { admit } from '../authenticate.ts';
import type { AdminUser } from '../authenticate.ts';
import { Failure } from '../failure.ts';
import type { AdminServices } from '../services.ts';

/** A console session that began through `login`. It has no token: the provider's claims stand for a while. */
export interface LoginCredentials {
  readonly claims: LoginClaims;
  readonly expiresAt: number;
  readonly refreshToken: string | undefined;
}

const EXPIRED = new Failure('invalid_token', 'the login has expired.');

/** The provider is asked again every few minutes where it can be. */
export const loginCredentials = (claims: LoginClaims, refreshToken: string | undefined, now: number) => ({
  claims,
  refreshToken,
  expiresAt: now + (refreshToken ? 10 * MINUTE : HOUR),
});

export function authenticateLogin(
  { claims, expiresAt }: LoginCredentials,
  services: AdminServices,
): AdminUser | Failure {
  const { signIn, loginClient, clock } = services;
  if (!signIn || !loginClient || clock() >= expiresAt) return EXPIRED;
  const person = signIn.login.personFrom(claims);
  if ('status' in person) return new Failure('invalid_token', person.message);
  return admit({ ...person, client: loginClient }, expiresAt, services);
}

export async function renewLogin(
  earlier: LoginClaims,
  held: string,
  { signIn, clock }: AdminServices,
): Promise<LoginCredentials | Failure> {
  if (!signIn) return EXPIRED;
  const { claims, refreshToken } = await signIn.login.provider.renew(earlier, held);
  if (!('status' in claims)) return loginCredentials(claims, refreshToken, clock());
  return new Failure(claims.status === 503 ? 'issuer_unavailable' : 'sign_in_failed', claims.message);
}
