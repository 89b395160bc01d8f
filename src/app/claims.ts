import type { Config } from '../config/schema.ts';
import type { JsonObject } from '../core/json.ts';
import { KEY_ISSUER } from '../core/principal.ts';
import type { Identity } from '../core/principal.ts';
import { KnownNames } from '../core/problem.ts';
import type { Path, Problem } from '../core/problem.ts';
import { ambiguousClaim, claimOf, identityOf, USUAL_CLAIMS } from '../identity/claims.ts';
import { keyIdentity, resemblesKey } from '../identity/keys/keys.ts';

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
export function identityFrom(claims: JsonObject, config: Config): Identity | Unusable {
  const { issuers } = config;
  const names = issuers.length > 0 ? issuers.map(({ issuer }) => issuer) : [KEY_ISSUER];
  const iss = claims.iss ?? (names.length === 1 ? names[0] : undefined);
  if (iss === KEY_ISSUER) return identityOfKey(typeof claims.sub === 'string' ? claims.sub : '', config);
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

/** Who calls with the key of this name. One that the gate would refuse has no identity. */
export function identityOfKey(name: string, { keys = {} }: Config, now = Date.now()): Identity | Unusable {
  // The message for an unknown name would repeat the key.
  if (resemblesKey(name)) return new Unusable(['sub'], 'this looks like a key', "Give the key's name.");
  const [unknown] = new KnownNames('key', Object.keys(keys)).check([name], []);
  if (unknown) return new Unusable(['sub'], unknown.message, unknown.fix);
  const hasExpired = now >= (keys[name]?.until ?? Infinity);
  return hasExpired
    ? new Unusable(['sub'], `the key ${name} has expired, so it gets invalid_token`)
    : keyIdentity(name);
}
