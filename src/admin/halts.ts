import type { Actor, Identity } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import type { Guard } from '../policy/compile/guard.ts';
import type { Policy } from '../policy/policy.ts';
import type { AdminServices } from './services.ts';
import type { Halt } from './types.ts';

const isOnly = (values: readonly string[] | undefined, value: string) =>
  values?.length === 1 && values[0] === value;

function coverOf({ match = {}, options }: Guard, { issuer, sub }: Actor): Halt['covers'] {
  if (!isOnly(match.issuer, issuer) || !isOnly(match.sub, sub)) return 'others';
  return match.client?.length === 1 && options.upstreams?.length === 1 ? 'agent' : 'person';
}

/** The controls and deny rules that keep an identity from calling, on one upstream or on any. */
export function haltsOf(policy: Policy, identity: Identity, upstream?: string): Halt[] {
  const { guards, denying } = policy.resolve(identity);
  const rules = denying.filter(({ path }) => path[0] === 'rules');
  return [
    ...rules.map(({ path }): Halt => ({ control: path.join('.'), state: 'denied', covers: 'others' })),
    ...guards.flatMap((guard): Halt[] => {
      const state = guard.deny ? 'denied' : guard.halt;
      const applies = state && (upstream === undefined || guard.coversUpstream(upstream));
      return applies ? [{ control: guard.name, state, covers: coverOf(guard, identity) }] : [];
    }),
  ];
}

/**
 * Finds the halts of callers by what their latest token said. Where that is not known, as for a second after a
 * first request, it goes by the actor alone. It remembers each token, so make one for each request.
 */
export function haltFinder({ operator, settings }: AdminServices) {
  const identities = new Map<string, Promise<Identity>>();
  const identityOf = async (id: string, actor: Actor): Promise<Identity> => {
    const known = await operator.findCaller(id);
    if (known && !(known instanceof Refusal)) return known.identity;
    return { ...actor, scopes: [], claims: {}, unverified: {}, overage: [] };
  };
  return async ({ principal, upstream }: { principal: Actor; upstream: string }): Promise<Halt[]> => {
    const identity = await identities.getOrInsertComputed(operator.callerIdOf(principal), (id) =>
      identityOf(id, principal),
    );
    return haltsOf(settings().policy, identity, upstream);
  };
}
