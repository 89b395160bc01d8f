import type { Capability } from '../../core/capability.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import type { Identity } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Requirement } from '../compile/capability-table.ts';
import type { Guard } from '../compile/guard.ts';
import type { KeyGrant } from '../compile/keys.ts';
import { MatchIndex } from '../compile/match.ts';
import { Policy } from '../policy.ts';
import { guardSettings, settingsOn } from './settings.ts';
import type { Setting } from './settings.ts';

/** What becomes of a call by someone who has only this role, whatever its arguments. */
export interface RoleReach {
  readonly role: string;
  readonly outcome: 'allowed' | 'held' | 'refused';
  /** The guard or control that refuses or holds it. */
  readonly by?: string | undefined;
}

export interface Reach {
  /** Absent for what is undeclared or hidden. */
  readonly requirement: Requirement | undefined;
  /** The roles that hold all the permissions which the capability needs. */
  readonly roles: readonly RoleReach[];
  /** The guards and controls that bear on it, for whomever they match. */
  readonly guards: readonly { readonly guard: Guard; readonly settings: readonly Setting[] }[];
}

/** Whether roles alone decide if a guard applies. */
export const matchesByRole = ({ match = {} }: Guard) =>
  Object.entries(match).every(([field, values]) => field === 'role' || values === undefined);

/** Asks the gate's evaluator about each role, through a key that has that role and nothing else. */
export class RoleReaches {
  readonly #policy: Policy;
  readonly #unguarded: Policy;
  readonly #guarded: Policy;
  readonly #holders: readonly Identity[];

  constructor(policy: Policy) {
    const roles = [...policy.grants.roles.keys()];
    const keys = roles.map((role): [string, KeyGrant] => [
      role,
      { match: undefined, role: [role], path: [], scopes: [], upstreams: undefined },
    ]);
    const grants = { ...policy.grants, keys: new Map(keys), denying: new MatchIndex<never>([], true) };
    this.#policy = policy;
    this.#unguarded = new Policy(grants, []);
    this.#guarded = new Policy(
      grants,
      policy.guards.filter((guard) => !guard.observes && matchesByRole(guard)),
    );
    this.#holders = roles.map((sub) => ({
      issuer: KEY_ISSUER,
      sub,
      scopes: [],
      claims: {},
      unverified: {},
      overage: [],
    }));
  }

  of(upstream: string, capability: Capability): Reach {
    const { kind } = capability;
    const requirement = this.#policy.grants.upstreams.get(upstream)?.[kind].requirementOf(capability);
    if (typeof requirement !== 'object') return { requirement: undefined, roles: [], guards: [] };
    const permitted = this.#holders.filter(
      (holder) => !(this.#unguarded.accessOf(holder, upstream).permit(capability) instanceof Refusal),
    );
    const guards = this.#policy.guards
      .filter(({ coversUpstream }) => coversUpstream(upstream))
      .map((guard) => ({ guard, settings: guardSettings(guard, { kind, spellings: requirement }) }))
      .filter(({ guard, settings }) => guard.halt ?? (guard.deny || settings.length > 0));
    return {
      requirement,
      guards,
      roles: permitted.map((holder) => this.#reachOf(holder, upstream, capability)),
    };
  }

  #reachOf(holder: Identity, upstream: string, capability: Capability): RoleReach {
    const role = holder.sub;
    const access = this.#guarded.accessOf(holder, upstream);
    const requirement = access.permit(capability);
    if (requirement instanceof Refusal) return { role, outcome: 'refused', by: requirement.particulars.by };
    const halt = access.halted();
    if (halt) return { role, outcome: 'refused', by: halt.particulars.by };
    const holding = settingsOn(capability, requirement, access).find(
      ({ key, value }) => key === 'requireApproval' || (key === 'approval' && value === 'true'),
    );
    return { role, outcome: holding ? 'held' : 'allowed', by: holding?.guard };
  }
}
