import { issuerOfClient } from '../authorization/options.ts';
import type { Loaded } from '../config/load.ts';
import { consoleUsesLogin } from '../config/login-checks.ts';
import { adminAudiences } from '../config/schema.ts';
import type { Config } from '../config/schema.ts';
import { validate } from '../config/zod-problems.ts';
import { capabilityLabel } from '../core/capability.ts';
import type { JsonObject } from '../core/json.ts';
import type { Identity } from '../core/principal.ts';
import type { Problem } from '../core/problem.ts';
import type { AdminServices, SignInIssuer } from '../admin/services.ts';
import { compileExtraGuard } from '../policy/compile/compile.ts';
import { controlOptions } from '../policy/options.ts';
import { ADMIN_PERMISSIONS } from '../policy/evaluate/obligations.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { keyIdentity } from '../identity/keys/keys.ts';
import { previewOf } from './inspect/control-preview.ts';
import { matrixOf } from './inspect/matrix.ts';
import { answerQuestion, explainIdentity } from './inspect/explain.ts';
import type { StateParts } from './inspect/state-checks.ts';
import { upstreamViewer } from './inspect/upstreams.ts';

interface AdminParts extends StateParts, Pick<AdminServices, 'signIn' | 'keyring' | 'monotonic' | 'log'> {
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
    signIn: parts.signIn,
    loginClient: consoleUsesLogin(config) ? config.login?.clientId : undefined,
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
    previewControl: (name, guard) =>
      previewOf(name, guard, { operator: supervisor.operator, settings: () => manager.current }),
    accessRows(query) {
      const matrix = matrixOf(manager.current);
      return matrix.find(query).map((line) => () => matrix.rowOf(line));
    },
    keyIdentity,
    explainIdentity: (identity) => explainIdentity(manager, identity),
    upstreams: upstreamViewer(parts),
    descriptionOf: (upstream, label) => descriptionOf(manager.loaded, upstream, label),
  };
}

/** It is read once, at start: the console's secret and its sessions' refresh tokens belong to that issuer. */
export function signInIssuerOf({ admin, issuers }: Config): SignInIssuer | undefined {
  const found = issuerOfClient(admin?.signIn, issuers);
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

function descriptionOf({ lock }: Loaded, upstream: string, label: string): string | undefined {
  const pinned = lock
    .get(upstream)
    ?.definitions.find(({ capability }) => capabilityLabel(capability) === label);
  const description = pinned?.definition.description;
  return typeof description === 'string' ? description : undefined;
}
