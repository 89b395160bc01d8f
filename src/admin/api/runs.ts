import { MINUTE } from '../../core/clock.ts';
import { principalKey } from '../../core/principal.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Run } from '../../supervision/runs/run-records.ts';
import { Allowance } from '../../core/allowance.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { Failure, isRefused, notFound } from '../failure.ts';
import { chartQuery, decisionsQuery, runsQuery } from './requests.ts';
import type { AdminServices } from '../services.ts';
import type { Halt } from '../types.ts';

/** Each stop is audited and anyone may stop their own runs, so without a bound anyone could fill the disk. */
const OWN_STOPS_PER_MINUTE = 60;
const TOO_MANY_STOPS = new Failure('rate_limited', `you may stop ${OWN_STOPS_PER_MINUTE} runs a minute.`);

/** The controls that halt a run's caller. A run keeps no claims, so one that matches by claim holds unlisted. */
function haltsOf(policy: Policy, { principal, upstream }: Run): Halt[] {
  const identity = { ...principal, scopes: [], claims: {}, unverified: {}, overage: [] };
  return policy.resolve(identity).guards.flatMap(({ name, halt, deny, coversUpstream }) => {
    const state = deny ? 'denied' : halt;
    return state && coversUpstream(upstream) ? [{ control: name, state }] : [];
  });
}

export function runEndpoints({ operator, settings, monotonic }: AdminServices): AdminRoute[] {
  const shown = <Stored extends Run>(run: Stored) => ({ ...run, halts: haltsOf(settings().policy, run) });
  const stops = new Allowance(OWN_STOPS_PER_MINUTE, MINUTE, monotonic);

  return [
    endpoint({
      method: 'GET',
      path: '/runs',
      query: runsQuery,
      async answer({ principal, may, query }) {
        const page = await operator.listRuns({ ...query, owner: may.view ? undefined : principal });
        return isRefused(page) ? page : { ...page, items: page.items.map(shown) };
      },
    }),
    endpoint({
      method: 'GET',
      path: '/runs/:id',
      async answer({ principal, may, id }) {
        const run = (await operator.getRun(id, may.view ? undefined : principal)) ?? notFound('run');
        if (isRefused(run)) return run;
        const { tokens } = settings();
        const own = tokens.personKey(principal) === tokens.personKey(run.principal);
        return { ...shown(run), mayStop: own || may.operate };
      },
    }),
    endpoint({
      method: 'POST',
      path: '/runs/:id/stop',
      async answer({ principal, may, id }) {
        if (!may.operate && !stops.take(principalKey(principal))) return TOO_MANY_STOPS;
        const run = await operator.stopRun(id, principal, may.operate ? undefined : principal);
        if (run) return isRefused(run) ? run : shown(run);
        // Only someone who can see the run is told that it is there.
        const seen = may.view && !may.operate && (await operator.getRun(id));
        if (!seen) return notFound('run');
        return isRefused(seen)
          ? seen
          : new Failure('forbidden', "stopping another's run needs gatehouse:operate.");
      },
    }),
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
      async answer({ query }) {
        const items = await operator.chart(query.minutes);
        return isRefused(items) ? items : { items };
      },
    }),
  ];
}
