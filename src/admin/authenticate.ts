import { KEY_ISSUER } from '../core/principal.ts';
import type { Identity, Principal } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import { Failure, failureOf } from './failure.ts';
import type { AdminServices } from './services.ts';
import type { Right } from './types.ts';

/** The holder of a good admin token. */
export interface AdminUser {
  readonly identity: Identity;
  readonly principal: Principal;
  readonly may: Readonly<Record<Right, boolean>>;
  readonly expiresAt: number;
}

const refused = (why: string) => new Failure('invalid_token', `the token is refused: ${why}.`);

/** The one check of an admin token, whether it was sent, pasted, kept in a cookie or fetched at sign-in. */
export async function authenticate(
  authorization: string | undefined,
  services: AdminServices,
): Promise<AdminUser | Failure> {
  const { settings, audiences } = services;
  const token = await settings().tokens.verify(authorization, audiences);
  if (token instanceof Refusal) return failureOf(token);
  const { identity, expiresAt } = token;
  const { endpoints } = settings();

  if (identity.issuer === KEY_ISSUER) return refused('a key is never an admin token');
  // An agent holds the tokens that an upstream takes, and must never approve or unpause itself.
  for (const endpoint of endpoints.values()) {
    if (endpoint.audiences.some((audience) => token.audiences.includes(audience)))
      return refused('it is meant for an MCP server too');
  }
  return admit(identity, expiresAt, services);
}

/** What someone may do whose token or login is good. */
export function admit(
  identity: Identity,
  expiresAt: number,
  { settings, options, permissions }: AdminServices,
): AdminUser | Failure {
  if (identity.client === undefined || !options.clients.includes(identity.client))
    return refused('its client is not in admin.clients');

  const { principal, denying } = settings().policy.resolve(identity);
  if (denying.length > 0) return new Failure('forbidden', 'a rule denies you all access.');
  const may = {
    view: principal.can(permissions.view),
    approve: principal.can(permissions.approve),
    operate: principal.can(permissions.operate),
  };
  return { identity, principal, may, expiresAt };
}
