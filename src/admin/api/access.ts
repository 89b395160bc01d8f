import { KEY_ISSUER } from '../../core/principal.ts';
import type { Settings } from '../../gate/settings.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { accessQuery, driftQuery, explainBody } from './requests.ts';
import type { DriftQuery } from './requests.ts';
import type { AdminServices } from '../services.ts';
import type { AccessMatrix, CountedPage, Me } from '../types.ts';

export const accessEndpoints = ({
  settings,
  explain,
  upstreams,
  accessRows,
}: AdminServices): AdminRoute[] => [
  endpoint({
    method: 'GET',
    path: '/me',
    answer: ({ principal, may, expiresAt }): Me => ({
      principal,
      may,
      expiresAt,
      issuers: may.view ? issuersOf(settings()) : [],
      upstreams: may.view ? [...settings().routes.values()].map(({ name }) => name) : [],
      endpoints: may.view ? [...settings().policy.grants.endpoints.keys()] : [],
    }),
  }),
  endpoint({
    method: 'GET',
    path: '/access',
    needs: 'view',
    query: accessQuery,
    answer({ query }): AccessMatrix {
      const page = pageOf(accessRows(query), query);
      const roles = [...settings().policy.grants.roles.keys()];
      return { ...page, roles, items: page.items.map((rowOf) => rowOf()) };
    },
  }),
  endpoint({
    method: 'GET',
    path: '/upstreams',
    needs: 'view',
    answer: async () => ({ items: await upstreams() }),
  }),
  endpoint({
    method: 'GET',
    path: '/drift',
    needs: 'view',
    query: driftQuery,
    answer({ query }) {
      const drifted = [...settings().routes.values()].flatMap(({ name, pins }) =>
        (pins?.drifted ?? []).map((drift) => ({ upstream: name, ...drift })),
      );
      return pageOf(drifted, query);
    },
  }),
  endpoint({
    method: 'POST',
    path: '/explain',
    needs: 'view',
    body: explainBody,
    answer: ({ body }) => explain(body),
  }),
];

const issuersOf = ({ issuers, policy }: Settings) =>
  policy.grants.keys.size > 0 ? [...issuers, KEY_ISSUER] : issuers;

function pageOf<Item>(all: readonly Item[], { cursor, limit }: DriftQuery): CountedPage<Item> {
  const end = cursor + limit;
  const { length: total } = all;
  return { items: all.slice(cursor, end), total, nextCursor: end < total ? `${end}` : undefined };
}
