import { hash } from 'node:crypto';
import { KINDS } from '../../core/capability.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { scope } from '../../core/options.ts';
import type { Principal } from '../../core/principal.ts';
import type { Path } from '../../core/problem.ts';
import type { Reason } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import { permissionOnly } from '../compile/capability-rule.ts';
import type { Guard } from '../compile/guard.ts';
import type { Requirement, CapabilityTable, Undeclared } from '../compile/capability-table.ts';
import type { ScanRule } from '../compile/scan-rule.ts';

export interface CapabilityTables extends Readonly<Record<Kind, CapabilityTable>> {
  /** The scopes that every request to the upstream needs. */
  readonly scopes: readonly string[];
}

/** Whether anyone could be on all of these lists of approvers. */
export type Approvable = (lists: readonly (readonly string[])[]) => boolean;

const MAX_ECHOED_NAME = 200;
const DENIED = 'denied all access';

/** What one principal may do on one upstream. Listings, calls and `explain` all ask `permit`. */
export class Access {
  /** Whether the principal's roles let it talk to this upstream at all. */
  readonly admitted: boolean;
  /** The kinds of capability for which the principal holds a permission, and which no guard closes. */
  readonly kinds: readonly Kind[];
  /** The deny rule or control that has taken the principal's roles away. */
  readonly #deniedBy: Path | undefined;
  readonly #views: Partial<Record<Kind, string>> = {};
  /** Set for an endpoint, which admits whoever one of its members does. */
  readonly #members: readonly Access[] | undefined;
  readonly principal: Principal;
  readonly upstream: string;
  readonly tables: CapabilityTables;
  /** The guards that are enforced. */
  readonly guards: readonly Guard[];
  /** For each guard that only observes, this access under that guard alone. */
  readonly observers: readonly Access[];
  /** Those of observing guards too. */
  readonly scans: readonly ScanRule[];
  readonly approvable: Approvable;

  constructor(
    principal: Principal,
    upstream: string,
    tables: CapabilityTables,
    guards: readonly Guard[],
    approvable: Approvable,
    deniedBy?: Path,
    members?: readonly Access[],
  ) {
    this.principal = principal;
    this.upstream = upstream;
    this.tables = tables;
    this.guards = guards.filter(({ observes }) => !observes);
    this.observers = guards
      .filter(({ observes }) => observes)
      .map((guard) => new Access(principal, upstream, tables, [{ ...guard, observes: false }], approvable));
    this.scans = guards.flatMap(({ scans }) => scans);
    this.approvable = approvable;
    this.#deniedBy = deniedBy;
    this.#members = members;
    if (members) {
      this.admitted = members.some(({ admitted }) => admitted);
      this.kinds = KINDS.filter((kind) => members.some(({ kinds }) => kinds.includes(kind)));
      return;
    }
    const held = KINDS.filter((kind) => {
      const needed = tables[kind].permissions;
      return needed.size > 0 && principal.permissions.some((each) => each === '*' || needed.has(each));
    });
    this.admitted = held.length > 0;
    const open = held.filter((kind) => !this.guards.some(({ filters }) => filters[kind].closed));
    const views = open.includes('resource') ? [] : [...tables.resource.views.keys()];
    const hasView = views.some((name) => !(this.permit({ kind: 'resource', name }) instanceof Refusal));
    this.kinds = hasView ? [...open, 'resource'] : open;
  }

  /** Stays equal for as long as the caller is shown the same capabilities of this kind. */
  viewOf(kind: Kind): string {
    return (this.#views[kind] ??= this.#describeView(kind));
  }

  /** The permission check and the guards' lists: a capability is listed exactly when this gives a requirement. */
  permit(capability: Capability): Requirement | Refusal {
    if (this.#deniedBy) return notAvailable(capability, 'policy_denied', DENIED, this.#deniedBy);
    const table = this.tables[capability.kind];
    const requirement = table.requirementOf(capability);
    if (typeof requirement === 'string') {
      const hiding = table.hiddenBy(capability);
      return hiding
        ? notAvailable(capability, 'policy_denied', 'hidden on purpose', hiding.path)
        : notAvailable(capability, requirement);
    }
    for (const entry of requirement.entries) {
      if (!this.principal.can(entry.permission)) {
        return notAvailable(capability, 'policy_denied', `needs ${entry.permission}`, entry.path);
      }
    }
    const followed = requirement.follows && this.#firstPermitted(requirement.follows);
    if (requirement.followsOnly && !followed)
      return notAvailable(capability, 'policy_denied', 'no tool of this view is permitted');
    for (const guard of this.guards) {
      const { removedBy } = guard.filters[capability.kind];
      const setting = removedBy(requirement) ?? requirement.skills?.map(removedBy).find(Boolean);
      // The view of a permitted tool passes an allowlist, but not a deny list.
      if (setting && (!followed || setting === 'denyResources')) {
        const message = `${describe(capability)} is switched off for this agent, so do not ${capability.kind === 'tool' ? 'call' : 'ask for'} it again.`;
        return new Refusal('tool_denied', message, {
          capability,
          detail: `guard ${guard.name}`,
          source: [...guard.path, setting],
          by: guard.label,
        });
      }
    }
    if (!followed || requirement.entries.length > 0) return requirement;
    // Records and reports name the tool's entries for a view that has none.
    return { ...requirement, permission: followed.permission, entries: followed.entries.map(permissionOnly) };
  }

  /** The permission that the record of a refusal names. For a view that has no entry, it is a tool's. */
  permissionOf({ permission, follows = [] }: Requirement): string | undefined {
    if (permission) return permission;
    const declared = follows.map((name) => this.tables.tool.requirementOf({ kind: 'tool', name }));
    return (this.#firstPermitted(follows) ?? declared.find((each) => typeof each === 'object'))?.permission;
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
    const entry = tables.flatMap(({ entries }) => entries).find((each) => each.scopes.some(lacks));
    const by = entry?.path.join('.') ?? `upstreams.${this.upstream}`;
    return new Refusal('insufficient_scope', `this needs the scope ${needed.filter(lacks).join(' ')}.`, {
      scopes,
      by,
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
    return new Refusal(guard.halt, message, {
      detail: `control ${guard.name}`,
      source: guard.path,
      by: guard.label,
    });
  }

  /** The rule or control behind a refusal that was made away from the policy, as when a held call is ended. */
  causeOf(reason: Reason): string | undefined {
    if (reason === 'policy_denied') return this.#deniedBy?.join('.');
    return reason === 'stopped' ? this.halted()?.particulars.by : undefined;
  }

  #firstPermitted(tools: readonly string[]): Requirement | undefined {
    const found = tools.values().map((name) => this.permit({ kind: 'tool', name }));
    return found.find((each): each is Requirement => !(each instanceof Refusal));
  }

  #describeView(kind: Kind): string {
    if (!this.kinds.includes(kind)) return '';
    if (this.#members)
      return hash('sha256', this.#members.map((member) => member.viewOf(kind)).join(), 'base64');
    const { fingerprint, permissions } = this.tables[kind];
    const held = this.principal.permissions.filter((each) => each === '*' || permissions.has(each));
    const lists = this.guards.map(({ filters }) => filters[kind].lists).filter(Boolean);
    const tools = this.tables[kind].views.size > 0 && this.viewOf('tool');
    return hash('sha256', JSON.stringify([fingerprint, held, lists, tools]), 'base64');
  }
}

/** One wording for every concealed reason. */
export function notAvailable(
  capability: Capability,
  reason: Undeclared | 'policy_denied' | 'definition_changed',
  detail?: string,
  source?: Path,
): Refusal {
  const particulars = { capability, detail, source, by: source?.join('.') };
  return new Refusal(reason, `${describe(capability)} is not available to you.`, particulars);
}

function describe({ kind, name }: Capability): string {
  return `the ${kind} ${name.length > MAX_ECHOED_NAME ? `${name.slice(0, MAX_ECHOED_NAME)}…` : name}`;
}
