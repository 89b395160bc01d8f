import { MINUTE } from '../../core/clock.ts';
import { principalKey } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { searchFor } from '../../core/text/search.ts';
import type { Run } from '../../supervision/runs/run-records.ts';
import { Allowance } from '../../core/allowance.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { Failure, isRefused, notFound } from '../failure.ts';
import { pageQuery, runsQuery } from './requests.ts';
import type { RunsQuery } from './requests.ts';
import type { AdminServices } from '../services.ts';
import type { RunView } from '../types.ts';
import { haltFinder } from '../halts.ts';

/** Each stop is audited and anyone may stop their own runs, so without a bound anyone could fill the disk. */
const OWN_STOPS_PER_MINUTE = 60;
const TOO_MANY_STOPS = new Failure('rate_limited', `you may stop ${OWN_STOPS_PER_MINUTE} runs a minute.`);

/** The stored state of the runs with each status. A run that shows as stopped may be stopped or open. */
const STATE_OF = {
  open: 'open',
  paused: 'open',
  denied: 'open',
  stopped: undefined,
  closed: 'closed',
  abandoned: 'abandoned',
} as const;

export function runEndpoints(services: AdminServices): AdminRoute[] {
  const { operator, settings, monotonic } = services;
  const stops = new Allowance(OWN_STOPS_PER_MINUTE, MINUTE, monotonic);

  async function shown<Stored extends Run>(
    run: Stored,
    haltsOf = haltFinder(services),
  ): Promise<Stored & RunView> {
    const halts = await haltsOf(run);
    const halt = halts.find(({ state }) => state !== 'paused') ?? halts[0];
    const status = run.state === 'open' && halt ? halt.state : run.state;
    return {
      ...run,
      halts,
      status,
      person: operator.personIdOf(run.principal),
      caller: operator.callerIdOf(run.principal),
    };
  }

  async function list({ status, person, search, ...query }: RunsQuery, own: Actor | undefined) {
    const [haltsOf, hasText] = [haltFinder(services), searchFor(search)];
    const where = async (run: Run) =>
      (!person || operator.personIdOf(run.principal) === person) &&
      hasText(run.principal.email, run.principal.sub, run.principal.client, run.upstream) &&
      (!status || (await shown(run, haltsOf)).status === status);
    const known = person && !own ? await operator.listCallers({ person, limit: 1 }) : undefined;
    if (isRefused(known)) return known;
    const owner = own ?? known?.items[0]?.principal;
    const page = await operator.listRuns({
      ...query,
      state: query.state ?? (status && STATE_OF[status]),
      owner,
      where,
    });
    if (isRefused(page)) return page;
    return { ...page, items: await Promise.all(page.items.map((run) => shown(run, haltsOf))) };
  }

  return [
    endpoint({
      method: 'GET',
      path: '/runs',
      query: runsQuery,
      answer: ({ principal, may, query }) => list(query, may.view ? undefined : principal),
    }),
    endpoint({
      method: 'GET',
      path: '/runs/:id/calls',
      query: pageQuery,
      answer: async ({ principal, may, id, query }) =>
        (await operator.listCalls(id, query, may.view ? undefined : principal)) ?? notFound('run'),
    }),
    endpoint({
      method: 'GET',
      path: '/runs/:id',
      async answer({ principal, may, id }) {
        const run = (await operator.getRun(id, may.view ? undefined : principal)) ?? notFound('run');
        if (isRefused(run)) return run;
        const { tokens } = settings();
        const own = tokens.personKey(principal) === tokens.personKey(run.principal);
        return { ...(await shown(run)), mayStop: own || may.operate };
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
  ];
}
