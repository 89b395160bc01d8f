import { runAtOnce } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import type { Capability, PinStatus } from '../../core/capability.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Requirement } from '../compile/capability-table.ts';
import { notAvailable } from './access.ts';
import type { Access } from './access.ts';

/** What the lock file, and any drift that has been seen, say of an upstream's capabilities. */
export interface PinCheck {
  statusOf(capability: Capability): PinStatus;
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
export function authorize(access: Access, capabilities: readonly Capability[], pins: PinCheck | undefined) {
  return runAtOnce(authorizeInSteps(access, capabilities, pins));
}

/** One message can name a thousand capabilities. */
export function* authorizeInSteps(
  access: Access,
  capabilities: readonly Capability[],
  pins: PinCheck | undefined,
): Steps<Requirement[] | Refusal> {
  const requirements: Requirement[] = [];
  for (const capability of capabilities) {
    if (capabilities.length > 1) yield;
    const requirement = access.permit(capability);
    if (requirement instanceof Refusal) return requirement;
    requirements.push(requirement);
  }
  if (!access.admitted) return NO_ACCESS;
  const unscoped = access.checkScopes(requirements);
  if (unscoped) return unscoped;
  if (!pins) return requirements;
  for (const capability of capabilities) {
    if (capabilities.length > 1) yield;
    const status = pins.statusOf(capability);
    if (status !== 'pinned') return refusalByPins(capability, status);
  }
  return requirements;
}

/** A name that is not in the lock is concealed, like one that is not declared. */
export function refusalByPins(capability: Capability, status: Exclude<PinStatus, 'pinned'>): Refusal {
  if (status === 'unchecked') return NOT_LISTED;
  if (status === 'unpinned') {
    const { reason, message } = notAvailable(capability, 'definition_changed');
    return new Refusal(reason, message, { capability, detail: 'not in the lock file', concealed: true });
  }
  const message = `the server has changed the ${capability.kind} ${capability.name} since it was reviewed, so tell the user that an operator must review it again.`;
  return new Refusal('definition_changed', message, { capability, detail: 'differs from the lock file' });
}
