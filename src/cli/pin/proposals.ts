import { latestVariants } from '../../config/lock.ts';
import type { Pinned } from '../../config/lock.ts';
import { capabilityLabel } from '../../core/capability.ts';
import type { Policy } from '../../policy/policy.ts';
import { declaredPermission } from '../init/proposal.ts';
import { named } from './changes.ts';
import type { PinChange } from './changes.ts';

export interface Proposed {
  readonly capability: string;
  readonly permission: string;
  readonly configured: string | undefined;
}

/** The permissions that new and changed definitions declare, where the config says otherwise. */
export function proposalsOf(
  { definitions }: Pinned,
  changes: readonly PinChange[],
  upstream: string,
  policy: Policy,
): Proposed[] {
  const changed = new Set(changes.map(({ capability }) => capability));
  const tables = policy.grants.upstreams.get(upstream);
  return latestVariants(definitions).flatMap(({ capability, definition }) => {
    const label = capabilityLabel(capability);
    const permission = declaredPermission(definition);
    if (!permission || !changed.has(label) || tables?.[capability.kind].hiddenBy(capability)) return [];
    const requirement = tables?.[capability.kind].requirementOf(capability);
    const configured = typeof requirement === 'object' ? requirement.permission : undefined;
    return configured === permission ? [] : { capability: label, permission, configured };
  });
}

export const describeProposal = ({ capability, permission, configured }: Proposed) =>
  `  ${named(capability)}: the server proposes the permission ${permission}; the config has ${configured ?? 'no entry'}`;
