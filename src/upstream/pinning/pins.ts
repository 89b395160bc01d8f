import type { Capability, PinStatus } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';

/** A definition that was seen to differ from the lock file, or to be missing from it. */
export interface DriftedDefinition {
  /** The capability's label, or a name such as `server:instructions`. */
  readonly capability: string;
  /** `false` while `onDrift: show-pinned` keeps it in use. */
  readonly refused: boolean;
  /** The closest variant in the lock and the latest that the server offered, as indented JSON. Long ones are cut. */
  readonly pinned: string | undefined;
  readonly offered: string | undefined;
}

/** What the gate asks about an upstream whose definitions are pinned in the lock file. */
export interface Pins {
  /** Changes whenever an answer below might. */
  readonly version: string;
  readonly drifted: readonly DriftedDefinition[];
  /** How a capability stands against the lock, going by all that has been seen of its definition. */
  statusOf(capability: Capability): PinStatus;
  /** Records a definition on its way to a client. Returns it, a copy with the pinned members, or `undefined` to hide it. */
  show(capability: Capability, definition: JsonObject): JsonObject | undefined;
  showInstructions(instructions: string): string | undefined;
  /** Checks what was read from a URI against the digest in a pinned skill's manifest, and records a mismatch. */
  verifyContents(uri: string, contents: JsonObject): PinStatus;
  /** The upstream said that one of its lists has changed. */
  listChanged(): void;
}
