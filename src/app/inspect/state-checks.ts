import { runAtOnce } from '../../core/async/slices.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import type { Clock } from '../../core/clock.ts';
import type { Identity, Principal } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { HOLDS_MARKER } from '../../gate/receive/arguments.ts';
import { authorize } from '../../policy/evaluate/authorize.ts';
import type { CallExplanation, Question } from '../../policy/evaluate/explain.ts';
import type { Budget } from '../../policy/evaluate/obligations.ts';
import type { Masker } from '../../scan/masker.ts';
import { knownCallerId } from '../../supervision/activity/callers.ts';
import { exhausted, longestFirst } from '../../supervision/budgets/budgets.ts';
import type { Run } from '../../supervision/runs/run-records.ts';
import type { Supervisor } from '../../supervision/supervisor.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { ConfigManager } from '../config-manager.ts';

export interface StateParts {
  readonly manager: ConfigManager;
  readonly supervisor: Supervisor;
  readonly masker: Masker;
  readonly clock: Clock;
}

/** The kinds of `auth` that are at hand. Any other could take a request to an issuer. */
const STORED_CREDENTIALS = new Set(['headers', 'bearer', 'perCaller']);

/** The gate's checks of a call that lie outside the policy, in the gate's order. `unchecked` gains what was left out. */
export async function checkState(
  parts: StateParts,
  identity: Identity,
  question: Question & { readonly endpoint: string | undefined },
  { terms }: CallExplanation,
  unchecked: string[],
): Promise<Refusal | undefined> {
  const { policy, routes } = parts.manager.current;
  const access = policy.accessOf(identity, question.upstream);
  if (authorize(access, [question.capability], question.pins) instanceof Refusal) return undefined;
  const sent = Buffer.from(canonicalJson({ name: question.capability.name, arguments: question.args }));
  if (runAtOnce(parts.masker.holdsMarker(sent))) return HOLDS_MARKER;
  const upstream = routes.get(question.upstream)?.upstream;
  if (!terms || !upstream) return undefined;
  const refusal =
    (await checkCredential(upstream, access.principal, unchecked)) ??
    (await checkBudgets(parts, identity, question.endpoint ?? upstream.name, terms.budgets, unchecked));
  if (!refusal) unchecked.push('whether the upstream answers');
  return refusal;
}

async function checkCredential(upstream: Upstream, principal: Principal, unchecked: string[]) {
  const { auth } = upstream.options;
  const isFetched = Object.entries(auth).some(
    ([kind, settings]) => settings && !STORED_CREDENTIALS.has(kind),
  );
  if (isFetched || (auth.perCaller && !principal.sub))
    return void unchecked.push('whether there is a credential for the upstream');
  const found = await upstream.credentialsFor({ principal, authorization: '', expiresAt: 0 });
  return found instanceof Refusal ? found : undefined;
}

async function checkBudgets(
  { supervisor: { operator }, clock }: StateParts,
  identity: Identity,
  dialled: string,
  all: readonly Budget[],
  unchecked: string[],
): Promise<Refusal | undefined> {
  let run: Run | undefined;
  if (all.some(({ per }) => per === 'session')) {
    const where = (each: Run) =>
      each.upstream === dialled && knownCallerId(each.principal) === knownCallerId(identity);
    const open = await operator.listRuns({ owner: identity, state: 'open', where, limit: 1 });
    if (open instanceof Refusal) return open;
    [run] = open.items;
    unchecked.push(
      run
        ? "budgets per session, in any run but the caller's newest"
        : 'budgets per session, as no run is open on this upstream',
    );
  }
  const budgets = longestFirst(all, clock());
  const uses = await operator.budgetUse(budgets, identity, run?.id);
  if (uses instanceof Refusal) return uses;
  const spent = budgets[uses.findIndex(({ used, calls }) => used >= calls)];
  return spent && exhausted(spent, clock());
}
