import { Unusable } from '../../app/claims.ts';
import type { Loaded } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { capabilityLabel, KINDS, parseCapabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Identity } from '../../core/principal.ts';
import { didYouMean, KnownNames } from '../../core/problem.ts';
import type { Path } from '../../core/problem.ts';
import { directoriesOf } from '../../endpoint/naming/directory.ts';
import type { Owned } from '../../gate/settings.ts';
import { exactValue, parseJson } from '../../mcp/json/read.ts';
import type { PinCheck } from '../../policy/evaluate/authorize.ts';
import type { CallExplanation, Question } from '../../policy/evaluate/explain.ts';
import { isPinnable, keyOf } from '../../upstream/pinning/digest.ts';
import { SkillFiles } from '../../upstream/pinning/skill-files.ts';

/** A message and its `params` stand around the arguments. */
const ENVELOPE_DEPTH = 2;

/** Reads a JSON object as the gate reads a call's arguments. */
export function readObject(text: string, { limits }: Config, path: Path): JsonObject | Unusable {
  const parsed = parseJson(text, limits.depth - ENVELOPE_DEPTH, limits.values);
  if (parsed === 'too many values')
    return new Unusable(path, 'this has more values than limits.values allows');
  if (parsed === 'repeated key') return new Unusable(path, 'a key is given twice, which the gate refuses');
  if (parsed === 'too deep') return new Unusable(path, 'this is nested deeper than limits.depth allows');
  const value = parsed === 'not JSON' ? undefined : exactValue(text, parsed);
  return isObject(value)
    ? value
    : new Unusable(path, 'expected a JSON object', 'Write it as {"id": 7}, with double quotes.');
}

/** What in a set of claims counts for less than its author may think. */
export function doubtsAbout({ email, domain, client, unverified, claims, overage }: Identity): string[] {
  return [
    unverified.email && !email && 'the email gives no role, since the claims do not say email_verified: true',
    unverified.domain && !domain && 'the domain gives no role, since email_verified is false',
    claims.domain && !unverified.domain && 'a domain is read from the claim hd, not from domain',
    claims.client && !client && 'a client is read from the claim client_id, not from client',
    claims.scopes && !claims.scope && !claims.scp && 'scopes are read from the claim scope, not from scopes',
    overage.length > 0 &&
      `the issuer left out ${overage.join(', ')}, so each deny rule and guard on that applies`,
  ].filter((doubt): doubt is string => typeof doubt === 'string' && doubt !== '');
}

export interface CallInput {
  readonly call: string;
  readonly upstream?: string | undefined;
  /** JSON text. */
  readonly args?: string | undefined;
  readonly marks?: readonly string[] | undefined;
  /** A result as JSON text, or the plain text of one. */
  readonly result?: string | undefined;
}

export function questionOf(given: CallInput, loaded: Loaded): Question | Unusable {
  const owned = ownerOf(parseCapabilityLabel(given.call), given.upstream, loaded);
  if (owned instanceof Unusable) return owned;
  const { upstream, capability } = owned;
  const unknown = checkUpstream(upstream, loaded);
  if (unknown) return unknown;
  if (given.args !== undefined && capability.kind === 'resource')
    return new Unusable(['args'], 'a resource takes no arguments', 'Put the values in its URI.');
  const args = readObject(given.args ?? '{}', loaded.config, ['args']);
  if (args instanceof Unusable) return args;
  return {
    upstream,
    capability,
    args,
    marks: new Set(given.marks),
    result: given.result === undefined ? undefined : sampleResult(given.result, loaded.config),
    pins: lockedPins(upstream, loaded),
  };
}

function sampleResult(text: string, config: Config): JsonObject {
  const parsed = readObject(text, config, []);
  return parsed instanceof Unusable ? { content: [{ type: 'text', text }] } : parsed;
}

export function checkUpstream(name: string, { config }: Loaded): Unusable | undefined {
  const [problem] = new KnownNames('upstream', Object.keys(config.upstreams)).check([name], ['upstream']);
  return problem && new Unusable(problem.path, problem.message, problem.fix);
}

/**
 * A name is taken as an endpoint's or as an upstream's own. Without `named`, it is the endpoints' declared name, or
 * else that of the only upstream, or of the only one that declares it.
 */
function ownerOf(capability: Capability, named: string | undefined, loaded: Loaded): Owned | Unusable {
  const { upstreams } = loaded.policy.grants;
  const directories = directoriesOf(loaded);
  const directory = named === undefined ? undefined : directories.get(named);
  if (directory) {
    const fix = 'The gateway answers policy_denied. To learn why, name the upstream that you mean.';
    return (
      directory.ownerOf(capability) ?? new Unusable(['upstream'], `no member of ${named} has this name`, fix)
    );
  }
  if (named !== undefined) return { upstream: named, capability };
  const isDeclared = ({ upstream, capability: own }: Owned) =>
    typeof upstreams.get(upstream)?.[own.kind].requirementOf(own) === 'object';
  const merged = [...directories.values()].flatMap((each) => each.ownerOf(capability) ?? []);
  const direct = [...upstreams.keys()].map((upstream) => ({ upstream, capability }));
  const found =
    [merged.filter(isDeclared), direct.filter(isDeclared), merged].find(({ length }) => length > 0) ?? direct;
  const names = [...new Set(found.map(({ upstream }) => upstream))];
  return names.length === 1 && found[0]
    ? found[0]
    : new Unusable(['upstream'], 'name the upstream', `Use one of: ${names.join(', ')}.`);
}

/** The names that endpoints give to a capability, where they are not its own. */
export function publicNamesOf({ upstream, capability }: Owned, loaded: Loaded): string[] {
  const names = directoriesOf(loaded)
    .values()
    .map((directory) => directory.nameOf(upstream, capability) ?? capability.name);
  return [...new Set(names)].flatMap((name) =>
    name === capability.name ? [] : capabilityLabel({ ...capability, name }),
  );
}

/** What a gateway that has seen no drift makes of the lock file. */
function lockedPins(upstream: string, { lock }: Loaded): PinCheck | undefined {
  const pinned = lock.get(upstream)?.definitions;
  if (!pinned) return undefined;
  const statusOf: PinCheck['statusOf'] = (wanted) => {
    if (!isPinnable(wanted)) return new SkillFiles(pinned).statusOf(wanted.name) ?? 'pinned';
    return pinned.some(({ capability }) => keyOf(capability) === keyOf(wanted)) ? 'pinned' : 'unpinned';
  };
  return { statusOf };
}

/** For a call that is refused because its name is unknown. */
export function likelyCall(
  { reason, capability, upstream }: CallExplanation,
  { policy, lock }: Loaded,
): string | undefined {
  const tables = policy.grants.upstreams.get(upstream);
  if (!tables || (reason !== 'undeclared_capability' && reason !== 'definition_changed')) return undefined;
  const known = KINDS.flatMap((kind) =>
    tables[kind].entries.map(({ key }) => capabilityLabel({ kind, name: key })),
  );
  const offered = lock.get(upstream)?.definitions.map((each) => capabilityLabel(each.capability)) ?? [];
  const prefixed = known.find(
    (label) => label === `prompt:${capability}` || label === `resource:${capability}`,
  );
  if (prefixed) return `Did you mean "${prefixed}"?`;
  const names = [...known, ...offered];
  return names.includes(capability) ? undefined : didYouMean(capability, names);
}
