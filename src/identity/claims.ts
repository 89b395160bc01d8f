import { isDeepStrictEqual } from 'node:util';
import { readingsOfClaim } from '../core/claim-path.ts';
import { isObject } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Identity } from '../core/principal.ts';
import type { IssuerOptions } from './options.ts';

/** The claims that hold each field, unless the issuer's `claims` setting names others. */
export const USUAL_CLAIMS = {
  sub: ['sub'],
  email: ['email'],
  emailVerified: ['email_verified'],
  domain: ['hd'],
  client: ['client_id', 'azp', 'cid', 'appid'],
  audience: ['aud'],
};

/** OpenID Connect's scopes belong to no resource, so they never take `scopePrefix`. */
const OPENID_SCOPES = new Set(['openid', 'profile', 'email', 'offline_access']);

export const claimOf = (claims: JsonObject, name: string): Json | undefined =>
  readingsOfClaim(claims, name)[0];

/** A claim that the issuer's settings name, and for which the token has different values under two splits of the name. */
export function ambiguousClaim(claims: JsonObject, options: IssuerOptions): string | undefined {
  const named = [...Object.values(options.claims), Object.keys(options.requiredClaims ?? {})];
  return named.flat().find((name) => {
    const [first, ...others] = readingsOfClaim(claims, name);
    return others.some((other) => !isDeepStrictEqual(other, first));
  });
}

/** The first of these claims that has none of its allowed values. */
export function unmetClaim(
  claims: JsonObject,
  required: IssuerOptions['requiredClaims'] = {},
): string | undefined {
  return Object.entries(required).find(([name, allowed]) => {
    const value = claimOf(claims, name);
    return !allowed.some((each) => (Array.isArray(value) ? value.includes(each) : value === each));
  })?.[0];
}

function firstOf(claims: JsonObject, names: readonly string[]): Json | undefined {
  for (const name of names) {
    const value = claimOf(claims, name);
    if (value !== undefined && value !== '') return value;
  }
  return undefined;
}

function textOf(claims: JsonObject, names: readonly string[]): string | undefined {
  const value = firstOf(claims, names);
  // Some issuers number their users and clients. A larger number may have been rounded to another's.
  if (Number.isSafeInteger(value)) return `${Number(value)}`;
  return typeof value === 'string' ? value : undefined;
}

/** The identity that a verified token's claims state, or `undefined` if they have no subject. */
export function identityOf(
  claims: JsonObject,
  options: IssuerOptions,
  tokenIds: readonly string[] = strings(claims.jti),
): Identity | undefined {
  const names = options.claims;
  const sub = textOf(claims, names.sub ?? USUAL_CLAIMS.sub);
  // Half a surrogate pair is lost in UTF-8, where two such subjects would become one.
  if (!sub?.isWellFormed()) return undefined;

  const email = textOf(claims, names.email ?? USUAL_CLAIMS.email);
  const domain = textOf(claims, names.domain ?? USUAL_CLAIMS.domain);
  const flag = firstOf(claims, names.emailVerified ?? USUAL_CLAIMS.emailVerified);
  const denied = says(flag, 'false') || says(claims.email_verified, 'false');
  const verified = !denied && (flag === undefined ? options.trustEmail : says(flag, 'true'));
  return {
    issuer: options.issuer,
    sub,
    email: verified ? email : undefined,
    domain: denied ? undefined : domain,
    client: textOf(claims, names.client ?? USUAL_CLAIMS.client),
    scopes: scopesOf(claims, options),
    claims,
    unverified: { email, domain },
    overage: overageOf(claims),
    tokenId: tokenIds[0],
    earlierTokenIds: tokenIds.slice(1),
  };
}

export function audiencesOf(claims: JsonObject, options: IssuerOptions): string[] {
  return strings(firstOf(claims, options.claims.audience ?? USUAL_CLAIMS.audience));
}

function scopesOf(claims: JsonObject, options: IssuerOptions): string[] {
  const { scopeAliases: aliases, scopePrefix: prefix, claims: names } = options;
  let scopes = names.scopes
    ? words(firstOf(claims, names.scopes))
    : words(claims.scope).concat(words(claims.scp));
  if (aliases) scopes = scopes.flatMap((each) => (Object.hasOwn(aliases, each) && aliases[each]) || each);
  if (prefix)
    scopes = scopes.map((each) =>
      each.startsWith(prefix) || OPENID_SCOPES.has(each) ? each : prefix + each,
    );
  return scopes.length > 1 ? [...new Set(scopes)] : scopes;
}

/** Some issuers put their booleans in strings. */
const says = (value: Json | undefined, word: 'true' | 'false') =>
  (typeof value === 'boolean' || typeof value === 'string') && `${value}`.toLowerCase() === word;

const strings = (value: Json | undefined) =>
  (Array.isArray(value) ? value : [value]).filter((each) => typeof each === 'string');

const words = (value: Json | undefined) =>
  value === undefined ? [] : strings(value).join(' ').split(' ').filter(Boolean);

/** OpenID Connect Core 5.6.2, and the `hasgroups` flag that stands for it where a token must stay short. */
export function overageOf({ _claim_names: names, hasgroups }: JsonObject): string[] {
  return [...(isObject(names) ? Object.keys(names) : []), ...(hasgroups ? ['groups'] : [])];
}
