import type { PendingApproval, RulingOutcome } from '../../supervision/approvals/inbox.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { Failure, isRefused, notFound } from '../failure.ts';
import { approvalQuery, approvalsQuery, rulingBody, statusQuery } from './requests.ts';
import type { ApprovalView } from '../types.ts';
import { haltFinder } from '../halts.ts';
import type { AdminServices } from '../services.ts';

const NOT_DECIDED: Record<Exclude<RulingOutcome, 'decided'>, Failure> = {
  not_found: notFound('approval'),
  forbidden: new Failure(
    'forbidden',
    "you are not among this call's approvers; a caller is only through self.",
  ),
  digest_mismatch: new Failure('digest_mismatch', 'the digest is not that of the held arguments.'),
  already_decided: new Failure('already_decided', 'this call has been decided already.'),
  expired: new Failure('expired', 'this approval has expired, or the rules for it have changed.'),
};

/** The arguments and `meta` are JSON text already. Parsing them would round long numbers, so they are spliced in. */
function serialise(approval: ApprovalView<string>, form: 'json' | 'text'): string {
  const { arguments: text, meta, ...rest } = approval;
  if (form === 'text' || text === undefined) return JSON.stringify(approval);
  return `${JSON.stringify(rest).slice(0, -1)},"arguments":${text}${meta ? `,"meta":${meta}` : ''}}`;
}

/** Who may see and decide a held call depends on the call, so `Operator` checks that, not `needs`. */
export function approvalEndpoints(services: AdminServices): AdminRoute[] {
  const { operator, descriptionOf } = services;
  const shown = (approval: PendingApproval, form: 'json' | 'text') => {
    const { upstream, capability, principal } = approval;
    const about = {
      description: descriptionOf(upstream, capability),
      person: operator.personIdOf(principal),
    };
    return serialise({ ...approval, ...about }, form);
  };
  return [
    endpoint({
      method: 'GET',
      path: '/approvals',
      query: approvalsQuery,
      async answer({ principal, query }) {
        const page = await operator.listApprovals(principal, query);
        if (isRefused(page)) return page;
        const items = page.items.map((approval) => shown(approval, query.arguments));
        const total =
          query.cursor || page.nextCursor ? await operator.countApprovals(principal) : items.length;
        if (isRefused(total)) return total;
        const next = page.nextCursor ? `,"nextCursor":${JSON.stringify(page.nextCursor)}` : '';
        return `{"items":[${items.join(',')}],"total":${total}${next}}`;
      },
    }),
    endpoint({
      method: 'GET',
      path: '/approvals/status',
      query: statusQuery,
      async answer({ principal, query }) {
        const statuses = await operator.approvalStatuses(query.ids, principal);
        if (isRefused(statuses)) return statuses;
        const haltsOf = haltFinder(services);
        return {
          items: await Promise.all(
            statuses.map(async (each) => ({ ...each, halted: (await haltsOf(each))[0]?.state })),
          ),
        };
      },
    }),
    endpoint({
      method: 'GET',
      path: '/approvals/:id',
      query: approvalQuery,
      async answer({ principal, id, query }) {
        const approval = (await operator.getApproval(id, principal)) ?? notFound('pending approval');
        return isRefused(approval) ? approval : shown(approval, query.arguments);
      },
    }),
    endpoint({
      method: 'POST',
      path: '/approvals/:id',
      body: rulingBody,
      async answer({ principal, identity, id, body }) {
        const outcome = await operator.decide(id, body, { ...principal, identity });
        if (isRefused(outcome)) return outcome;
        return outcome === 'decided' ? { id, decision: body.decision } : NOT_DECIDED[outcome];
      },
    }),
  ];
}
