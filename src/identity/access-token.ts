import { SECOND } from '../core/clock.ts';
import { isObject } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Identity } from '../core/principal.ts';
import { ambiguousClaim, audiencesOf, claimOf, identityOf, unmetClaim, USUAL_CLAIMS } from './claims.ts';
import { TokenFault } from './faults.ts';
import type { CheckListener } from './faults.ts';
import type { IssuerOptions } from './options.ts';

export interface Token {
  readonly identity: Identity;
  readonly audiences: readonly string[];
  readonly expiresAt: number;
  readonly size: VerifiedClaims['size'];
  /** The id of its grant, if the gateway issued it. */
  readonly grant?: string;
  /** False once the token must be verified again: it has expired, a key was withdrawn, or its introspection is old. */
  isCurrent(now: number): boolean;
}

/** The claims of a JWT whose signature is good, or of an introspection response. */
export interface VerifiedClaims {
  readonly claims: JsonObject;
  /** The `typ` header of a JWT. */
  readonly type?: unknown;
  /** The claims' approximate size in bytes, for the cache. */
  readonly size: number;
  /** False once the issuer must be asked again, or a signing key has been withdrawn. */
  readonly isFresh: () => boolean;
}

const TOLERANCE_SECONDS = 5;
const TIMES = ['nbf', 'exp'];
/** RFC 9068 section 2.1, and the form that Okta gives it. */
const ACCESS_TYPE = /^(application\/)?(okta-internal-)?at\+jwt$/i;
/** RFC 8725 section 3.11 recommends a `+jwt` type for each new kind of JWT. The rest are issuers' own labels. */
const OTHER_KIND = /\+jwt$|(^|:)(id|refresh|offline|logout|dpop)([ _-]?token)?$/i;
const LABELS = ['typ', 'token_use', 'token_type'];
const ID_TOKEN_CLAIMS = ['nonce', 'at_hash', 'c_hash'];
/** `active` is in every introspection response. A label that names another kind is refused by itself. */
const ACCESS_TOKEN_CLAIMS = ['client_id', 'cid', 'appid', 'active', 'token_use', 'token_type'];

/** The checks that are the same for a JWT and for an opaque token. */
export function accessTokenOf(
  verified: VerifiedClaims,
  tokenIds: readonly string[],
  options: IssuerOptions,
  now: number,
  onPass?: CheckListener,
): Token | TokenFault {
  const { claims, size, isFresh } = verified;
  const lifetimeFault = checkLifetime(claims, now);
  if (lifetimeFault) return lifetimeFault;
  const expiresAt = Number(claims.exp) * SECOND;
  onPass?.('lifetime', `until ${timeOf(claims.exp)}`);

  const ambiguous = ambiguousClaim(claims, options);
  if (ambiguous) return new TokenFault('ambiguous_claim', `several values for ${ambiguous}`, 'one value');
  const named = audiencesOf(claims, options);
  const audiences = options.acceptIdTokens ? named : ruleOutIdToken(verified, named, options);
  const kindFault = checkKind(verified);
  if (kindFault) return kindFault;
  if (audiences instanceof TokenFault) return audiences;
  onPass?.('kind', 'a bearer access token');

  for (const [name, allowed] of Object.entries(options.requiredClaims ?? {})) {
    const value = claimOf(claims, name) ?? null;
    if (unmetClaim(claims, { [name]: allowed }))
      return new TokenFault('required_claim', { [name]: value }, { [name]: allowed });
    onPass?.('required claims', { [name]: value });
  }

  const identity = identityOf(claims, options, tokenIds);
  if (!identity) {
    const names = (options.claims.sub ?? USUAL_CLAIMS.sub).join(' or ');
    return new TokenFault(
      'no_subject',
      `the claims ${Object.keys(claims).join(', ')}`,
      `a string in ${names}`,
    );
  }
  onPass?.('subject', identity.sub);

  const acceptedUntil = expiresAt + TOLERANCE_SECONDS * SECOND;
  const isCurrent = (at: number) => at < acceptedUntil && isFresh();
  return { identity, audiences, expiresAt, size, isCurrent };
}

export function checkAudience({ audiences }: Token, expected: readonly string[]): TokenFault | undefined {
  for (const audience of audiences) if (expected.includes(audience)) return undefined;
  return new TokenFault('audience', audiences, expected);
}

/** RFC 7519 sections 4.1.4 and 4.1.5. jose would check these for JWTs only. */
function checkLifetime(claims: JsonObject, now: number): TokenFault | undefined {
  const { exp, nbf } = claims;
  if (exp === undefined) return new TokenFault('no_expiry', 'no exp', 'an exp claim');
  const odd = TIMES.find((name) => claims[name] !== undefined && !Number.isFinite(claims[name]));
  if (odd) return new TokenFault('bad_time', { [odd]: claims[odd] }, 'seconds since 1970');
  const present = Math.floor(now / SECOND);
  if (Number(nbf) > present + TOLERANCE_SECONDS)
    return new TokenFault('not_yet_valid', `nbf ${timeOf(nbf)}`, `before ${timeOf(present)}`);
  if (Number(exp) <= present - TOLERANCE_SECONDS)
    return new TokenFault('expired', `exp ${timeOf(exp)}`, `after ${timeOf(present)}`);
  return undefined;
}

const otherKind = (seen: unknown) => new TokenFault('not_access_token', seen, 'an access token');

function checkKind({ claims, type }: VerifiedClaims): TokenFault | undefined {
  // RFC 7800. The holder's proof is not checked here, so a stolen token would work.
  if (claims.cnf !== undefined && claims.cnf !== null)
    return new TokenFault('bound', 'a cnf claim', 'no cnf claim');
  if (namesOtherKind(type)) return otherKind({ typ: type });
  const label = LABELS.find((name) => namesOtherKind(claims[name]));
  if (label) return otherKind({ [label]: claims[label] });
  // RFC 8417 section 2.2: logout tokens and other security events.
  return isObject(claims.events) ? otherKind('an events claim') : undefined;
}

/**
 * The audiences at which a token is known not to be an ID token. An ID token may differ from an access token only
 * in that its audience is a client's id (OpenID Connect Core section 2), where a resource's is a URI (RFC 8707).
 */
function ruleOutIdToken(
  { claims, type }: VerifiedClaims,
  audiences: string[],
  options: IssuerOptions,
): string[] | TokenFault {
  const has = (name: string) => claims[name] !== undefined;
  // Some issuers copy the claims of an ID token into access tokens, but those have scopes.
  if (has('scope') || has('scp') || (typeof type === 'string' && ACCESS_TYPE.test(type))) return audiences;
  const sign = ID_TOKEN_CLAIMS.find(has);
  if (sign) return otherKind(`${sign} and no scope, as in an ID token`);
  const forAnother = typeof claims.azp === 'string' && !audiences.includes(claims.azp);
  if (forAnother || ACCESS_TOKEN_CLAIMS.some(has) || audiences.length === 0) return audiences;
  const listsClients = options.claims.audience?.some((name) => USUAL_CLAIMS.client.includes(name));
  const resources = listsClients ? [] : audiences.filter((audience) => URL.canParse(audience));
  if (resources.length > 0) return resources;
  return otherKind(
    `no scope, and the audience ${audiences.join(', ')} may be a client's id, as in an ID token`,
  );
}

const namesOtherKind = (label: unknown) =>
  typeof label === 'string' && OTHER_KIND.test(label) && !ACCESS_TYPE.test(label);

function timeOf(seconds: Json | undefined): string {
  const date = new Date(Number(seconds) * SECOND);
  return Number.isNaN(date.getTime()) ? JSON.stringify(seconds) : date.toISOString();
}
