import type { FastifyInstance, FastifyReply } from 'fastify';
import { z } from 'zod';
import { MINUTE } from '../../core/clock.ts';
import { actorOf } from '../../core/principal.ts';
import { MAX_HELD_BODY, REPORT_PATH } from '../../core/wrap-names.ts';
import { Allowance } from '../../core/allowance.ts';
import { MAX_BODY, readBody } from '../api/body.ts';
import { Throttle } from '../api/throttle.ts';
import { Failure, invalid } from '../failure.ts';
import type { Refusals } from '../refusals.ts';
import type { AdminServices } from '../services.ts';
import { holdCall } from './held-call.ts';
import type { Asker } from './held-call.ts';
import { authenticateReporter, controlsFor } from './reporter.ts';
import type { Reporter } from './reporter.ts';
import { approvalBody, callsBody, openBody } from './requests.ts';
import { WrapRuns } from './wrap-runs.ts';

/** Enough for a hundred wraps on one key. */
const PER_MINUTE = 6000;
const TOO_OFTEN = new Failure('rate_limited', `a key may make ${PER_MINUTE} requests a minute.`);
const NOT_READY = new Failure('store_unavailable', 'the gateway cannot read its controls yet.');

interface ReportRequest<Body> extends Asker {
  readonly reporter: Reporter;
  readonly handle: string;
  readonly body: Body;
}

/** The API of `gatehouse wrap --remote-control`. A key sees only its own runs, approvals and controls. */
export function addReportRoutes(server: FastifyInstance, services: AdminServices, refusals: Refusals): void {
  const { supervision, monotonic } = services;
  const runs = new WrapRuns(services);
  const [rate, holds] = [new Allowance(PER_MINUTE, MINUTE, monotonic), new Throttle(monotonic)];
  server.addHook('onClose', () => runs.shutDown());
  const authenticate = ({ request }: FastifyReply) =>
    authenticateReporter(request.headers.authorization, services);

  function post<Body>(
    path: string,
    schema: z.ZodType<Body>,
    bodyLimit: number,
    answer: (request: ReportRequest<Body>) => unknown,
  ) {
    async function ask(reply: FastifyReply): Promise<unknown> {
      // A body can take long to arrive, and the key may have lost access meanwhile.
      const reporter = await authenticate(reply);
      if (reporter instanceof Failure) return reporter;
      if (!supervision.ready) return NOT_READY;
      const sent = readBody(reply.request);
      if (sent instanceof Failure) return sent;
      const { data: body, problems } = services.validate(schema, sent);
      if (body === undefined) return invalid(problems);
      const { handle = '' } = reply.request.params as { handle?: string };
      const hangUp = new AbortController();
      reply.raw.once('close', () => hangUp.abort());
      return answer({
        reporter,
        handle,
        body,
        authenticate: () => authenticate(reply),
        signal: hangUp.signal,
      });
    }
    server.post(REPORT_PATH + path, {
      bodyLimit,
      async onRequest(_, reply) {
        const reporter = await authenticate(reply);
        if (reporter instanceof Failure) return refusals.answer(reply, reporter);
        return rate.take(reporter.principal.sub)
          ? undefined
          : refusals.answer(reply, TOO_OFTEN, reporter.principal);
      },
      async handler(_, reply) {
        const result = await ask(reply);
        return result instanceof Failure ? refusals.answer(reply, result) : reply.send(result);
      },
    });
  }

  post('/runs', openBody, MAX_BODY, ({ reporter, body }) => {
    const run = runs.open(reporter.principal, body.name);
    if (run instanceof Failure) return run;
    return { id: run.session.run, handle: run.handle, ...controlsFor(reporter, run.upstream) };
  });

  post('/runs/:handle/calls', callsBody, MAX_BODY, async ({ reporter, handle, body }) => {
    const run = runs.find(reporter.principal, handle);
    if (run instanceof Failure) return run;
    const open = await runs.touch(run);
    const about = { ...actorOf(run.principal), run: run.session.run, upstream: run.upstream };
    for (const call of body.calls) supervision.recordCall({ ...call, ...about });
    return { open, ...controlsFor(reporter, run.upstream, body.version) };
  });

  post('/runs/:handle/approvals', approvalBody, MAX_HELD_BODY, ({ reporter, handle, body, ...asker }) => {
    const run = runs.find(reporter.principal, handle);
    return run instanceof Failure
      ? run
      : holds.run(run.principal, () => holdCall(run, body, asker, services));
  });

  post('/runs/:handle/close', z.object({}), MAX_BODY, ({ reporter, handle }) => {
    const run = runs.find(reporter.principal, handle);
    if (run instanceof Failure) return run;
    runs.close(run);
    return {};
  });
}
