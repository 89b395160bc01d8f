import { hash } from 'node:crypto';
import { KINDS } from '../../core/capability.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { scope } from '../../core/options.ts';
import type { Principal } from '../../core/principal.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import { removedBy } from '../compile/guard.ts';
import type { Guard } from '../compile/guard.ts';
import type { Requirement, CapabilityTable, Undeclared } from '../compile/capability-table.ts';

export interface CapabilityTables extends Readonly<Record<Kind, CapabilityTable>> {
  /** The scopes that every request to the upstream needs. */
  readonly scopes: readonly string[];
}

/** Whether anyone could be on all of these lists of approvers. */
export type Approvable = (lists: readonly (readonly string[])[]) => boolean;

const MAX_ECHOED_NAME = 200;

/** What one principal may do on one upstream. Listings, calls and `explain` all ask `permit`. */
export class Access {
  /** The kinds of capability of which the principal may use at least one entry. */
  readonly kinds: readonly Kind[];
  readonly #views: Partial<Record<Kind, string>> = {};
  readonly principal: Principal;
  readonly upstream: string;
  readonly tables: CapabilityTables;
  readonly guards: readonly Guard[];
  readonly approvable: Approvable;

  constructor(
    principal: Principal,
    upstream: string,
    tables: CapabilityTables,
    guards: readonly Guard[],
    approvable: Approvable,
  ) {
    this.principal = principal;
    this.upstream = upstream;
    this.tables = tables;
    this.guards = guards;
    this.approvable = approvable;
    this.kinds = KINDS.filter((kind) => {
      const needed = tables[kind].permissions;
      return needed.size > 0 && principal.permissions.some((held) => held === '*' || needed.has(held));
    });
  }

  /** Whether the principal may talk to this upstream at all. */
  get admitted(): boolean {
    return this.kinds.length > 0;
  }

  /** Stays equal for as long as the caller is shown the same capabilities of this kind. */
  viewOf(kind: Kind): string {
    return (this.#views[kind] ??= this.#describeView(kind));
  }

  /** The permission check and the guards' lists: a capability is listed exactly when this gives a requirement. */
  permit(capability: Capability): Requirement | Refusal {
    const requirement = this.tables[capability.kind].requirementOf(capability);
    if (typeof requirement === 'string') return notAvailable(capability, requirement);
    for (const entry of requirement.entries) {
      if (!this.principal.can(entry.permission)) {
        return notAvailable(capability, 'policy_denied', `needs ${entry.permission}`, entry.path);
      }
    }
    if (capability.kind !== 'tool') return requirement;
    for (const guard of this.guards) {
      const setting = removedBy(guard, requirement.forms[0] ?? '');
      if (setting) {
        const message = `the tool ${capability.name} is switched off for this agent, so do not call it again.`;
        return new Refusal('tool_denied', message, {
          capability,
          detail: `guard ${guard.name}`,
          source: [...guard.path, setting],
        });
      }
    }
    return requirement;
  }

  /** Scopes never affect listings: a client that lacks one is asked to step up. */
  checkScopes(tables: readonly Requirement[]): Refusal | undefined {
    const held = this.principal.scopes;
    const lacks = (needed: string) => !held.includes(needed);
    if (!this.tables.scopes.some(lacks) && !tables.some((requirement) => requirement.scopes.some(lacks)))
      return undefined;
    const needed = [
      ...new Set([...this.tables.scopes, ...tables.flatMap((requirement) => requirement.scopes)]),
    ];
    // The scopes that are held are asked for again, so that a client that steps up does not lose them.
    const scopes = [...new Set([...held.filter((each) => scope.safeParse(each).success), ...needed])];
    return new Refusal('insufficient_scope', `this needs the scope ${needed.filter(lacks).join(' ')}.`, {
      scopes,
    });
  }

  /** A stop or a pause that covers this caller. */
  halted(): Refusal | undefined {
    const guard = this.guards.find(({ halt }) => halt === 'stopped') ?? this.guards.find(({ halt }) => halt);
    if (!guard?.halt) return undefined;
    const message =
      guard.halt === 'stopped'
        ? 'an operator has stopped this agent, so make no further calls and tell the user.'
        : 'an operator has paused this agent, so nothing was run; tell the user and try again later.';
    return new Refusal(guard.halt, message, { detail: `control ${guard.name}`, source: guard.path });
  }

  #describeView(kind: Kind): string {
    if (!this.kinds.includes(kind)) return '';
    const { fingerprint, permissions } = this.tables[kind];
    const held = this.principal.permissions.filter((each) => each === '*' || permissions.has(each));
    const lists = (kind === 'tool' ? this.guards : [])
      .filter(({ options }) => options.allowTools ?? options.denyTools.length > 0)
      .map(({ options }) => [options.allowTools, options.denyTools]);
    return hash('sha256', JSON.stringify([fingerprint, held, lists]), 'base64');
  }
}

/** One wording for every concealed reason. */
export function notAvailable(
  capability: Capability,
  reason: Undeclared | 'policy_denied' | 'definition_changed',
  detail?: string,
  source?: Path,
): Refusal {
  const { kind, name } = capability;
  const shown = name.length > MAX_ECHOED_NAME ? `${name.slice(0, MAX_ECHOED_NAME)}…` : name;
  return new Refusal(reason, `the ${kind} ${shown} is not available to you.`, { capability, detail, source });
}
