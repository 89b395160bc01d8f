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

/** What roles alone open under a policy, before any guard. */
export class RoleAccess {
  /** Targets that need the same permissions get the same answer, so one of each group is asked about. */
  readonly #byPermission = new Map<string, Target[][]>();
  readonly #known = new Map<string, ReadonlySet<Target>>();
  readonly #policy: Policy;

  constructor(policy: Policy, targets: readonly Target[]) {
    this.#policy = policy;
    const groups = new Map<string, Target[]>();
    for (const target of targets) {
      const needs = this.entriesOf(target).map(({ permission }) => permission);
      const key = JSON.stringify(needs);
      const isNew = !groups.has(key);
      groups.getOrInsert(key, []).push(target);
      if (isNew && needs[0]) this.#byPermission.getOrInsert(needs[0], []).push(groups.get(key) ?? []);
    }
  }

  entriesOf({ upstream, capability }: Target) {
    const requirement = this.#policy.grants.upstreams
      .get(upstream)
      ?.[capability.kind].requirementOf(capability);
    return typeof requirement === 'object' ? requirement.entries : [];
  }

  permissionsOf(roles: readonly string[]): string[] {
    return [...new Set(roles.flatMap((role) => this.#policy.grants.roles.get(role) ?? []))].sort();
  }

  of(roles: readonly string[]): ReadonlySet<Target> {
    const key = JSON.stringify(roles);
    let reached = this.#known.get(key);
    if (!reached) this.#known.set(key, (reached = this.#find(roles)));
    return reached;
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
    const held = [...this.#byPermission.keys()].filter(principal.can);
    return new Set(
      held
        .flatMap((permission) => this.#byPermission.get(permission) ?? [])
        .filter(permits)
        .flat(),
    );
  }
}
