import { z } from 'zod';
import { text } from '../../core/options.ts';
import { actorOf } from '../../core/principal.ts';
import { Failure, notFound } from '../failure.ts';
import type { AdminServices } from '../services.ts';
import { pageQuery } from './requests.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';

const grantsQuery = z.strictObject({ ...pageQuery.shape, search: text.max(1000).optional() });

export function storeFailure(error: unknown): Failure {
  if (error instanceof Error && error.name === 'StoreError')
    return new Failure('store_unavailable', 'the store is down, so nothing was read or changed.');
  throw error;
}

/** Without `authorizationServer` there are no grants. */
export function grantEndpoints({ signIn }: AdminServices): AdminRoute[] {
  const grants = signIn?.server?.grants;
  return [
    endpoint({
      method: 'GET',
      path: '/grants',
      needs: 'view',
      query: grantsQuery,
      answer: ({ query }) => grants?.list(query).catch(storeFailure) ?? { items: [] },
    }),
    endpoint({
      method: 'DELETE',
      path: '/grants/:id',
      needs: 'operate',
      async answer({ principal, id }) {
        const outcome = await grants?.revokeAs(actorOf(principal), id).catch(storeFailure);
        return outcome === true ? undefined : outcome || notFound('grant');
      },
    }),
  ];
}
