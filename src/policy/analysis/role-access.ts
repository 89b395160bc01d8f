import type { Capability } from '../../core/capability.ts';
import { createPrincipal } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { Access } from '../evaluate/access.ts';
import type { Policy } from '../policy.ts';

/** A capability on one upstream. */
export interface Target {
  readonly upstream: string;
  readonly capability: Capability;
}

/** The capabilities that roles alone permit under a policy, before any guard. */
export class RoleAccess {
  /** Groups of targets that need the same permissions, by the first of those. One target answers for its group. */
  readonly #byPermission: ReadonlyMap<string, Target[][]>;
  readonly #known = new Map<string, ReadonlySet<Target>>();
  readonly #policy: Policy;

  constructor(policy: Policy, targets: readonly Target[]) {
    this.#policy = policy;
    const needs = (target: Target) => this.entriesOf(target).map(({ permission }) => permission);
    const declared = targets.filter((target) => needs(target).length > 0);
    const groups = Map.groupBy(declared, (target) => JSON.stringify(needs(target))).values();
    this.#byPermission = Map.groupBy(groups, ([first]) => (first && needs(first)[0]) ?? '');
  }

  requirementOf({ upstream, capability }: Target) {
    const tables = this.#policy.grants.upstreams.get(upstream);
    const requirement = tables?.[capability.kind].requirementOf(capability);
    return typeof requirement === 'object' ? requirement : undefined;
  }

  entriesOf(target: Target) {
    return this.requirementOf(target)?.entries ?? [];
  }

  permissionsOf(roles: readonly string[]): string[] {
    return [...new Set(roles.flatMap((role) => this.#policy.grants.roles.get(role) ?? []))].sort();
  }

  of(roles: readonly string[]): ReadonlySet<Target> {
    return this.#known.getOrInsertComputed(JSON.stringify(roles), () => this.#find(roles));
  }

  #find(roles: readonly string[]): Set<Target> {
    const { upstreams, approvable } = this.#policy.grants;
    const permissions = this.permissionsOf(roles);
    const principal = createPrincipal({ issuer: '', sub: '', roles, permissions, scopes: [] });
    const permits = ([target]: readonly Target[]) => {
      const tables = target && upstreams.get(target.upstream);
      if (!tables) return false;
      const access = new Access(principal, target.upstream, tables, [], approvable);
      return !(access.permit(target.capability) instanceof Refusal);
    };
    const held = this.#byPermission.entries().filter(([permission]) => principal.can(permission));
    return new Set(held.flatMap(([, groups]) => groups.filter(permits).flat()));
  }
}
