import type { Capability } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';

/** What the gate asks about an upstream whose definitions are pinned in the lock file. */
export interface Pins {
  /** Changes whenever an answer below might. */
  readonly version: string;
  /** Labels of the definitions that were seen to differ from the lock file, or to be missing from it. */
  readonly drifted: readonly string[];
  /** Whether a capability may be used, going by all that has been seen of its definition. */
  allows(capability: Capability): boolean;
  /** Whether a capability is refused only because the upstream has not been listed yet. */
  awaitsListing(capability: Capability): boolean;
  /** Records a definition on its way to a client, and says whether it may be shown. */
  shows(capability: Capability, definition: JsonObject): boolean;
  showsInstructions(instructions: string): boolean;
  /** The upstream said that one of its lists has changed. */
  listChanged(): void;
}
