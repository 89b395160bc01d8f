import type { JsonObject } from '../../core/json.ts';
import type { Identity } from '../../core/principal.ts';
import { ambiguousClaim, claimOf, identityOf, overageOf, unmetClaim } from '../../identity/claims.ts';
import type { IssuerOptions } from '../../identity/options.ts';
import { SignInFailure } from '../failure.ts';
import { TOKEN_CLAIMS } from '../options.ts';

/** What the provider said of a person. It is kept as it came, so that the config in force decides what it means. */
export interface LoginClaims {
  readonly issuer: string;
  readonly idToken: JsonObject;
  readonly userInfo: JsonObject;
}

const refused = (why: string) => new SignInFailure(403, `your login cannot be used here: ${why}.`);

const aboutPerson = <Value>(claims: Readonly<Record<string, Value>> = {}) =>
  Object.fromEntries(Object.entries(claims).filter(([name]) => !TOKEN_CLAIMS.has(name)));

/** Who has logged in, with no client, scopes or token id. `required` is `login.requiredClaims`. */
export function personFrom(
  { issuer, idToken, userInfo }: LoginClaims,
  issuers: readonly IssuerOptions[],
  required: readonly string[],
): Identity | SignInFailure {
  const options = issuers.find((each) => each.issuer === issuer);
  if (!options) return refused('its issuer is no longer trusted');
  const claims = aboutPerson({ ...userInfo, ...idToken });
  // Userinfo vouches only for its own address.
  if (claims.email !== (userInfo.email ?? claims.email) && !('email_verified' in idToken))
    delete claims.email_verified;
  const ambiguous = ambiguousClaim(claims, options);
  if (ambiguous) return refused(`it has several values for the claim ${ambiguous}`);
  const unmet = unmetClaim(claims, aboutPerson(options.requiredClaims));
  if (unmet) return refused(`its claim ${unmet} is not one that is accepted`);
  // The policy already treats a claim that was left out for its length as one that may hold anything.
  const overage = overageOf(claims);
  const missing = required.find((name) => claimOf(claims, name) === undefined && !overage.includes(name));
  if (missing) return refused(`it lacks the claim ${missing}`);
  const identity = identityOf(claims, options, []);
  return identity ? { ...identity, client: undefined, scopes: [] } : refused('it names no subject');
}
