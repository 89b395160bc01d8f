import { capabilityLabel, KINDS, parseCapabilityLabel, resolveTemplate } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { Route, Settings } from '../../gate/settings.ts';
import { candidateCapabilities } from '../../policy/analysis/candidates.ts';
import { matchesByRole, RoleReaches } from '../../policy/analysis/reach.ts';
import { describeMatch } from '../../policy/analysis/settings.ts';
import type { CapabilityRule } from '../../policy/compile/capability-rule.ts';
import type { Policy } from '../../policy/policy.ts';
import { searchFor } from '../../core/text/search.ts';
import type { AccessQuery } from '../../admin/api/requests.ts';
import type { AccessRow } from '../../admin/types.ts';

export interface MatrixLine {
  readonly route: Route;
  readonly capability: Capability;
  readonly label: string;
  readonly entries: readonly CapabilityRule[];
}

const matrices = new WeakMap<Settings, Matrix>();

/** A reload or a control makes new settings, and so a new matrix. */
export const matrixOf = (settings: Settings) =>
  matrices.getOrInsertComputed(settings, () => new Matrix(settings));

/** Roles against capabilities. The evaluator is asked only about the rows of a page. */
class Matrix {
  readonly #lines: readonly MatrixLine[];
  readonly #settings: Settings;
  readonly #reaches: RoleReaches;

  constructor(settings: Settings) {
    const { policy, routes } = settings;
    this.#settings = settings;
    this.#reaches = new RoleReaches(policy);
    this.#lines = [...routes.values()].flatMap((route) => linesOf(policy, route));
  }

  /** A name that only a pattern declares gets a line of its own when it is searched for. */
  find({ upstream, search, role }: AccessQuery): MatrixLine[] {
    const { policy, routes } = this.#settings;
    const hasText = searchFor(search);
    const found = this.#lines.filter(({ label, entries }) =>
      hasText(label, ...entries.map(({ permission }) => permission)),
    );
    const named = search
      ? [...routes.values()].flatMap((route) => lineFor(policy, route, parseCapabilityLabel(search)))
      : [];
    const more = named.filter(
      (line) => !found.some(({ route, label }) => route === line.route && label === line.label),
    );
    const held = new Set(role === undefined ? ['*'] : policy.grants.roles.get(role));
    return [...more, ...found].filter(
      ({ route, entries }) =>
        route.name === (upstream ?? route.name) &&
        (held.has('*') || entries.every(({ permission }) => held.has(permission))),
    );
  }

  rowOf({ route: { name: upstream, pins }, capability, label, entries }: MatrixLine): AccessRow {
    const reach = this.#reaches.of(upstream, capability);
    const all = (pick: (each: CapabilityRule) => readonly string[]) => [...new Set(entries.flatMap(pick))];
    const usable = reach.roles.filter(({ outcome }) => outcome !== 'refused');
    const isAlways =
      usable.length > 0
        ? usable.every(({ outcome }) => outcome === 'held')
        : entries.some(({ approval }) => approval === true);
    const enforced = reach.guards.filter(({ guard }) => !guard.observes);
    const settings = enforced.flatMap((each) => each.settings);
    const mayHold =
      entries.some(({ approval }) => approval) || settings.some(({ key }) => key === 'requireApproval');
    const drifted = pins?.drifted ?? [];
    return {
      upstream,
      capability: label,
      permissions: all((each) => [each.permission]),
      roles: usable.map(({ role }) => role),
      reach: reach.roles,
      approval: isAlways ? 'always' : mayHold ? 'sometimes' : 'never',
      argumentRules:
        entries.some(({ when, allowArgs }) => when ?? allowArgs) ||
        settings.some(({ key }) => key === 'when'),
      marks: all((each) => each.marks),
      refuseAfter: all((each) => each.refuseAfter),
      guards: enforced
        .filter(({ guard }) => !matchesByRole(guard))
        .map(({ guard }) => ({ name: guard.name, match: describeMatch(guard.match) })),
      // Drift in a template, a skill or another spelling can take a capability with it.
      drifted:
        drifted.some((each) => each.capability === label) ||
        (drifted.length > 0 && pins?.statusOf(capability) === 'changed'),
    };
  }
}

/** A line for each entry, and for each declared name that a guard singles out. */
export function linesOf(policy: Policy, route: Route): MatrixLine[] {
  const tables = policy.grants.upstreams.get(route.name);
  const own = KINDS.flatMap((kind) =>
    (tables?.[kind].entries ?? []).flatMap((entry) =>
      lineFor(policy, route, resolveTemplate({ kind, name: entry.key }), entry),
    ),
  );
  const labels = new Set(own.map(({ label }) => label));
  const others = candidateCapabilities([policy], route.name).filter(
    (each) => !labels.has(capabilityLabel(each)),
  );
  return [...own, ...others.flatMap((capability) => lineFor(policy, route, capability))];
}

/** Nothing for a name that is not declared, unless it is the key of an entry that `false` overrules. */
function lineFor(policy: Policy, route: Route, capability: Capability, entry?: CapabilityRule): MatrixLine[] {
  const requirement = policy.grants.upstreams.get(route.name)?.[capability.kind].requirementOf(capability);
  const entries = typeof requirement === 'object' ? requirement.entries : entry && [entry];
  return entries ? [{ route, capability, label: capabilityLabel(capability), entries }] : [];
}
