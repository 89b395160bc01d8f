import { Refusal } from '../../core/refusal.ts';
import { notAvailable } from '../../policy/evaluate/access.ts';
import { authorize } from '../../policy/evaluate/authorize.ts';
import { checkArguments, evaluate, needsMarks, NO_MARKS } from '../../policy/evaluate/evaluate.ts';
import type { CallerOnRoute } from '../request/context.ts';

/**
 * Checks a resource that is not itself being read: one that is subscribed to, that a notification names,
 * or that comes along with another. The store is not asked, so a rule that needs marks refuses.
 */
export function checkResource(
  { access, route }: CallerOnRoute,
  uri: string,
  use: 'watch' | 'read',
): Refusal | undefined {
  const capability = { kind: 'resource', name: uri } as const;
  const requirements = authorize(access, [capability], route.pins);
  if (requirements instanceof Refusal) return requirements;
  const [requirement] = requirements;
  const undecidable = () =>
    notAvailable(capability, 'policy_denied', 'its rules apply only to a read of it alone');
  const call = { access, capability, requirement, args: {} };
  if (use === 'watch')
    return requirement.entries.some(({ when }) => when?.readsMarks)
      ? undecidable()
      : checkArguments(call, NO_MARKS);
  const obligations = needsMarks(call) ? undecidable() : evaluate(call, NO_MARKS);
  if (obligations instanceof Refusal) return obligations;
  return obligations.approvers.length + obligations.marks.length > 0 ? undecidable() : undefined;
}
