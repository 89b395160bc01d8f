import type { Loaded } from '../config/load.ts';
import { adminAudiences } from '../config/schema.ts';
import type { Config } from '../config/schema.ts';
import { validate } from '../config/zod-problems.ts';
import { parseCapabilityLabel } from '../core/capability.ts';
import type { JsonObject } from '../core/json.ts';
import { KEY_ISSUER } from '../core/principal.ts';
import type { Identity } from '../core/principal.ts';
import { didYouMean } from '../core/problem.ts';
import type { Path, Problem } from '../core/problem.ts';
import { Refusal } from '../core/refusal.ts';
import { Failure, invalid } from '../admin/failure.ts';
import type { ExplainBody } from '../admin/api/requests.ts';
import type { AdminServices, SignInIssuer } from '../admin/services.ts';
import type { Explained, SettingLocation } from '../admin/types.ts';
import { compileExtraGuard } from '../policy/compile/compile.ts';
import { explain } from '../policy/evaluate/explain.ts';
import type { Explanation } from '../policy/evaluate/explain.ts';
import { controlOptions } from '../policy/options.ts';
import { ADMIN_PERMISSIONS } from '../policy/evaluate/obligations.ts';
import type { Supervisor } from '../supervision/supervisor.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { identityFrom, identityOfKey, Unusable } from './claims.ts';
import type { ConfigManager } from './config-manager.ts';

interface AdminParts extends Pick<AdminServices, 'keyring' | 'clock' | 'monotonic' | 'log'> {
  readonly manager: ConfigManager;
  readonly supervisor: Supervisor;
  readonly meter: Metrics;
}

/** What the admin API needs from the other parts. Nothing, where the config has no `admin`. */
export function adminServices(parts: AdminParts): AdminServices | undefined {
  const { manager, supervisor, meter, keyring, clock, monotonic, log } = parts;
  const { config } = manager.loaded;
  if (!config.admin) return undefined;
  return {
    options: config.admin,
    signInAt: signInIssuerOf(config),
    publicUrl: config.publicUrl,
    audiences: adminAudiences(config),
    settings: () => manager.current,
    operator: supervisor.operator,
    supervision: supervisor,
    permissions: ADMIN_PERMISSIONS,
    keyring,
    clock,
    monotonic,
    log,
    countRefusal: (reason) => meter.adminRefusal(reason),
    validate,
    checkControl: (name, guard, author) => checkControl(manager.loaded, name, guard, author),
    explain: (question) => answerQuestion(parts, question),
  };
}

/** It is read once, at start: the console's secret and its sessions' refresh tokens belong to that issuer. */
export function signInIssuerOf({ admin, issuers }: Config): SignInIssuer | undefined {
  const signIn = admin?.signIn;
  const found = signIn && issuers.find(({ issuer }) => issuer === (signIn.issuer ?? issuer));
  return found && { issuer: found.issuer, ca: found.ca };
}

function checkControl({ policy }: Loaded, name: string, guard: JsonObject, author: Identity): Problem[] {
  const { data, problems } = validate(controlOptions, { ...guard, name });
  if (!data) return problems;
  const compiled = compileExtraGuard(policy, data, []);
  if (!data.deny || policy.narrowedBy([compiled.guard]).resolve(author).denying.length === 0)
    return compiled.problems;
  const fix = 'Narrow the match, as by client or tokenId, or ask another operator.';
  return [{ path: ['match'], message: 'this would cut you off too', fix }, ...compiled.problems];
}

async function answerQuestion(
  { manager, supervisor }: AdminParts,
  { call, ...who }: ExplainBody,
): Promise<Explained | Failure | Refusal> {
  const { loaded, current } = manager;
  const identity = identityIn(who, loaded);
  if (identity instanceof Failure) return identity;
  if (!call) return located(explain(current.policy, identity), [], loaded);

  const route = choose([...current.routes.values()], 'name', call.upstream, ['call', 'upstream']);
  if (route instanceof Failure) return route;
  const marks = call.marks ? new Set(call.marks) : await supervisor.marksOf(identity);
  if (marks instanceof Refusal) return marks;
  const capability = parseCapabilityLabel(call.capability);
  const question = { upstream: route.name, capability, args: call.arguments, marks, pins: route.pins };
  return located(explain(current.policy, identity, question), [...marks], loaded);
}

function identityIn(
  { identity, claims = {} }: Omit<ExplainBody, 'call'>,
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
