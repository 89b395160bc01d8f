import type { Capability } from '../../core/capability.ts';
import { isObject, valueAt } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { notAvailable } from '../../policy/evaluate/access.ts';
import { checkArguments, checkSoFar, evaluate, needsMarks } from '../../policy/evaluate/evaluate.ts';
import type { Requirement } from '../../policy/compile/capability-table.ts';
import type { Viewer, RequestContext } from '../request/context.ts';

export const NO_ACCESS = new Refusal('policy_denied', 'this server is not available to you.', {
  detail: 'no permission on this upstream',
});
const NOT_LISTED = new Refusal(
  'upstream_unreachable',
  "the server's definitions could not be checked yet, so nothing was run.",
);
export const NO_MARKS: ReadonlySet<string> = new Set();

/** Permission and guards, then scopes, then the pinned definition, for each capability that a request names. */
export function permit(
  { access, route }: Viewer,
  capabilities: readonly Capability[],
): Requirement[] | Refusal {
  const prices: Requirement[] = [];
  for (const capability of capabilities) {
    const requirement = access.permit(capability);
    if (requirement instanceof Refusal) return requirement;
    prices.push(requirement);
  }
  if (!access.admitted) return NO_ACCESS;
  const unscoped = access.checkScopes(prices);
  if (unscoped) return unscoped;
  const changed = route.pins && capabilities.find((capability) => !route.pins?.allows(capability));
  if (!changed) return prices;
  return route.pins?.awaitsListing(changed) ? NOT_LISTED : notAvailable(changed, 'definition_changed');
}

/** The argument rules of each resource that a message subscribes to or completes. */
export function checkWatched(visit: RequestContext, prices: readonly Requirement[]): Refusal | undefined {
  const { access, intent, message } = visit;
  const given = valueAt(message?.params, ['context', 'arguments']);
  for (const [at, capability] of intent.capabilities.entries()) {
    const requirement = prices[at];
    const refusal =
      capability.kind === 'resource' && !capability.template
        ? checkResource(visit, capability.name, 'watch')
        : requirement && isObject(given) && checkSoFar({ access, capability, requirement, args: given });
    if (refusal) return refusal;
  }
  return undefined;
}

/**
 * Judges a resource that is not itself being read: one that is subscribed to, that a notification names,
 * or that comes along with another. The store is not asked, so a rule that needs marks refuses.
 */
export function checkResource(viewer: Viewer, uri: string, use: 'watch' | 'read'): Refusal | undefined {
  const capability = { kind: 'resource', name: uri } as const;
  const prices = permit(viewer, [capability]);
  if (prices instanceof Refusal) return prices;
  const [requirement] = prices;
  const doubt = () => notAvailable(capability, 'policy_denied', 'its rules apply only to a read of it alone');
  if (!requirement) return doubt();
  const call = { access: viewer.access, capability, requirement, args: {} };
  if (use === 'watch') {
    return requirement.entries.some(({ when }) => when?.readsMarks)
      ? doubt()
      : checkArguments(call, NO_MARKS);
  }
  const obligations = needsMarks(call) ? doubt() : evaluate(call, NO_MARKS);
  if (obligations instanceof Refusal) return obligations;
  return obligations.approvers.length + obligations.marks.length > 0 ? doubt() : undefined;
}
