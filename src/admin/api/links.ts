import { z } from 'zod';
import { text } from '../../core/options.ts';
import { notFound } from '../failure.ts';
import type { AdminServices } from '../services.ts';
import { storeFailure } from './grants.ts';
import { pageQuery } from './requests.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';

const linksQuery = z
  .strictObject({ ...pageQuery.shape, issuer: text.max(1000).optional(), sub: text.max(1000).optional() })
  .refine(({ issuer, sub }) => !issuer === !sub, 'give issuer and sub together');

/** Without `login` there are no links. */
export function linkEndpoints({ signIn }: AdminServices): AdminRoute[] {
  const links = signIn?.linking.links;
  return [
    endpoint({
      method: 'GET',
      path: '/links',
      needs: 'view',
      query: linksQuery,
      answer: ({ query: { issuer, sub, ...page } }) =>
        links?.list(page, issuer && sub ? { issuer, sub } : undefined).catch(storeFailure) ?? { items: [] },
    }),
    endpoint({
      method: 'DELETE',
      path: '/links/:id',
      needs: 'operate',
      answer: async ({ principal, id }) =>
        (await links?.removeAs(principal, id).catch(storeFailure)) ?? notFound('link'),
    }),
  ];
}
