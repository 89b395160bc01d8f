import { routeShape } from '../gate/options.ts';
import { capabilityShape, policyShape } from '../policy/options.ts';
import type { GuardOptions } from '../policy/options.ts';
import type { Config } from './schema.ts';

/** How an issuer's tokens become principals. The rest says how to reach the issuer, and may hold secrets. */
const ISSUER_KEYS = [
  'issuer',
  'claims',
  'requiredClaims',
  'acceptIdTokens',
  'trustEmail',
  'scopeAliases',
  'scopePrefix',
  'samePeopleAs',
];
const UPSTREAM_KEYS = Object.keys({ ...routeShape, ...capabilityShape });

const pick = (settings: object, keys: readonly string[]) =>
  Object.fromEntries(Object.entries(settings).filter(([key]) => keys.includes(key)));

/**
 * The settings that decide who may do what, as JSON text that parses to what `compilePolicy` takes. `flags` is
 * the guard of `serve`'s flags. Settings are picked by name, so a new secret cannot get in by default.
 */
export function policySnapshot(config: Config, flags: GuardOptions | undefined): string {
  const { publicUrl, issuers, admin, upstreams } = config;
  const snapshot = {
    v: 1,
    publicUrl,
    issuers: issuers.map((issuer) => pick(issuer, ISSUER_KEYS)),
    admin: admin && pick(admin, ['clients', 'audiences']),
    ...pick(config, Object.keys(policyShape)),
    flags,
    upstreams: Object.fromEntries(
      Object.entries(upstreams).map(([name, upstream]) => [name, pick(upstream, UPSTREAM_KEYS)]),
    ),
  };
  return `${JSON.stringify(snapshot, undefined, 1)}\n`;
}
