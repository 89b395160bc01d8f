import { KEY_ISSUER } from '../../core/principal.ts';
import type { Identity } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { notFound } from '../failure.ts';
import type { AdminServices } from '../services.ts';
import type { CallerView, PersonView } from '../types.ts';
import { haltsOf } from '../halts.ts';
import { peopleQuery } from './requests.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';

type SomeCaller = Omit<CallerView, 'roles' | 'halts'> & { readonly identity: Identity };

export function peopleEndpoints({
  operator,
  settings,
  explainIdentity,
  keyIdentity,
}: AdminServices): AdminRoute[] {
  const shown = ({ identity, ...caller }: SomeCaller): CallerView => {
    const { policy } = settings();
    return { ...caller, roles: policy.resolve(identity).principal.roles, halts: haltsOf(policy, identity) };
  };

  /** A key has a page from the moment that the config names it. */
  function unusedKey(person: string): SomeCaller[] {
    const name = [...settings().policy.grants.keys.keys()].find(
      (sub) => operator.personIdOf({ issuer: KEY_ISSUER, sub }) === person,
    );
    if (name === undefined) return [];
    const principal = { issuer: KEY_ISSUER, sub: name, client: name };
    return [{ id: operator.callerIdOf(principal), person, principal, identity: keyIdentity(name) }];
  }

  async function personOf(person: string) {
    const known = await operator.listCallers({ person });
    if (known instanceof Refusal) return known;
    const recent = known.items.toSorted((one, other) => other.seenAt - one.seenAt);
    const callers: SomeCaller[] = recent.length > 0 ? recent : unusedKey(person);
    const principal = callers[0]?.principal;
    if (!principal) return notFound('recent caller');
    const guards = new Set(callers.flatMap(({ identity }) => settings().policy.resolve(identity).guards));
    const windows = [...guards]
      .filter(({ observes }) => !observes)
      .flatMap((guard) => guard.budgets.map(({ budget }) => budget))
      .filter(({ per }) => per !== 'session');
    const [marks, budgets] = await Promise.all([
      operator.marksOf(principal),
      operator.budgetUse(windows, principal),
    ]);
    if (marks instanceof Refusal) return marks;
    if (budgets instanceof Refusal) return budgets;
    const explained = callers.map((caller) => ({
      ...shown(caller),
      explained: explainIdentity(caller.identity),
    }));
    return { id: person, principal, callers: explained, marks, budgets } satisfies PersonView;
  }

  return [
    endpoint({
      method: 'GET',
      path: '/people',
      needs: 'view',
      query: peopleQuery,
      async answer({ query }) {
        const page = await operator.listCallers(query);
        if (page instanceof Refusal) return page;
        const sub = page.items.length === 0 ? query.search : undefined;
        const key = sub ? unusedKey(operator.personIdOf({ issuer: KEY_ISSUER, sub })) : [];
        return { ...page, items: [...key, ...page.items].map(shown) };
      },
    }),
    endpoint({ method: 'GET', path: '/people/:id', needs: 'view', answer: ({ id }) => personOf(id) }),
  ];
}
