import type { Refusal } from '../../core/refusal.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { bodyProblems, invalid, isRefused, notFound } from '../failure.ts';
import { jsonObject, pageQuery } from './requests.ts';
import type { AdminServices } from '../services.ts';

const removed = (what: string, outcome: boolean | Refusal) =>
  outcome === true ? undefined : outcome || notFound(what);

export const controlEndpoints = ({ operator, checkControl }: AdminServices): AdminRoute[] => [
  endpoint({
    method: 'GET',
    path: '/controls',
    needs: 'view',
    query: pageQuery,
    answer: ({ query }) => operator.listControls(query),
  }),
  endpoint({
    method: 'PUT',
    path: '/controls/:id',
    needs: 'operate',
    body: jsonObject,
    async answer({ principal, identity, id, body }) {
      if (body.name !== undefined && body.name !== id)
        return invalid([{ path: ['name'], message: 'differs from the name in the path' }]);
      const problems = checkControl(id, body, identity);
      const errors = problems.filter(({ warning }) => !warning);
      if (errors.length > 0) return invalid(errors);
      const control = await operator.putControl(id, body, principal);
      return isRefused(control) ? control : { ...control, warnings: bodyProblems(problems) };
    },
  }),
  endpoint({
    method: 'DELETE',
    path: '/controls/:id',
    needs: 'operate',
    answer: async ({ principal, id }) => removed('control', await operator.deleteControl(id, principal)),
  }),
  endpoint({
    method: 'GET',
    path: '/marks',
    needs: 'view',
    query: pageQuery,
    answer: ({ query }) => operator.listMarks(query),
  }),
  endpoint({
    method: 'DELETE',
    path: '/marks/:id',
    needs: 'operate',
    answer: async ({ principal, id }) => removed('mark', await operator.clearMark(id, principal)),
  }),
];
