import type { Identity } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { candidateCapabilities } from '../../policy/analysis/candidates.ts';
import type { ProtectedResource, SignInSettings } from '../services.ts';
import { html } from './html.ts';
import type { Fragment } from './html.ts';

export interface UsableServer {
  readonly name: string;
  /** The pinned tools or, where the upstream is not pinned, the policy's names and patterns. */
  readonly tools: readonly string[];
}

const SHOWN_AT_ONCE = 12;
const MAX_SHOWN = 500;

/** What a person can use at an endpoint. It asks the evaluator that the gate asks. */
export function usableServers(
  person: Identity,
  { members }: ProtectedResource,
  { policy, lock }: SignInSettings,
): UsableServer[] {
  return members.flatMap(({ name, pins }) => {
    const access = policy.accessOf(person, name);
    if (!access.admitted) return [];
    const tools = candidateCapabilities([policy], name, lock.get(name)?.definitions)
      .filter((each) => each.kind === 'tool' && !(access.permit(each) instanceof Refusal))
      .filter((each) => !pins || ['pinned', 'unchecked'].includes(pins.statusOf(each)));
    return { name, tools: tools.map((tool) => tool.name).sort() };
  });
}

export function serverList(servers: readonly UsableServer[]): Fragment {
  const chips = (names: readonly string[]) =>
    html`<ul class="chips">
      ${names.map((name) => html`<li><code>${name}</code></li>`)}
    </ul>`;
  return servers.map(({ name, tools }) => {
    const rest = tools.slice(SHOWN_AT_ONCE);
    return html`<div class="server">
      <h3>${tools.length > 0 ? `Your tools on ${name}` : `You have no tools on ${name}`}</h3>
      ${chips(tools.slice(0, SHOWN_AT_ONCE))}
      ${
        rest.length > 0 &&
        html`<details>
          <summary>
            ${rest.length} more${rest.length > MAX_SHOWN && `, of which these are the first ${MAX_SHOWN}`}
          </summary>
          ${chips(rest.slice(0, MAX_SHOWN))}
        </details>`
      }
    </div>`;
  });
}
