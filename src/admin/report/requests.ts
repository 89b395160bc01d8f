import { z } from 'zod';
import { KINDS } from '../../core/capability.ts';
import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { WRAP_NAME, WRAP_NAME_RULE } from '../../core/wrap-names.ts';
import { MAX_URI_LENGTH } from '../../mcp/uri.ts';

/** Whoever has the key can send anything, so each field has a bound. A later wrap's further fields are ignored. */
const short = (max: number) => z.string().min(1).max(max);
const callId = z.uuid();

export const openBody = z.object({ name: z.string().regex(WRAP_NAME, `expected ${WRAP_NAME_RULE}`) });

/** It names no approver: who decided a call is known only from the gateway's own records. */
const reportedCall = z.object({
  event: z.enum(['success', 'failure', 'denied', 'refused']),
  callId: callId.optional(),
  capability: z.string().max(300).optional(),
  method: z.string().max(300).optional(),
  reason: z
    .string()
    .regex(/^[a-z_]{1,40}$/)
    .optional(),
  durationMs: z
    .number()
    .min(0)
    .max(2 ** 40)
    .optional(),
  count: z.int().min(1).max(1_000_000).optional(),
});

export const callsBody = z.object({
  calls: z.array(reportedCall).max(100),
  /** That of the controls which the wrap has. */
  version: short(100).optional(),
});

export const approvalBody = z.object({
  callId,
  capability: z.object({ kind: z.enum(KINDS), name: short(MAX_URI_LENGTH) }),
  arguments: z.custom<JsonObject>(isObject, 'expected an object'),
  meta: z.custom<Json>().optional(),
  approvers: z
    .array(z.array(short(200)).min(1).max(50))
    .min(1)
    .max(50),
});

export type ReportedCall = z.input<typeof reportedCall>;
export type ApprovalBody = z.output<typeof approvalBody>;
