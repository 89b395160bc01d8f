import { LRUCache } from 'lru-cache';
import { createPrincipal, KEY_ISSUER } from '../core/principal.ts';
import type { Identity, Principal } from '../core/principal.ts';
import type { Path } from '../core/problem.ts';
import { sameItems } from '../core/collections/same-items.ts';
import { Access } from './evaluate/access.ts';
import type { Approvable, CapabilityTables } from './evaluate/access.ts';
import type { Guard } from './compile/guard.ts';
import type { KeyGrant } from './compile/keys.ts';
import { MatchIndex } from './compile/match.ts';
import type { LinkedIssuers } from './compile/match.ts';
import type { Detectors } from './compile/scan-rule.ts';
import type { MatchOptions, RuleOptions } from './options.ts';

/** A rule of the file, or a control that denies. */
export interface Rule extends Omit<RuleOptions, 'match'> {
  readonly match: MatchOptions | undefined;
  readonly path: Path;
}

/** The compiled parts of a policy that guards do not change. */
export interface CompiledGrants {
  readonly roles: ReadonlyMap<string, readonly string[]>;
  readonly granting: MatchIndex<Rule>;
  /** The same rules, matched also where the token leaves a field in doubt. Only `match.role` needs them. */
  readonly maybeGranting: () => MatchIndex<Rule>;
  readonly denying: MatchIndex<Rule>;
  readonly issuers: LinkedIssuers;
  /** The times at which rules end, in order. */
  readonly expiries: readonly number[];
  readonly detectors: Detectors;
  readonly keys: ReadonlyMap<string, KeyGrant>;
  readonly upstreams: ReadonlyMap<string, CapabilityTables>;
  /** An endpoint declares no capability itself, so its tables hold only its scopes. */
  readonly endpoints: ReadonlyMap<
    string,
    { readonly members: readonly string[]; readonly tables: CapabilityTables }
  >;
  readonly approvable: Approvable;
}

/** The principal that a policy makes of an identity, with the rules and guards that match it. */
export interface ResolvedPrincipal {
  readonly principal: Principal;
  readonly granting: readonly Rule[];
  readonly denying: readonly Rule[];
  readonly guards: readonly Guard[];
  readonly byUpstream: Map<string, Access>;
}

/** A policy never changes. A reload, a new control or the end of a rule makes another, so nothing cached outlives it. */
export class Policy {
  readonly #guardIndex: MatchIndex<Guard>;
  readonly #matchesRoles: boolean;
  readonly #resolved = new WeakMap<Identity, ResolvedPrincipal>();
  /** The latest result for each principal, client and set of scopes. */
  readonly #latest = new LRUCache<string, ResolvedPrincipal>({
    maxSize: 16 * 2 ** 20,
    sizeCalculation: (resolved, fields) => bytesOf(resolved, fields) * (1 + this.grants.upstreams.size),
  });
  readonly grants: CompiledGrants;
  readonly guards: readonly Guard[];
  /** When the next rule ends. From then on, `at` must give the policy. */
  readonly expiresAt: number;
  readonly #time: number;

  constructor(grants: CompiledGrants, guards: readonly Guard[], time = -Infinity) {
    this.#time = time;
    this.expiresAt = grants.expiries.find((until) => until > time) ?? Infinity;
    this.grants = grants;
    this.guards = guards;
    this.#guardIndex = new MatchIndex(guards, true, grants.issuers);
    this.#matchesRoles = guards.some(({ match }) => match?.role);
  }

  /** This policy under further guards, which can only narrow it. */
  narrowedBy(guards: readonly Guard[]): Policy {
    return new Policy(this.grants, [...this.guards, ...guards], this.#time);
  }

  /** This policy without the rules that have ended by `time`. */
  at(time: number): Policy {
    return this.grants.expiries.length === 0 ? this : new Policy(this.grants, this.guards, time);
  }

  resolve(identity: Identity): ResolvedPrincipal {
    return this.#resolved.getOrInsertComputed(identity, () => this.#resolve(identity));
  }

  /** Given an endpoint's name, it says what the caller has on the members together. */
  accessOf(identity: Identity, upstream: string): Access {
    const { principal, denying, guards, byUpstream } = this.resolve(identity);
    return byUpstream.getOrInsertComputed(upstream, () => {
      const endpoint = this.grants.endpoints.get(upstream);
      const tables = this.grants.upstreams.get(upstream) ?? endpoint?.tables;
      if (!tables) throw new Error(`there is no upstream named ${upstream}`);
      const applying = guards.filter((guard) => guard.coversUpstream(upstream));
      const members = endpoint?.members.map((member) => this.accessOf(identity, member));
      const isElsewhere = !endpoint && this.keyOf(identity)?.upstreams?.includes(upstream) === false;
      const holder = isElsewhere ? createPrincipal({ ...principal, permissions: [] }) : principal;
      return new Access(
        holder,
        upstream,
        tables,
        applying,
        this.grants.approvable,
        denying[0]?.path,
        members,
      );
    });
  }

  keyOf({ issuer, sub }: Identity): KeyGrant | undefined {
    return issuer === KEY_ISSUER ? this.grants.keys.get(sub) : undefined;
  }

  /** A refreshed token that matches the same rules shares the last token's result, and so the caches keyed on it. */
  #resolve(identity: Identity): ResolvedPrincipal {
    // No rule grants to a key, even to one that a reload has just removed.
    const key = this.keyOf(identity);
    const own = key ? [key] : identity.issuer === KEY_ISSUER ? [] : undefined;
    const inForce = (rules: MatchIndex<Rule>) =>
      own ?? rules.matching(identity).filter(({ until = Infinity }) => until > this.#time);
    const granting = inForce(this.grants.granting);
    const possible = this.#matchesRoles ? inForce(this.grants.maybeGranting()) : [];
    const guards = this.#guardIndex.matching(identity, rolesOf(possible));
    const denying: Rule[] = [...this.grants.denying.matching(identity), ...guards.filter(isDenying)];
    const { issuer, sub, email, domain, client } = identity;
    const { scopes } = key ?? identity;
    const fields = JSON.stringify([issuer, sub, email, domain, client, scopes]);
    const last = this.#latest.get(fields);
    if (
      last &&
      sameItems(last.granting, granting) &&
      sameItems(last.denying, denying) &&
      sameItems(last.guards, guards)
    )
      return last;

    const roles = denying.length > 0 ? [] : rolesOf(granting);
    const permissions = distinct(roles.flatMap((role) => this.grants.roles.get(role) ?? []));
    const principal = createPrincipal({ issuer, sub, email, domain, client, roles, permissions, scopes });
    const resolved = { principal, granting, denying, guards, byUpstream: new Map<string, Access>() };
    this.#latest.set(fields, resolved);
    return resolved;
  }
}

/** Estimates the memory of a cache entry. Each upstream in use adds about as much again, for its `Access`. */
function bytesOf({ granting, denying, guards, principal }: ResolvedPrincipal, fields: string): number {
  const rules = granting.length + denying.length + guards.length;
  return 1200 + 2 * fields.length + 8 * rules + 40 * (principal.roles.length + principal.permissions.length);
}

const isDenying = (guard: Guard): guard is Guard & { deny: true } => guard.deny;
const rolesOf = (rules: readonly Rule[]) => distinct(rules.flatMap((rule) => rule.role ?? []));
const distinct = (names: readonly string[]) => [...new Set(names)].sort();
