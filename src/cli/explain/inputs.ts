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
}

export function questionOf(given: CallInput, loaded: Loaded): Question | Unusable {
  const capability = parseCapabilityLabel(given.call);
  const upstream = given.upstream ?? upstreamOf(capability, loaded);
  if (upstream instanceof Unusable) return upstream;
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
    pins: lockedPins(upstream, loaded),
  };
}

export function checkUpstream(name: string, { config }: Loaded): Unusable | undefined {
  const [problem] = new KnownNames('upstream', Object.keys(config.upstreams)).check([name], ['upstream']);
  return problem && new Unusable(problem.path, problem.message, problem.fix);
}

/** The only upstream, or the only one that declares the capability. */
function upstreamOf(capability: Capability, { policy }: Loaded): string | Unusable {
  const all = [...policy.grants.upstreams];
  const declaring = all.filter(
    ([, tables]) => typeof tables[capability.kind].requirementOf(capability) === 'object',
  );
  const names = (declaring.length > 0 ? declaring : all).map(([name]) => name);
  return names.length === 1 && names[0]
    ? names[0]
    : new Unusable(['upstream'], 'name the upstream', `Use one of: ${names.join(', ')}.`);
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
