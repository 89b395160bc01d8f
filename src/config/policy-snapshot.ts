import { memberShape } from '../endpoint/options.ts';
import { routeShape } from '../gate/options.ts';
import { keyIdOf } from '../identity/options.ts';
import type { KeyOptions } from '../identity/options.ts';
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
const UPSTREAM_KEYS = [...Object.keys({ ...routeShape, ...memberShape, ...capabilityShape }), 'links'];

const pick = (settings: object, keys: readonly string[]) =>
  Object.fromEntries(Object.entries(settings).filter(([key]) => keys.includes(key)));

/** A key's digests are cut to the ids that records show, which is enough to tell that one was added or removed. */
const snapshotOfKey = ({ sha256, ...settings }: KeyOptions) => ({ ...settings, ids: sha256.map(keyIdOf) });

/**
 * The settings that decide who may do what, as JSON text that parses to what `compilePolicy` takes. `flags` is
 * the guard of `serve`'s flags. Settings are picked by name, so a new secret cannot get in by default.
 */
export function policySnapshot(config: Config, flags: GuardOptions | undefined): string {
  const { publicUrl, issuers, keys, admin, endpoints, upstreams } = config;
  const snapshot = {
    v: 1,
    publicUrl,
    issuers: issuers.map((issuer) => pick(issuer, ISSUER_KEYS)),
    keys: keys && Object.fromEntries(Object.entries(keys).map(([name, key]) => [name, snapshotOfKey(key)])),
    admin: admin && pick(admin, ['clients', 'audiences']),
    ...pick(config, Object.keys(policyShape)),
    flags,
    endpoints,
    upstreams: Object.fromEntries(
      Object.entries(upstreams).map(([name, upstream]) => [name, pick(upstream, UPSTREAM_KEYS)]),
    ),
  };
  return `${JSON.stringify(snapshot, undefined, 1)}\n`;
}
