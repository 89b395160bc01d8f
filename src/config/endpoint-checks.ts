import { KINDS } from '../core/capability.ts';
import { didYouMean } from '../core/problem.ts';
import type { Problem } from '../core/problem.ts';
import { directoriesOf } from '../endpoint/naming/directory.ts';
import type { NamingSource } from '../endpoint/naming/directory.ts';
import { addressesOf, adminAudiences } from './schema.ts';
import type { Config } from './schema.ts';

/** The URLs of endpoints and upstreams, and the members behind them. */
export function* checkAddresses(config: Config): Iterable<Problem> {
  const upstreams = Object.keys(config.upstreams);
  const addresses = addressesOf(config);
  const paths = new Map<string, string>();
  for (const { name, isEndpoint, members, path, audiences } of addresses) {
    const what = isEndpoint ? 'endpoint' : 'upstream';
    const at = [`${what}s`, name];
    if (paths.has(path))
      yield { path: [...at, 'path'], message: `${paths.get(path)} has the path ${path} too` };
    paths.set(path, `the ${what} ${name}`);
    if (/^\/admin(\/|$)/i.test(path))
      yield {
        path: [...at, 'path'],
        message: 'the admin API has /admin',
        fix: `Give this ${what} another path.`,
      };
    if (audiences.some((audience) => adminAudiences(config).includes(audience))) {
      const message = `an ${what} must not share an audience with the admin API, or an agent's token could approve`;
      yield { path: [...at, 'audiences'], message };
    }
    if (isEndpoint && upstreams.includes(name))
      yield {
        path: at,
        atKey: true,
        message: 'an upstream has this name too',
        fix: 'Rename the endpoint; its path can stay.',
      };
    for (const [index, member] of members.entries()) {
      if (!upstreams.includes(member))
        yield {
          path: [...at, 'upstreams', index],
          message: `there is no upstream ${member}`,
          fix: didYouMean(member, upstreams),
        };
    }
  }
  for (const name of upstreams.filter((each) => !addresses.some(({ members }) => members.includes(each)))) {
    const fix = 'Give it a path, or list it under the upstreams of an endpoint.';
    yield { path: ['upstreams', name, 'path'], message: 'no URL leads to this upstream', fix, warning: true };
  }
}

/** The names that endpoints give to their members' capabilities. */
export function* checkNames(source: NamingSource): Iterable<Problem> {
  const directories = [...directoriesOf(source).values()];
  for (const [upstream, tables] of source.policy.grants.upstreams) {
    const isMember = directories.some(({ members }) => members.has(upstream));
    for (const kind of KINDS) {
      for (const entry of tables[kind].entries) {
        for (const key of (['as', 'description'] as const).filter((each) => entry[each] !== undefined)) {
          const path = [...entry.path, key];
          if (kind === 'resource' || entry.key.includes('*'))
            yield { path, message: `${key} needs an entry that names one tool or prompt` };
          else if (!isMember)
            yield {
              path,
              message: `${key} holds only in endpoints, and ${upstream} is in none`,
              warning: true,
            };
        }
      }
    }
  }
  // Two endpoints with the same members have the same problems.
  const found = directories.flatMap(({ problems }) => problems);
  yield* new Map(found.map((problem) => [JSON.stringify(problem), problem])).values();
}
