import { foldCase } from '../../core/text/fold.ts';
import { pathsTo, SKILL_FILE } from '../../mcp/skills.ts';
import { KeyIndex } from './key-index.ts';
import type { Keyed } from './key-index.ts';

/**
 * A key that names skills by their `SKILL.md`. Outside the `skill:` scheme it must name the skill's directory too,
 * or a key such as `file:///{+path}/SKILL.md` would take every directory for a skill.
 */
const SKILL_KEY = /(?:^skill:.*|\/[^/{}*]+)\/skill\.md$/i;

/**
 * Finds the keys that name a skill whose directory holds a URI, given that URI's folded forms. It needs no lock, so a
 * hidden skill's files stay hidden on an upstream that is not pinned.
 */
export function skillKeyFinder<Item extends Keyed>(
  items: readonly Item[],
): (folded: readonly string[]) => Item[] {
  const index = new KeyIndex(
    'resource',
    items.filter(({ key }) => SKILL_KEY.test(key)),
  );
  if (index.items.length === 0) return () => [];
  return (folded) =>
    folded.flatMap(pathsTo).flatMap((directory) => index.loose(directory + foldCase(SKILL_FILE)));
}
