import { capabilityLabel, KINDS, resolveTemplate } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import { foldCase } from '../../core/text/fold.ts';
import type { Settings } from '../../gate/settings.ts';
import type { CapabilityRule } from '../../policy/compile/capability-rule.ts';
import type { CapabilityTable } from '../../policy/compile/capability-table.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { accessQuery, driftQuery, explainBody } from './requests.ts';
import type { AccessQuery, DriftQuery } from './requests.ts';
import type { AdminServices } from '../services.ts';
import type { AccessMatrix, AccessRow, CountedPage, Me } from '../types.ts';

interface MatrixLine {
  readonly upstream: string;
  readonly drifted: boolean;
  readonly kind: Kind;
  readonly table: CapabilityTable;
  readonly entry: CapabilityRule;
  readonly label: string;
}

export const accessEndpoints = ({ settings, explain }: AdminServices): AdminRoute[] => [
  endpoint({
    method: 'GET',
    path: '/me',
    answer: ({ principal, may, expiresAt }): Me => ({
      principal,
      may,
      expiresAt,
      issuers: may.view ? issuersOf(settings()) : [],
      upstreams: may.view ? [...settings().routes.values()].map(({ name }) => name) : [],
    }),
  }),
  endpoint({
    method: 'GET',
    path: '/access',
    needs: 'view',
    query: accessQuery,
    answer: ({ query }) => matrixOf(settings(), query),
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

/** The matrix of roles and capabilities. Requirements are looked up only for the rows of the page. */
function matrixOf(settings: Settings, query: AccessQuery): AccessMatrix {
  const roles = [...settings.policy.grants.roles].map(([name, held]) => ({ name, held: new Set(held) }));
  const holders = (permissions: readonly string[]) =>
    roles
      .filter(({ held }) => held.has('*') || permissions.every((each) => held.has(each)))
      .map(({ name }) => name);
  const page = pageOf([...linesOf(settings, query)], query);
  const items = page.items.map((line) => rowOf(line, holders));
  return { ...page, roles: roles.map(({ name }) => name), items };
}

function* linesOf(
  { routes, policy }: Settings,
  { upstream, search = '' }: AccessQuery,
): Iterable<MatrixLine> {
  const part = foldCase(search);
  for (const route of routes.values()) {
    const lists = policy.grants.upstreams.get(route.name);
    if (!lists || route.name !== (upstream ?? route.name)) continue;
    const drifted = new Set(route.pins?.drifted.map(({ capability }) => capability));
    for (const kind of KINDS) {
      for (const entry of lists[kind].entries) {
        const label = capabilityLabel({ kind, name: entry.key });
        if (part && !foldCase(`${label} ${entry.permission}`).includes(part)) continue;
        // Drift in a template, a skill or another spelling can take a capability with it.
        const changed =
          drifted.has(label) ||
          (drifted.size > 0 &&
            route.pins?.statusOf(resolveTemplate({ kind, name: entry.key })) === 'changed');
        yield { upstream: route.name, drifted: changed, kind, table: lists[kind], entry, label };
      }
    }
  }
}

function rowOf(
  { upstream, drifted, kind, table, entry, label }: MatrixLine,
  holders: (permissions: readonly string[]) => string[],
): AccessRow {
  const capability = resolveTemplate({ kind, name: entry.key });
  const requirement = table.requirementOf(capability);
  const entries = typeof requirement === 'string' ? [entry] : requirement.entries;
  const all = (pick: (each: CapabilityRule) => readonly string[]) => [...new Set(entries.flatMap(pick))];
  const permissions = all((each) => [each.permission]);
  const approvals = entries.map(({ approval }) => approval);
  return {
    upstream,
    capability: label,
    permissions,
    roles: table.hiddenBy(capability) ? [] : holders(permissions),
    approval: approvals.includes(true) ? 'always' : approvals.some(Boolean) ? 'sometimes' : 'never',
    argumentRules: entries.some(({ when, allowArgs }) => when ?? allowArgs),
    marks: all((each) => each.marks),
    refuseAfter: all((each) => each.refuseAfter),
    drifted,
  };
}
