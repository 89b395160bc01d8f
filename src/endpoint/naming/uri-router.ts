import { resolveTemplate } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { Problem } from '../../core/problem.ts';
import { appViews } from '../../mcp/apps.ts';
import { declares, sourceOf } from './member.ts';
import type { MemberNames } from './member.ts';

const TIE_FIX = 'URIs are not renamed, so narrow or hide one of the two, or put them in separate endpoints.';

/** Finds who owns a URI or a template in an endpoint: exact and pinned ones first, then the longest pattern. */
export class UriRouter {
  readonly problems: Problem[] = [];
  readonly #exact = new Map<string, MemberNames>();
  readonly #members: readonly MemberNames[];

  constructor(members: readonly MemberNames[]) {
    this.#members = members
      .filter(({ tables }) => tables.resource.entries.length > 0)
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    for (const member of members) this.#claimUris(member);
    this.#checkPatterns();
  }

  ownerOf(capability: Capability): MemberNames | undefined {
    const exact = this.#exact.get(capability.name);
    if (exact) return exact;
    let [owner, best]: [MemberNames | undefined, number] = [undefined, -1];
    for (const member of this.#members) {
      const requirement = member.tables.resource.requirementOf(capability);
      const entry = typeof requirement === 'string' ? undefined : requirement.entries[0];
      // The plain start counts first, and then the rest of the pattern.
      const length = entry
        ? (entry.pattern?.start ?? entry.key).length * 2 ** 16 + shapeOf(entry.key).length
        : -1;
      if (length > best) [owner, best] = [member, length];
    }
    return owner;
  }

  #claimUris(member: MemberNames): void {
    const { tables, pinned = [] } = member;
    const uris = new Set([
      ...tables.resource.entries.flatMap(({ key, pattern }) => (pattern ? [] : key)),
      ...pinned.flatMap(({ capability }) =>
        capability.kind === 'resource' && !capability.template ? capability.name : [],
      ),
      ...appViews(pinned).keys(),
    ]);
    for (const name of uris) {
      const capability = resolveTemplate({ kind: 'resource', name });
      const first = declares(member, capability) ? this.#exact.getOrInsert(name, member) : member;
      const message = `${first.name} has the resource ${name} too`;
      if (first !== member)
        this.problems.push({ path: sourceOf(member, capability), atKey: true, message, fix: TIE_FIX });
    }
  }

  #checkPatterns(): void {
    const owners = new Map<string, MemberNames>();
    for (const member of this.#members) {
      for (const { key, pattern, path } of member.tables.resource.entries) {
        const first = pattern ? owners.getOrInsert(shapeOf(key), member) : member;
        if (first !== member)
          this.problems.push({
            path,
            atKey: true,
            message: `${first.name} declares the same URIs`,
            fix: TIE_FIX,
          });
      }
    }
  }
}

/** A pattern without the names of its variables. */
const shapeOf = (key: string) => key.replaceAll(/\{\+[^}]*\}/g, '*').replaceAll(/\{[^}]*\}/g, '{}');
