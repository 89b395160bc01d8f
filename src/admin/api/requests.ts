import { z } from 'zod';
import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { integer, listOf, text } from '../../core/options.ts';

const optional = text.max(1000).optional();
const paging = { cursor: z.string().max(200).optional(), limit: integer(1, 200).optional() };
/** Paging for lists that are held in memory, where a cursor is a position. */
const positions = { cursor: integer(0).default(0), limit: integer(1, 200).default(50) };

/** A JSON object that passes through as it was read, so that no key and no digit is lost. */
export const jsonObject = z.custom<JsonObject>(isObject, 'expected a JSON object');

export const nothing = z.strictObject({});
export const pageQuery = z.strictObject(paging);
export const approvalQuery = z.strictObject({ arguments: z.enum(['json', 'text']).default('json') });
export const approvalsQuery = approvalQuery.extend(paging);
export const statusQuery = z.strictObject({
  ids: text.transform((ids) => ids.split(',')).pipe(z.array(z.string()).max(200)),
});
export const peopleQuery = z.strictObject({ ...paging, search: optional });
export const driftQuery = z.strictObject(positions);
export const accessQuery = z.strictObject({
  ...positions,
  upstream: optional,
  search: optional,
  role: optional,
});

export const runsQuery = z.strictObject({
  ...paging,
  state: z.enum(['open', 'closed', 'abandoned', 'stopped']).optional(),
  status: z.enum(['open', 'paused', 'stopped', 'denied', 'closed', 'abandoned']).optional(),
  person: optional,
  search: optional,
});

const decisionFilters = z.strictObject({
  verdict: z.enum(['allowed', 'held', 'refused']).optional(),
  upstream: optional,
  reason: optional,
  run: optional,
  person: optional,
  search: optional,
});
export const decisionsQuery = decisionFilters.extend(paging);
export const chartQuery = decisionFilters.extend({ minutes: integer(1, 1440).default(60) });

export const rulingBody = z.strictObject({
  decision: z.enum(['approve', 'deny']),
  digest: text,
  reason: z.string().max(1000, 'a reason has at most 1000 characters').optional(),
});

export const explainBody = z
  .strictObject({
    identity: z
      .strictObject({
        issuer: optional,
        sub: optional,
        email: optional,
        domain: optional,
        client: optional,
        scopes: listOf(text).default([]),
        claims: jsonObject.default({}),
      })
      .optional(),
    claims: jsonObject.optional(),
    caller: optional,
    call: z
      .strictObject({
        upstream: optional,
        capability: text,
        arguments: jsonObject.default({}),
        marks: listOf(text).optional(),
      })
      .optional(),
  })
  .refine(
    ({ identity, claims, caller }) => [identity, claims, caller].filter(Boolean).length === 1,
    'give either identity or claims, or a caller',
  );

export type AccessQuery = z.output<typeof accessQuery>;
export type RunsQuery = z.output<typeof runsQuery>;
export type DriftQuery = z.output<typeof driftQuery>;
export type ExplainBody = z.output<typeof explainBody>;
