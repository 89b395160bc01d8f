import type { AdminServices } from '../services.ts';
import { chartQuery, decisionsQuery, pageQuery } from './requests.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';

export const decisionEndpoints = ({ operator }: AdminServices): AdminRoute[] => [
  endpoint({
    method: 'GET',
    path: '/decisions',
    query: decisionsQuery,
    answer: ({ principal, may, query }) =>
      operator.listDecisions({ ...query, owner: may.view ? undefined : principal }),
  }),
  endpoint({
    method: 'GET',
    path: '/decisions/chart',
    needs: 'view',
    query: chartQuery,
    answer: ({ query: { minutes, ...filters } }) => operator.chart(minutes, filters),
  }),
  endpoint({
    method: 'GET',
    path: '/observed',
    needs: 'view',
    query: pageQuery,
    answer: ({ query }) => operator.listObserved(query),
  }),
];
