import { SECOND } from '../core/clock.ts';
import { isObject } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Identity } from '../core/principal.ts';
import { audiencesOf, claimOf, identityOf, USUAL_CLAIMS } from './claims.ts';
import { TokenFault } from './faults.ts';
import type { CheckListener } from './faults.ts';
import type { IssuerOptions } from './options.ts';

export interface Token {
  readonly identity: Identity;
  readonly audiences: readonly string[];
  readonly expiresAt: number;
  readonly size: VerifiedClaims['size'];
  /** False once the token must be verified again: it has expired, a key was withdrawn, or an answer is old. */
  isCurrent(now: number): boolean;
}

/** What an issuer has vouched for, by its signature or by its answer. */
export interface VerifiedClaims {
  readonly claims: JsonObject;
  /** The `typ` header of a JWT. */
  readonly type?: unknown;
  /** About as many bytes as the claims take. */
  readonly size: number;
  readonly stands: (now: number) => boolean;
}

const TOLERANCE_SECONDS = 5;
const TIMES = ['iat', 'nbf', 'exp'];
/** RFC 9068 section 2.1, and the form that Okta gives it. */
const ACCESS_TYPE = /^(application\/)?(okta-internal-)?at\+jwt$/i;
/** RFC 8725 section 3.11 recommends a `+jwt` type for each new kind of JWT. The rest are issuers' own labels. */
const OTHER_KIND = /\+jwt$|(^|:)(id|refresh|offline|logout|dpop)([ _-]?token)?$/i;
const LABELS = ['typ', 'token_use', 'token_type'];
const ID_TOKEN_CLAIMS = ['nonce', 'at_hash', 'c_hash'];

/** The checks that are the same for a JWT and for an opaque token. */
export function accessTokenOf(
  statement: VerifiedClaims,
  options: IssuerOptions,
  now: number,
  witness?: CheckListener,
): Token | TokenFault {
  const { claims, size, stands } = statement;
  const untimely = checkLifetime(claims, now);
  if (untimely) return untimely;
  const expiresAt = Number(claims.exp) * SECOND;
  witness?.('lifetime', `until ${timeOf(claims.exp)}`);

  const unfit = checkKind(statement);
  if (unfit) return unfit;
  witness?.('kind', 'a bearer access token');

  for (const [name, allowed] of Object.entries(options.requiredClaims ?? {})) {
    const value = claimOf(claims, name) ?? null;
    if (!allowed.some((each) => (Array.isArray(value) ? value.includes(each) : value === each)))
      return new TokenFault('required_claim', { [name]: value }, { [name]: allowed });
    witness?.('required claims', { [name]: value });
  }

  const identity = identityOf(claims, options);
  if (!identity) {
    const names = (options.claims.sub ?? USUAL_CLAIMS.sub).join(' or ');
    return new TokenFault(
      'no_subject',
      `the claims ${Object.keys(claims).join(', ')}`,
      `a string in ${names}`,
    );
  }
  witness?.('subject', identity.sub);

  const lastsUntil = expiresAt + TOLERANCE_SECONDS * SECOND;
  const isCurrent = (at: number) => at < lastsUntil && stands(at);
  return { identity, audiences: audiencesOf(claims, options), expiresAt, size, isCurrent };
}

export function checkAudience({ audiences }: Token, expected: readonly string[]): TokenFault | undefined {
  for (const audience of audiences) if (expected.includes(audience)) return undefined;
  return new TokenFault('audience', audiences, expected);
}

/** RFC 7519 sections 4.1.4 to 4.1.6. A property test holds this to jose's verdict. */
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

function checkKind({ claims, type }: VerifiedClaims): TokenFault | undefined {
  const other = (seen: unknown) => new TokenFault('not_access_token', seen, 'an access token');
  // RFC 7800. The holder's proof is not checked here, so a stolen token would work.
  if (claims.cnf !== undefined && claims.cnf !== null)
    return new TokenFault('bound', 'a cnf claim', 'no cnf claim');
  const typed = typeof type === 'string' && ACCESS_TYPE.test(type);
  if (!typed && namesOtherKind(type)) return other({ typ: type });
  const label = LABELS.find((name) => namesOtherKind(claims[name]));
  if (label) return other({ [label]: claims[label] });
  // RFC 8417 section 2.2: logout tokens and other security events.
  if (isObject(claims.events)) return other('an events claim');
  // Some issuers copy these into access tokens, but those have scopes.
  const scoped = typed || claims.scope !== undefined || claims.scp !== undefined;
  const sign = !scoped && ID_TOKEN_CLAIMS.find((name) => claims[name] !== undefined);
  return sign ? other(`${sign} and no scope, as in an ID token`) : undefined;
}

const namesOtherKind = (label: unknown) =>
  typeof label === 'string' && OTHER_KIND.test(label) && !ACCESS_TYPE.test(label);

function timeOf(seconds: Json | undefined): string {
  const date = new Date(Number(seconds) * SECOND);
  return Number.isNaN(date.getTime()) ? JSON.stringify(seconds) : date.toISOString();
}
