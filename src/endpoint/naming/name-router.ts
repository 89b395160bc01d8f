import { hash } from 'node:crypto';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Problem } from '../../core/problem.ts';
import { appViews } from '../../mcp/apps.ts';
import type { CapabilityRule } from '../../policy/compile/capability-rule.ts';
import { declares, sourceOf } from './member.ts';
import type { MemberNames } from './member.ts';

export interface NameOwner {
  readonly member: MemberNames;
  /** The member's own name for it. */
  readonly name: string;
}

/** Clients put the server's name in front, and model APIs take 64 characters in all. */
const LONG_NAME = 40;
const TIE_FIX = 'Give one of them another prefix, rename it with "as", or hide it with false.';

const cleaned = (name: string) => name.replaceAll(/[^\w-]/gu, '_');
const isPattern = ({ key }: CapabilityRule) => key.includes('*');

/** Finds who owns a tool's or a prompt's name in an endpoint: exact and pinned names first, then the longest prefix. */
export class NameRouter {
  readonly problems: Problem[] = [];
  readonly #kind: 'tool' | 'prompt';
  readonly #exact = new Map<string, NameOwner>();
  /** The public name of each exact or pinned name, by member. */
  readonly #publicNames = new Map<MemberNames, Map<string, string>>();
  /** `undefined` for a name that the Apps of several members have. */
  readonly #bare = new Map<string, NameOwner | undefined>();
  readonly #longestFirst: readonly MemberNames[];

  constructor(kind: 'tool' | 'prompt', members: readonly MemberNames[]) {
    this.#kind = kind;
    this.#longestFirst = members.toSorted(
      (a, b) => b.prefix.length - a.prefix.length || (a.name < b.name ? -1 : 1),
    );
    for (const member of members) this.#claimNames(member);
    for (const member of kind === 'tool' ? members : []) this.#claimBareNames(member);
    for (const sharing of Map.groupBy(members, ({ prefix }) => prefix).values()) this.#checkPatterns(sharing);
  }

  ownerOf(publicName: string): NameOwner | undefined {
    return this.#exact.get(publicName) ?? this.#bare.get(publicName) ?? this.#byPrefix(publicName);
  }

  /** `undefined` if that name is another's. A name that only a pattern declares keeps its characters, or no call could find it. */
  nameOf(member: MemberNames, name: string): string | undefined {
    const publicName = this.#publicNames.get(member)?.get(name) ?? member.prefix + name;
    const owner = this.ownerOf(publicName);
    return owner?.member === member && owner.name === name ? publicName : undefined;
  }

  /** Where no member declares the name, the refusal is still recorded against the one whose prefix it has. */
  #byPrefix(publicName: string): NameOwner | undefined {
    const fitting = this.#longestFirst
      .filter(({ prefix }) => publicName.startsWith(prefix))
      .map((member) => ({ member, name: publicName.slice(member.prefix.length) }))
      .filter(({ member, name }) => !this.#publicNames.get(member)?.has(name));
    return (
      fitting.find(({ member, name }) => !member.pinned && declares(member, { kind: this.#kind, name })) ??
      fitting[0]
    );
  }

  #claimNames(member: MemberNames): void {
    const kind = this.#kind;
    const entries = member.tables[kind].entries.filter((entry) => !isPattern(entry));
    const pinned = (member.pinned ?? []).flatMap(({ capability }) =>
      capability.kind === kind ? capability.name : [],
    );
    const aliases = new Map(entries.map(({ key, as }) => [key, as]));
    const names = this.#publicNames.getOrInsert(member, new Map());
    const declared = [...new Set([...aliases.keys(), ...pinned])].filter((name) =>
      declares(member, { kind, name }),
    );
    const alike = Map.groupBy(declared, cleaned);
    for (const name of declared) {
      // Names in another script may differ only in the characters that are replaced.
      const isBlurred = cleaned(name) !== name && alike.get(cleaned(name))?.length !== 1;
      const suffix = isBlurred ? `_${hash('sha256', name).slice(0, 6)}` : '';
      const publicName = member.prefix + (aliases.get(name) ?? cleaned(name) + suffix);
      names.set(name, publicName);
      const first = this.#exact.getOrInsert(publicName, { member, name });
      const at = { path: sourceOf(member, { kind, name }), atKey: true };
      if (first.member !== member || first.name !== name) {
        const message = `the ${kind} ${name} of ${member.name} and ${first.name} of ${first.member.name} would both be ${publicName}`;
        this.problems.push({ ...at, message, fix: TIE_FIX });
      } else if (publicName.length > LONG_NAME) {
        const message = `${publicName} has over ${LONG_NAME} characters, which some clients cut or refuse`;
        this.problems.push({
          ...at,
          message,
          fix: 'Shorten the prefix, or rename it with "as".',
          warning: true,
        });
      }
    }
  }

  /** An App's code knows its server's tools only by their own names. */
  #claimBareNames(member: MemberNames): void {
    if (!member.pinned || appViews(member.pinned).size === 0) return;
    const tools = member.pinned.filter(
      ({ capability, definition }) => capability.kind === 'tool' && isForApps(definition),
    );
    for (const name of new Set(tools.map(({ capability }) => capability.name))) {
      if (this.#publicNames.get(member)?.has(name))
        this.#bare.set(name, this.#bare.has(name) ? undefined : { member, name });
    }
  }

  #checkPatterns(sharingPrefix: readonly MemberNames[]): void {
    const seen: { member: MemberNames; key: string }[] = [];
    for (const member of sharingPrefix.filter(({ pinned }) => !pinned)) {
      for (const { key, path } of member.tables[this.#kind].entries.filter(isPattern)) {
        const rival = seen.find((each) => each.member !== member && overlap(each.key, key));
        seen.push({ member, key });
        if (!rival) continue;
        const message = `${member.name} has the prefix of ${rival.member.name}, and a name can fit both ${key} and ${rival.key}`;
        this.problems.push({
          path,
          atKey: true,
          message,
          fix: 'Give one of them another prefix, or run "gatehouse pin".',
        });
      }
    }
  }
}

/** MCP Apps, "Visibility": a tool is for the model and for Apps, unless it says otherwise. */
function isForApps(definition: JsonObject): boolean {
  const visibility = valueAt(definition, ['_meta', 'ui', 'visibility']);
  return !Array.isArray(visibility) || visibility.includes('app');
}

/** Two patterns with stars share a name exactly when their starts and their ends agree. */
function overlap(one: string, other: string): boolean {
  const [a = [], b = []] = [one, other].map((pattern) => pattern.split('*'));
  const [startA = '', endA = '', startB = '', endB = ''] = [a[0], a.at(-1), b[0], b.at(-1)];
  return (
    (startA.startsWith(startB) || startB.startsWith(startA)) && (endA.endsWith(endB) || endB.endsWith(endA))
  );
}
