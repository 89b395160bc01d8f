import type { Loaded } from '../../config/load.ts';
import { latestVariants } from '../../config/lock.ts';
import { describeError } from '../../core/log.ts';
import type { Problem } from '../../core/problem.ts';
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
    if (listing) offered.set(name, latestVariants(listing.definitions));
    bases[name] = listing ? (live ? 'live' : 'lock') : 'nothing';
  }
  return { offered, bases, problems };
}
