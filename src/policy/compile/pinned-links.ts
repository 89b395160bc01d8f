import { appViews } from '../../mcp/apps.ts';
import type { Definitions } from '../analysis/candidates.ts';

/** What the lock file says of resources that go with another capability. */
export interface PinnedLinks {
  /** The tools that name each view of an MCP App. */
  readonly views: Readonly<Record<string, readonly string[]>>;
  /** The URI of each skill's `SKILL.md`. */
  readonly skills: readonly string[];
}

/** `undefined` for an upstream with no Apps and no skills. */
export function linksOf(pinned: Definitions): PinnedLinks | undefined {
  const views = appViews(pinned);
  const skills = [...new Set(pinned.flatMap(({ capability }) => (capability.skill ? capability.name : [])))];
  if (views.size + skills.length === 0) return undefined;
  return { views: Object.fromEntries(views.entries().map(([uri, tools]) => [uri, [...tools]])), skills };
}
