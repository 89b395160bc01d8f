import type { Capability } from '../../core/capability.ts';
import type { Path } from '../../core/problem.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import type { Definitions } from '../../policy/analysis/candidates.ts';
import type { CapabilityTables } from '../../policy/evaluate/access.ts';

/** What the config and the lock say of one member of an endpoint. Nothing else decides who owns a name. */
export interface MemberNames {
  readonly name: string;
  readonly prefix: string;
  readonly tables: CapabilityTables;
  /** Absent unless the member is in the lock file. */
  readonly pinned: Definitions | undefined;
}

export const declares = ({ tables }: MemberNames, capability: Capability) =>
  typeof tables[capability.kind].requirementOf(capability) !== 'string';

/** The entry that is to blame for a capability's place in an endpoint. */
export function sourceOf({ name, tables }: MemberNames, capability: Capability): Path {
  const requirement = tables[capability.kind].requirementOf(capability);
  const entry = typeof requirement === 'string' ? undefined : requirement.entries[0];
  return entry?.path ?? ['upstreams', name, PLURAL[capability.kind]];
}
