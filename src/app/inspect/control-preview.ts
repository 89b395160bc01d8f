import type { JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { guardSettings } from '../../policy/analysis/settings.ts';
import { compileExtraGuard } from '../../policy/compile/compile.ts';
import { controlOptions } from '../../policy/options.ts';
import { Policy } from '../../policy/policy.ts';
import type { IdentifiedCaller } from '../../supervision/activity/callers.ts';
import type { AdminServices } from '../../admin/services.ts';
import type { ControlPreview } from '../../admin/types.ts';
import { linesOf } from './matrix.ts';

const MAX_CALLERS = 1000;
const MAX_NAMED = 12;

/** Whom, of the recent callers, and what, of the declared capabilities, a control would narrow. */
export async function previewOf(
  name: string,
  written: JsonObject,
  { operator, settings }: Pick<AdminServices, 'operator' | 'settings'>,
): Promise<Omit<ControlPreview, 'warnings'> | Refusal> {
  const { guard } = compileExtraGuard(settings().policy, controlOptions.parse({ ...written, name }), []);
  const known: IdentifiedCaller[] = [];
  let cursor: string | undefined;
  do {
    const page = await operator.listCallers({ cursor, limit: MAX_CALLERS });
    if (page instanceof Refusal) return page;
    known.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor && known.length < MAX_CALLERS);
  const replaces = await operator.findControl(guard.name);
  if (replaces instanceof Refusal) return replaces;

  const policy = new Policy(settings().policy.grants, [guard]);
  const callers = known.filter(({ identity }) => policy.resolve(identity).guards.length > 0);
  const routes = [...settings().routes.values()].filter((route) => guard.coversUpstream(route.name));
  const capabilities = routes
    .flatMap((route) => linesOf(policy, route))
    .filter(({ route, capability }) => {
      const { kind } = capability;
      const spellings = policy.grants.upstreams.get(route.name)?.[kind].requirementOf(capability);
      // Under a lock file, a name that fits a pattern but is not pinned is refused already.
      if (
        typeof spellings !== 'object' ||
        (!capability.name.includes('*') && route.pins?.statusOf(capability) === 'unpinned')
      )
        return false;
      if (guard.halt ?? (guard.deny || guard.filters[kind].removedBy(spellings))) return true;
      return guardSettings(guard, { kind, spellings }).some(({ key }) => !key.startsWith('allow'));
    });
  return {
    replaces,
    everyone: Object.keys(guard.match ?? {}).length === 0,
    recentCallers: known.length,
    callers: { total: callers.length, items: callers.slice(0, MAX_NAMED).map(({ principal }) => principal) },
    capabilities: {
      total: capabilities.length,
      items: capabilities
        .slice(0, MAX_NAMED)
        .map(({ route, label }) => ({ upstream: route.name, capability: label })),
    },
  };
}
