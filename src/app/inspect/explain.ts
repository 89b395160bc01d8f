import type { ExplainBody } from '../../admin/api/requests.ts';
import { Failure, invalid, notFound } from '../../admin/failure.ts';
import type { Explained, SettingLocation } from '../../admin/types.ts';
import type { Loaded } from '../../config/load.ts';
import { capabilityLabel, parseCapabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import type { Identity } from '../../core/principal.ts';
import { didYouMean } from '../../core/problem.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import { withNameCalled } from '../../gate/reply/refusals.ts';
import type { Settings } from '../../gate/settings.ts';
import { explain } from '../../policy/evaluate/explain.ts';
import type { Explanation } from '../../policy/evaluate/explain.ts';
import { identityFrom, identityOfKey, Unusable } from '../claims.ts';
import type { ConfigManager } from '../config-manager.ts';
import { checkState } from './state-checks.ts';
import type { StateParts } from './state-checks.ts';

export const explainIdentity = ({ loaded, current }: ConfigManager, identity: Identity): Explained =>
  located(explain(current.policy, identity), [], loaded);

/** What the gate would answer now, and what could not be checked without making the call. */
export async function answerQuestion(
  parts: StateParts,
  { call, caller, ...who }: ExplainBody,
): Promise<Explained | Failure | Refusal> {
  const { manager, supervisor } = parts;
  const identity = caller ? await knownIdentity(parts, caller) : identityIn(who, manager.loaded);
  if (identity instanceof Failure || identity instanceof Refusal) return identity;
  const unchecked = caller || identity.issuer === KEY_ISSUER ? [] : uncheckedFor(who);
  if (!call) return { ...explainIdentity(manager, identity), unchecked };

  const { loaded, current } = manager;
  const called = parseCapabilityLabel(call.capability);
  const target = targetOf(called, call.upstream, current);
  if (target instanceof Failure) return target;
  const { route, capability, endpoint } = target;
  const marks = call.marks ? new Set(call.marks) : await supervisor.marksOf(identity);
  if (marks instanceof Refusal) return marks;
  const question = { upstream: route.name, capability, args: call.arguments, marks, pins: route.pins };
  const explanation = explain(current.policy, identity, question);
  let { call: answer } = explanation;
  const refusal = answer && (await checkState(parts, identity, { ...question, endpoint }, answer, unchecked));
  if (answer && refusal) {
    const { reason, message, particulars } = refusal;
    answer = {
      ...answer,
      outcome: 'refused',
      reason,
      message,
      detail: particulars.detail,
      source: undefined,
    };
  }
  const explained = located({ ...explanation, ...(answer && { call: answer }) }, [...marks], loaded);
  const asCalled = explained.call && {
    ...explained.call,
    endpoint,
    calledAs: called.name === capability.name ? undefined : capabilityLabel(called),
    message: answer?.message && withNameCalled(answer.message, capability.name, called),
  };
  return { ...explained, call: asCalled, unchecked };
}

/** The upstream that would get a call, and its own name for the capability. `named` may be an endpoint. */
function targetOf(called: Capability, named: string | undefined, { routes, endpoints }: Settings) {
  const merged = [...endpoints.values()].filter(({ route }) => route.hub);
  const choices = named === undefined ? [...routes.values()] : [...routes.values(), ...merged];
  const chosen = choose(choices, 'name', named, ['call', 'upstream']);
  if (chosen instanceof Failure) return chosen;
  if (!('members' in chosen)) return { route: chosen, capability: called, endpoint: undefined };
  const owned = chosen.names.ownerOf(called);
  const route = owned && routes.get(owned.upstream);
  if (route) return { route, capability: owned.capability, endpoint: chosen.name };
  const message = `no member of ${chosen.name} has this name, so the gateway answers policy_denied`;
  return invalid([{ path: ['call', 'capability'], message }]);
}

async function knownIdentity({ manager, supervisor }: StateParts, id: string) {
  const known = (await supervisor.operator.findCaller(id)) ?? notFound('recent caller');
  if (!('identity' in known)) return known;
  // A key may have expired or been removed since.
  const key =
    known.identity.issuer === KEY_ISSUER
      ? identityIn({ claims: known.identity.claims }, manager.loaded)
      : undefined;
  return key instanceof Failure ? key : known.identity;
}

function uncheckedFor({ identity, claims }: Pick<ExplainBody, 'identity' | 'claims'>): string[] {
  const own = "the person's own pauses, stops, marks and budgets, which need their subject";
  return [
    ...((identity?.sub ?? claims?.sub) ? [] : [own]),
    'rules and controls on a claim or token that was not described',
  ];
}

function identityIn(
  { identity, claims = {} }: Pick<ExplainBody, 'identity' | 'claims'>,
  { config }: Loaded,
): Identity | Failure {
  if (!identity) {
    const found = identityFrom(claims, config);
    if (!(found instanceof Unusable)) return found;
    return invalid([{ path: ['claims', ...found.path], message: found.message, fix: found.fix }]);
  }
  if (identity.issuer === KEY_ISSUER) {
    const key = identityOfKey(identity.sub ?? '', config);
    return key instanceof Unusable
      ? invalid([{ path: ['identity', 'sub'], message: key.message, fix: key.fix }])
      : key;
  }
  const issuer = choose(config.issuers, 'issuer', identity.issuer, ['identity', 'issuer']);
  if (issuer instanceof Failure) return issuer;
  return { ...identity, issuer: issuer.issuer, sub: identity.sub ?? '', unverified: {}, overage: [] };
}

/** The item with this name. Where there is only one, it need not be named. */
function choose<Key extends string, Item extends Readonly<Record<Key, string>>>(
  items: readonly Item[],
  key: Key,
  name: string | undefined,
  path: Path,
): Item | Failure {
  const found = items.find((item) => item[key] === name || (name === undefined && items.length === 1));
  const names = items.map((item) => item[key]);
  const fix = name && didYouMean(name.slice(0, 200), names);
  return found ?? invalid([{ path, message: `expected ${names.join(' or ')}`, fix }]);
}

function located(
  { principal, rules, guards, call }: Explanation,
  marks: string[],
  loaded: Loaded,
): Explained {
  const placeOf = (path: Path): SettingLocation => {
    const inFile = loaded.file !== undefined && path[0] !== 'controls' && path[0] !== 'flags';
    if (!inFile) return { path: path.join('.') };
    const { file, line } = loaded.locate(path);
    return { path: path.join('.'), file, line };
  };
  const place = <Item extends { path: Path }>({ path, ...rest }: Item) => ({ ...rest, ...placeOf(path) });
  return {
    principal,
    rules: rules.map(place),
    guards: guards.map(place),
    call: call && {
      ...call,
      marks,
      entries: call.entries.map(place),
      source: call.source && placeOf(call.source),
    },
  };
}
