import { z } from 'zod';
import { delay, duration, integer, listOf, text, trustedUrl } from '../core/options.ts';

const DEFAULT_WAIT = duration.parse('45s');
const span = duration.refine((ms) => ms > 0, 'must be longer than 0s');

const webhook = z.strictObject({
  url: trustedUrl,
  format: z.enum(['json', 'slack']).default('json'),
  secret: text.min(16, 'must be at least 16 characters').optional().describe('Signs each delivery.'),
});

const approvals = z
  .strictObject({
    timeout: delay.prefault('10m').describe('How long a person has to decide, and a decision then lasts.'),
    wait: duration.optional().describe('How long a request waits before approval_pending. Default 45s.'),
    maxPending: integer(1).default(20).describe('Undecided approvals that one principal may have.'),
    ignoreMeta: listOf(text)
      .default([])
      .describe(
        'Further keys of _meta that a client changes with each request. An approval does not cover them.',
      ),
    webhook: webhook.optional().describe('Told when an approval opens and ends.'),
  })
  .refine(({ wait = 0, timeout }) => wait <= timeout, { path: ['wait'], error: 'must not exceed timeout' })
  .transform((given) => ({ ...given, wait: given.wait ?? Math.min(DEFAULT_WAIT, given.timeout) }));

const runs = z.strictObject({
  idle: span.prefault('30m').describe('A run with no sign of life for this long is abandoned.'),
  sessionLifetime: span.prefault('7d').describe('After this a client must open a new session.'),
  maxPerPrincipal: integer(1)
    .default(1000)
    .describe("Past this, a person's ended runs go, then the idlest sessions."),
  retention: span.prefault('1d').describe('How long ended runs and recent decisions stay in the console.'),
});

export const supervisionShape = {
  approvals: approvals.prefault({}),
  markTtl: span.prefault('8h').describe('How long a mark stays on a principal.'),
  runs: runs.prefault({}),
};

export type SupervisionOptions = z.output<z.ZodObject<typeof supervisionShape>>;
export type WebhookOptions = z.output<typeof webhook>;
