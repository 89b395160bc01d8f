import { isObject } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';
import { foldCase } from '../core/text/fold.ts';
import { looseForms } from './uri.ts';

export const SKILLS_EXTENSION = 'io.modelcontextprotocol/skills';

/** A skill is named by the URI of this file, in its root directory (Skills, "Resource Mapping"). */
export const SKILL_FILE = '/SKILL.md';

/** No directory deeper than this is taken for a skill's root, which bounds the work for one URI. */
const MAX_DEPTH = 32;

export const isSkillUri = (uri: string) => uri.endsWith(SKILL_FILE);

/** The root directory of a skill. A name that breaks the convention stands for itself alone. */
export const rootOfSkill = (uri: string) => (isSkillUri(uri) ? uri.slice(0, -SKILL_FILE.length) : uri);

/** A skill's files with their digests, or `undefined` if they are generated (Skills, "Resources"). */
export function manifestOf({ resources }: JsonObject): { uri: string; digest: unknown }[] | undefined {
  if (resources === 'dynamic') return undefined;
  return (Array.isArray(resources) ? resources.filter(isObject) : []).flatMap(({ uri, digest }) =>
    typeof uri === 'string' ? { uri, digest } : [],
  );
}

/** A URI and the directories above it, outermost first. */
export function pathsTo(uri: string): string[] {
  const ends = uri.matchAll(/\/|$/g).take(MAX_DEPTH);
  return Array.from(ends, ({ index }) => uri.slice(0, index));
}

/** Finds the skills whose directories hold a URI, in every spelling that a server might take for it. */
export class SkillIndex {
  readonly #byRoot = new Map<string, string[]>();

  constructor(skills: Iterable<string>) {
    for (const skill of skills) {
      for (const root of looseForms(rootOfSkill(skill)) ?? [])
        this.#byRoot.getOrInsert(foldCase(root), []).push(skill);
    }
  }

  holding(uri: string): string[] {
    if (this.#byRoot.size === 0) return [];
    const paths = (looseForms(uri) ?? []).map(foldCase).flatMap(pathsTo);
    return [...new Set(paths.flatMap((path) => this.#byRoot.get(path) ?? []))];
  }
}
