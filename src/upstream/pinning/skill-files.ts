import { hash } from 'node:crypto';
import type { PinStatus } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';
import { manifestOf, pathsTo, SkillIndex } from '../../mcp/skills.ts';
import type { Listed } from '../listing.ts';
import type { DriftedNames } from './drift-records.ts';

interface PinnedSkill {
  /** Its files and directories, each with the digests that the variants allow. A directory has none. */
  readonly paths: Map<string, Set<unknown>>;
  /** Whether its files are generated, so that only its entry is pinned. */
  dynamic: boolean;
}

const LOOKS_LIKE_SKILL = /^skill:|\/skill\.md/i;

/** Holds the files and directories of skills to the manifests in the lock. */
export class SkillFiles {
  readonly #pinned = new Map<string, PinnedSkill>();
  readonly #index: SkillIndex;
  /** The plain resources that the lock notes. */
  readonly #noted = new Set<string>();
  #changed: ReadonlySet<string> = new Set();
  #added = new SkillIndex([]);
  #more = false;

  constructor(definitions: readonly Listed[]) {
    for (const { capability, definition } of definitions) {
      if (capability.kind === 'resource' && !capability.skill) this.#noted.add(capability.name);
      if (!capability.skill) continue;
      const skill = this.#pinned.getOrInsert(capability.name, { paths: new Map(), dynamic: false });
      const files = manifestOf(definition);
      skill.dynamic ||= !files;
      for (const { uri, digest } of files ?? []) {
        for (const path of pathsTo(uri)) skill.paths.getOrInsert(path, new Set());
        skill.paths.getOrInsert(uri, new Set()).add(digest);
      }
    }
    this.#index = new SkillIndex(this.#pinned.keys());
  }

  setDrifted({ changed, added, more }: DriftedNames): void {
    this.#changed = new Set(changed);
    this.#added = new SkillIndex(added);
    this.#more = more;
  }

  /** The pinned skills whose directories hold a URI. */
  holding(uri: string): string[] {
    return this.#index.holding(uri);
  }

  /** `undefined` for a URI that lies in no skill. */
  statusOf(uri: string): PinStatus | undefined {
    const skills = this.holding(uri);
    if (skills.some((skill) => this.#changed.has(skill))) return 'changed';
    const manifests = this.#withManifests(skills);
    if (manifests.length > 0) return manifests.every(([, paths]) => paths.has(uri)) ? 'pinned' : 'unpinned';
    const inNewSkill = this.#added.holding(uri).length > 0 || (this.#more && LOOKS_LIKE_SKILL.test(uri));
    if (inNewSkill && !this.#noted.has(uri)) return 'unpinned';
    return skills.length > 0 ? 'pinned' : undefined;
  }

  /** The skill whose manifest does not allow these contents for a URI, if there is one, and their digest. */
  mismatch(
    uri: string,
    { text, blob }: JsonObject,
  ): { skill: string; digest: string; isFile: boolean } | undefined {
    const manifests = this.#withManifests(this.holding(uri));
    if (manifests.length === 0) return undefined;
    const bodies = [text, typeof blob === 'string' ? Buffer.from(blob, 'base64') : undefined];
    for (const body of bodies) {
      if (typeof body !== 'string' && !Buffer.isBuffer(body)) continue;
      const digest = `sha256:${hash('sha256', body)}`;
      const [skill, paths] = manifests.find(([, each]) => !each.get(uri)?.has(digest)) ?? [];
      if (skill !== undefined) return { skill, digest, isFile: !!paths?.get(uri)?.size };
    }
    return undefined;
  }

  #withManifests(skills: readonly string[]) {
    return skills.flatMap((name) => {
      const skill = this.#pinned.get(name);
      return skill && !skill.dynamic ? [[name, skill.paths] as const] : [];
    });
  }
}
