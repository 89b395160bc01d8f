import { relative } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { identityFrom, Unusable } from '../../app/claims.ts';
import type { Loaded } from '../../config/load.ts';
import { isObject } from '../../core/json.ts';
import type { Identity } from '../../core/principal.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import { comparePolicies } from '../../policy/analysis/compare.ts';
import type { ChangeLocation } from '../../policy/analysis/compare.ts';
import { candidateCapabilities } from '../../policy/analysis/candidates.ts';
import { questionOf } from './inputs.ts';
import type { CallInput } from './inputs.ts';
import { reportCall, usableBy } from './report.ts';

export type ChangeReport = ReturnType<typeof reportChanges>;
export type OwnChanges = ReturnType<typeof reportOwnChanges>;

/** What putting `after` in the place of `before` does. */
export function reportChanges(before: Loaded, after: Loaded) {
  const versionOf = ({ policy, config }: Loaded) => ({ policy, rules: config.rules });
  const locate = ({ side, path }: ChangeLocation) => ({ before, after })[side].locate(path, true);
  const offered = new Map([...after.lock].map(([name, { definitions }]) => [name, definitions]));
  const changes = comparePolicies([versionOf(before), versionOf(after)], offered);
  return {
    before: before.file,
    after: after.file,
    changes: changes.map(({ place, rules, ...change }) => ({
      ...locate(place),
      ...change,
      rules: rules?.map(locate),
    })),
    otherSettings: [
      ...differingKeys(before.config, after.config, []),
      ...(movesData(before, after) ? ['dataDir'] : []),
    ],
  };
}

/** What the change does to one caller, whom the earlier file may read differently or not trust at all. */
export function reportOwnChanges(
  before: Loaded,
  after: Loaded,
  identity: Identity,
  call: CallInput | undefined,
) {
  const earlier = identityFrom({ ...identity.claims, iss: identity.issuer }, before.config);
  const upstreams = new Set([before, after].flatMap(({ config }) => Object.keys(config.upstreams)));
  const [had = new Set<string>(), has = new Set<string>()] = [before, after].map((loaded) => {
    const who = loaded === before ? earlier : identity;
    const usable = [...upstreams].flatMap((name) => {
      if (who instanceof Unusable || !loaded.policy.grants.upstreams.has(name)) return [];
      const offered = after.lock.get(name)?.definitions;
      const candidates = candidateCapabilities([before.policy, after.policy], name, offered);
      return usableBy(loaded, who, name, candidates);
    });
    return new Set(usable.map(({ upstream, capability }) => `${upstream}: ${capability}`));
  });
  const question = call && questionOf(call, { ...before, lock: after.lock });
  const askable = question && !(question instanceof Unusable) && !(earlier instanceof Unusable);
  return {
    gains: [...has.difference(had)],
    loses: [...had.difference(has)],
    callBefore: askable ? reportCall(before, earlier, question) : undefined,
  };
}

/** The same relative `dataDir` in a copy that lies in another folder is no change. */
const movesData = (before: Loaded, after: Loaded) =>
  before.config.dataDir !== after.config.dataDir &&
  relative(before.folder, before.config.dataDir) !== relative(after.folder, after.config.dataDir);

const COMPARED = new RegExp(
  `^(roles|rules|guards|dataDir|upstreams\\.[^.]+\\.(${Object.values(PLURAL).join('|')}))$`,
);

/** The keys of the settings that differ. Their values are left out, since they may be secrets. */
function differingKeys(before: unknown, after: unknown, path: readonly string[]): string[] {
  if (COMPARED.test(path.join('.'))) return [];
  if (!isObject(before) || !isObject(after)) return isDeepStrictEqual(before, after) ? [] : [path.join('.')];
  return Object.keys({ ...before, ...after }).flatMap((key) =>
    differingKeys(before[key], after[key], [...path, key]),
  );
}
