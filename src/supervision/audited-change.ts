import type { AuditEntry } from '../core/audit-entry.ts';
import { actorOf } from '../core/principal.ts';
import type { Actor } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import type { Context } from './context.ts';

const UNAUDITED = new Refusal(
  'audit_unavailable',
  'the audit trail cannot be written, so nothing was changed.',
);

/** Records an operator's change, then makes it. One that then fails gets a second record, with the reason. */
export async function auditedChange<Result>(
  { audit, fault }: Pick<Context, 'audit' | 'fault'>,
  by: Actor,
  what: Omit<AuditEntry, 'event'>,
  make: () => Promise<Result>,
): Promise<Result | Refusal> {
  const entry = { event: 'admin', ...actorOf(by), ...what } as const;
  try {
    await audit.require(entry);
  } catch {
    return UNAUDITED;
  }
  return make().catch((error: unknown) => {
    const refusal = fault(error);
    void audit.append({ ...entry, reason: refusal.reason });
    return refusal;
  });
}
