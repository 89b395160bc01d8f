import type { JsonObject } from './json.ts';

/** The issuer of every principal that calls with one of the config's `keys`. */
export const KEY_ISSUER = 'gatehouse:key';

/** Who did something, in the words of audit records, runs and approvals. */
export interface Actor {
  readonly issuer: string;
  readonly sub: string;
  /** Set only when the issuer says that it is verified. */
  readonly email?: string | undefined;
  readonly domain?: string | undefined;
  readonly client?: string | undefined;
}

/** What a verified token says, before any policy is applied. */
export interface Identity extends Actor {
  readonly scopes: readonly string[];
  readonly claims: JsonObject;
  /** Stated by the token but not vouched for. These count for rules that narrow, never for a grant. */
  readonly unverified: { readonly email?: string | undefined; readonly domain?: string | undefined };
  /** Claims that the issuer left out because they were too long. */
  readonly overage: readonly string[];
  /** The token's `jti`, or a keyed digest of it. A `Principal` has none, since a person's tokens share one. */
  readonly tokenId?: string | undefined;
  /** The token's digests under earlier secrets, so that a control on one outlasts a rotation. */
  readonly earlierTokenIds?: readonly string[] | undefined;
}

export interface Principal extends Actor {
  readonly roles: readonly string[];
  readonly permissions: readonly string[];
  readonly scopes: readonly string[];
  /** Whether the principal holds this permission or `*`. */
  readonly can: (permission: string) => boolean;
}

export function createPrincipal(fields: Omit<Principal, 'can'>): Principal {
  const { issuer, sub, email, domain, client, roles, permissions, scopes } = fields;
  const held = new Set(permissions);
  const can = (permission: string) => held.has(permission) || held.has('*');
  // Hooks are handed the principal, which later requests share.
  for (const list of [roles, permissions, scopes]) Object.freeze(list);
  // A spread would give each principal a hidden class of its own, and slow every read of one.
  return Object.freeze({ issuer, sub, email, domain, client, roles, permissions, scopes, can });
}

export function actorOf({ issuer, sub, email, domain, client }: Actor): Actor {
  return { issuer, sub, email, domain, client };
}

/** One string per person or machine. An issuer is a URI, so it holds no space. */
export function principalKey({ issuer, sub }: Pick<Actor, 'issuer' | 'sub'>): string {
  return `${issuer} ${sub}`;
}
