import type { Loaded } from '../../config/load.ts';
import { capabilityLabel } from '../../core/capability.ts';
import { RoleReaches } from '../../policy/analysis/reach.ts';
import { describeMatch, entrySettings } from '../../policy/analysis/settings.ts';
import type { Question } from '../../policy/evaluate/explain.ts';
import { row, section } from './text.ts';

/** The roles, rules and keys that reach a capability at a time, and the guards that narrow it. */
export function reportWho(
  { policy, config, locate }: Loaded,
  { upstream, capability, pins }: Question,
  time: number,
) {
  const { requirement, roles: whole, guards } = new RoleReaches(policy).of(upstream, capability);
  const entries = requirement?.entries ?? [];
  const needed = [...new Set(entries.map(({ permission }) => permission))];
  const heldBy = (roles: readonly string[]) => {
    const held = new Set(roles.flatMap((role) => config.roles[role] ?? []));
    return needed.filter((permission) => held.has(permission) || held.has('*'));
  };
  // Someone with several roles can hold the permissions in parts.
  const roles = Object.keys(config.roles).flatMap((name) => {
    const { outcome = 'partial', by } = whole.find(({ role }) => role === name) ?? {};
    const permissions = heldBy([name]);
    return permissions.length > 0 ? { ...locate(['roles', name], true), name, permissions, outcome, by } : [];
  });
  const reaching = (names: readonly string[] = []) =>
    names.filter((name) => roles.some((role) => role.name === name));
  const isCurrent = (grant: object) =>
    !('until' in grant) || typeof grant.until !== 'number' || time < grant.until;
  return {
    upstream,
    capability: capabilityLabel(capability),
    declared: requirement !== undefined,
    pinned: pins && pins.statusOf(capability) === 'pinned',
    needs: needed,
    settings: entries
      .flatMap(entrySettings)
      .map(({ path, ...setting }) => ({ ...locate(path, true), ...setting })),
    roles,
    rules: config.rules.flatMap((rule, at) => {
      const bears = requirement && isCurrent(rule) && (rule.deny || reaching(rule.role).length > 0);
      return bears
        ? {
            ...locate(['rules', at]),
            match: describeMatch(rule.match),
            roles: reaching(rule.role),
            deny: rule.deny ?? false,
          }
        : [];
    }),
    keys: Object.entries(config.keys ?? {}).flatMap(([name, key]) => {
      const reaches =
        requirement &&
        isCurrent(key) &&
        (key.upstreams?.includes(upstream) ?? true) &&
        heldBy(key.role).length === needed.length;
      return reaches ? { ...locate(['keys', name], true), name, roles: reaching(key.role) } : [];
    }),
    guards: guards.map(({ guard: { path, name, match }, settings }) => ({
      ...locate(path),
      name,
      match: describeMatch(match),
      settings: settings.map(({ key, value }) => `${key}: ${value}`),
    })),
  };
}

export function whoText(who: ReturnType<typeof reportWho>): string[] {
  const title = `${who.capability} on ${who.upstream}`;
  if (!who.declared) return [`${title}: nobody, since it is not declared, or is hidden on purpose`];
  const roles = who.roles.map(({ name, outcome, by, permissions, ...place }) =>
    row(
      place,
      `${name}: ${outcome === 'partial' ? `holds only ${permissions.join(', ')}` : outcome}${by ? ` by ${by}` : ''}`,
    ),
  );
  return [
    `${title} needs ${who.needs.join(' and ')}`,
    ...(who.pinned === false ? ['  It is not in the lock file, so it is refused to all of these.'] : []),
    ...who.settings.map((setting) => row(setting, `${setting.key}: ${setting.value}`)),
    ...section('Roles', roles.length > 0 ? roles : ['  none']),
    ...section(
      'Rules',
      who.rules.map((rule) => row(rule, `${rule.match}: ${rule.deny ? 'denied' : rule.roles.join(', ')}`)),
    ),
    ...section(
      'Keys',
      who.keys.map((key) => row(key, `${key.name}: ${key.roles.join(', ')}`)),
    ),
    ...section(
      'Guards',
      who.guards.map((guard) => row(guard, `${guard.name}, on ${guard.match}: ${guard.settings.join('; ')}`)),
    ),
  ];
}
