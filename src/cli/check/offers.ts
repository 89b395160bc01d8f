import type { Loaded } from '../../config/load.ts';
import { latestVariants } from '../../config/lock.ts';
import { describeError } from '../../core/log.ts';
import type { Problem } from '../../core/problem.ts';
import { appViews } from '../../mcp/apps.ts';
import { manifestOf, rootOfSkill } from '../../mcp/skills.ts';
import type { Definitions } from '../../policy/analysis/candidates.ts';

export type Basis = 'lock' | 'live' | 'nothing';

/** What each upstream offers. Only `live` touches the network. */
export async function offersOf(loaded: Loaded, live: boolean) {
  const offered = new Map<string, Definitions>();
  const bases: Record<string, Basis> = {};
  const problems: Problem[] = [];
  for (const [name, options] of Object.entries(loaded.config.upstreams)) {
    let listing = live ? undefined : loaded.lock.get(name);
    try {
      if (live) {
        // The MCP client takes long to load, so it is loaded only for --live.
        const { takeSnapshot } = await import('../pin/snapshot.ts');
        listing = await takeSnapshot(name, options, {
          publicUrl: loaded.config.publicUrl,
          folder: loaded.folder,
          credentialHint: 'Give it a credential that it accepts under auth, or leave out --live.',
        });
      }
    } catch (error) {
      const [message = '', fix] = describeError(error).split('\n');
      problems.push({ path: ['upstreams', name, 'url'], message, fix });
    }
    if (listing)
      offered.set(name, latestVariants([...impliedResources(listing.definitions), ...listing.definitions]));
    bases[name] = listing ? (live ? 'live' : 'lock') : 'nothing';
  }
  return { offered, bases, problems };
}

/** The resources that a server need not list: the views of its Apps, and the root directories and files of its skills. */
function impliedResources(definitions: Definitions): Definitions {
  const ofSkills = definitions.flatMap(({ capability, definition }) =>
    capability.skill
      ? [rootOfSkill(capability.name), ...(manifestOf(definition) ?? []).map(({ uri }) => uri)]
      : [],
  );
  return [...appViews(definitions).keys(), ...ofSkills].map((uri) => ({
    capability: { kind: 'resource', name: uri },
    definition: { uri },
  }));
}
