import type { Config } from '../config/schema.ts';
import type { JsonObject } from '../core/json.ts';
import type { Identity } from '../core/principal.ts';
import type { Path, Problem } from '../core/problem.ts';
import { ambiguousClaim, claimOf, identityOf, USUAL_CLAIMS } from '../identity/claims.ts';

/** What a person gave that cannot be used. The path starts at that input. */
export class Unusable implements Problem {
  readonly path: Path;
  readonly message: string;
  readonly fix: string | undefined;

  constructor(path: Path, message: string, fix?: string) {
    this.path = path;
    this.message = message;
    this.fix = fix;
  }
}

/** Who a token with these claims would be. `iss` may be left out where there is one issuer, and the subject always. */
export function identityFrom(claims: JsonObject, { issuers }: Config): Identity | Unusable {
  const names = issuers.map(({ issuer }) => issuer);
  const iss = claims.iss ?? (names.length === 1 ? names[0] : undefined);
  const options = issuers.find(({ issuer }) => issuer === iss);
  if (!options) {
    const message =
      iss === undefined
        ? 'with several issuers, the claims need an iss'
        : 'the config does not trust this iss';
    return new Unusable(['iss'], message, `Use one of: ${names.join(', ')}.`);
  }
  const ambiguous = ambiguousClaim(claims, options);
  if (ambiguous)
    return new Unusable([], `the claims give ${ambiguous} several values, which the gate refuses`);
  const subs = options.claims.sub ?? USUAL_CLAIMS.sub;
  const [sub = 'sub'] = subs;
  const named = subs.some((name) => claimOf(claims, name) !== undefined);
  const identity = identityOf({ ...claims, iss, ...(!named && { [sub]: 'someone' }) }, options);
  return identity ?? new Unusable([sub], `expected text in ${sub}`, 'Put it in quotes.');
}
