import { capabilityLabel, KINDS, resolveTemplate } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';
import { LIST_KEYS } from '../compile/guard-lists.ts';
import type { Policy } from '../policy.ts';

/** What a server offers, from the lock file or a live listing. */
export type Definitions = readonly { readonly capability: Capability; readonly definition: JsonObject }[];

/**
 * The capabilities to ask about in order to see all that these policies do on an upstream. Where the
 * server's own are not known, each name in the policies serves, and a pattern stands for all that it fits.
 */
export function candidateCapabilities(
  policies: readonly Policy[],
  upstream: string,
  offered?: Definitions,
): Capability[] {
  const found = new Map<string, Capability>();
  const add = (capability: Capability) => found.set(capabilityLabel(capability), capability);
  for (const { capability } of offered ?? []) add(capability);
  for (const { grants, guards } of policies) {
    for (const name of grants.upstreams.get(upstream)?.resource.views.keys() ?? [])
      add({ kind: 'resource', name });
    // A server need not list every resource, so those of the policy always count.
    for (const kind of offered ? (['resource'] as const) : KINDS) {
      const { entries = [], hiding = [] } = grants.upstreams.get(upstream)?.[kind] ?? {};
      const { allow, deny } = LIST_KEYS[kind];
      const named = guards
        .filter(({ coversUpstream }) => coversUpstream(upstream))
        .flatMap(({ options }) => [
          options[allow] ?? [],
          options[deny],
          kind === 'tool' ? options.requireApproval : [],
        ]);
      for (const name of [[...entries, ...hiding].map(({ key }) => key), ...named].flat())
        add(resolveTemplate({ kind, name }));
    }
  }
  return [...found.values()];
}

/** Adds the entries that match nothing that is offered, since a change to one counts once the server has it. */
export function withUnoffered(
  policies: readonly Policy[],
  upstream: string,
  offered: Definitions,
): Definitions {
  const more = policies.flatMap(({ grants }) => {
    const tables = grants.upstreams.get(upstream);
    if (!tables) return [];
    const found = offered.map(({ capability }) => tables[capability.kind].requirementOf(capability));
    const used = new Set(
      found.flatMap((requirement) => (typeof requirement === 'string' ? [] : requirement.entries)),
    );
    return KINDS.flatMap((kind) =>
      tables[kind].entries
        .filter((entry) => !used.has(entry))
        .map(({ key }) => ({ capability: resolveTemplate({ kind, name: key }), definition: {} })),
    );
  });
  return [...offered, ...more];
}
