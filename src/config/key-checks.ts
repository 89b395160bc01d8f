import { DAY } from '../core/clock.ts';
import { KnownNames, warning } from '../core/problem.ts';
import type { Path, Problem } from '../core/problem.ts';
import { REPORT_PATH, REPORT_PERMISSION } from '../core/wrap-names.ts';
import { addressesOf } from './schema.ts';
import type { Config } from './schema.ts';

const NOTICE = 7 * DAY;

/** What is wrong with the keys beside the rest of the config, or at the time `now`. */
export function* checkKeys(config: Config, now: number): Iterable<Problem> {
  const { keys, issuers, roles, upstreams, admin } = config;
  if (issuers.length === 0 && !keys) {
    const fix = 'Add "issuers", or run "gatehouse key NAME" and add the entry that it prints.';
    yield { path: ['issuers'], message: 'name at least one issuer or key', fix };
  } else if (issuers.length === 0 && admin) {
    const fix = 'Add the issuer at which operators sign in.';
    yield {
      path: ['admin'],
      atKey: true,
      message: 'the admin API takes no keys, so it needs an issuer',
      fix,
    };
  }
  if (!keys) return;
  yield* checkReportingKeys(config);
  const knownRoles = new KnownNames('role', Object.keys(roles));
  const knownUpstreams = new KnownNames('upstream', Object.keys(upstreams));
  const knownIssuers = new KnownNames(
    'issuer',
    issuers.map(({ issuer }) => issuer),
  );
  const holders = new Map<string, string>();
  for (const [name, key] of Object.entries(keys)) {
    const at = (...path: (string | number)[]) => ['keys', name, ...path];
    yield* knownRoles.check(key.role, at('role'));
    yield* knownUpstreams.check(key.upstreams, at('upstreams'));
    yield* knownIssuers.check(key.owner && [key.owner.issuer], at('owner', 'issuer'));
    for (const [index, digest] of key.sha256.entries()) {
      const holder = holders.getOrInsert(digest, name);
      if (holder !== name)
        yield { path: at('sha256', index), message: `the key ${holder} has this digest too` };
    }
    yield* checkUntil(key.until, now, at('until'), 'key', name);
  }
}

/** Warns of an `until` that is past or near. */
export function checkUntil(
  until: number | undefined,
  now: number,
  path: Path,
  noun: string,
  name: string,
): Problem[] {
  if (until === undefined || until > now + NOTICE) return [];
  const message = `the ${noun} ${name} ${until > now ? 'expires' : 'expired'} at ${new Date(until).toISOString()}`;
  return [warning(path, message, `Set a later until, or remove the ${noun}.`)];
}

/** The keys of `gatehouse wrap --remote-control`. */
function* checkReportingKeys(config: Config): Iterable<Problem> {
  const { keys = {}, roles, admin } = config;
  let isReporting = false;
  for (const [name, { role, owner }] of Object.entries(keys)) {
    const held = new Set(role.flatMap((each) => roles[each] ?? []));
    if (!held.has(REPORT_PERMISSION)) continue;
    isReporting = true;
    const path = ['keys', name];
    if (held.size > 1) {
      const message = `a key that holds ${REPORT_PERMISSION} may hold nothing else, since an agent could read it`;
      yield { path: [...path, 'role'], message, fix: 'Give it a role of its own.' };
    }
    if (!owner) {
      const message = "a wrap's key needs an owner, or its holder could approve their own calls";
      yield { path, atKey: true, message, fix: 'Add "owner: { issuer: ..., sub: ... }".' };
    }
    if (!admin)
      yield { path, atKey: true, message: 'a wrap reports to the console', fix: 'Add an admin section.' };
  }
  for (const { name, isEndpoint, path } of isReporting ? addressesOf(config) : []) {
    if (!path.startsWith(`${REPORT_PATH}/`)) continue;
    const what = isEndpoint ? 'endpoint' : 'upstream';
    const fix = `Give this ${what} another path.`;
    yield { path: [`${what}s`, name, 'path'], message: `wraps report to ${REPORT_PATH}`, fix };
  }
}
