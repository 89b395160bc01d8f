import type { Capability } from '../../core/capability.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Requirement } from '../compile/capability-table.ts';
import { notAvailable } from './access.ts';
import type { Access } from './access.ts';

/** What the lock file, and any drift that has been seen, say of an upstream's capabilities. */
export interface PinCheck {
  allows(capability: Capability): boolean;
  /** Whether all that stands against a capability is that the upstream has not been listed yet. */
  awaitsListing(capability: Capability): boolean;
}

export const NO_ACCESS = new Refusal('policy_denied', 'this server is not available to you.', {
  detail: 'no permission on this upstream',
});
const NOT_LISTED = new Refusal(
  'upstream_unreachable',
  "the server's definitions could not be checked yet, so nothing was run.",
);

/**
 * The first half of every decision, the gate's and `explain`'s: permission and guards, then scopes, then the
 * pinned definition, for each capability. `evaluate` is the second half, for a call.
 */
export function authorize(
  access: Access,
  capabilities: readonly [Capability],
  pins: PinCheck | undefined,
): [Requirement] | Refusal;
export function authorize(
  access: Access,
  capabilities: readonly Capability[],
  pins: PinCheck | undefined,
): Requirement[] | Refusal;
export function authorize(
  access: Access,
  capabilities: readonly Capability[],
  pins: PinCheck | undefined,
): Requirement[] | Refusal {
  const requirements: Requirement[] = [];
  for (const capability of capabilities) {
    const requirement = access.permit(capability);
    if (requirement instanceof Refusal) return requirement;
    requirements.push(requirement);
  }
  if (!access.admitted) return NO_ACCESS;
  const unscoped = access.checkScopes(requirements);
  if (unscoped) return unscoped;
  const changed = pins && capabilities.find((capability) => !pins.allows(capability));
  if (!changed) return requirements;
  return pins.awaitsListing(changed)
    ? NOT_LISTED
    : notAvailable(changed, 'definition_changed', 'not in the lock file as the server defines it');
}
