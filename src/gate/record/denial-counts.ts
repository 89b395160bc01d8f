import type { AuditEntry } from '../../core/audit-entry.ts';
import { SECOND } from '../../core/clock.ts';
import { actorOf, principalKey } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { GateServices } from '../services.ts';

const INTERVAL = 5 * SECOND;
/** A caller can open runs at will, and a count for each of them would defeat `denialsPerMinute`. */
const MAX_COUNTS_WITH_RUN = 32;

/** Counts the denials that get no record of their own, by principal, client, run, upstream and reason. */
export class DenialCounts {
  readonly #byPrincipal = new Map<string | undefined, Map<string, AuditEntry & { count: number }>>();
  readonly #timer = setInterval(() => this.#write(), INTERVAL).unref();
  readonly #services: GateServices;

  constructor(services: GateServices) {
    this.#services = services;
  }

  add(upstream: string, { reason }: Refusal, actor?: Actor, ownRun?: string): void {
    const counts = this.#byPrincipal.getOrInsertComputed(actor && principalKey(actor), () => new Map());
    const keyOf = (run = '') => JSON.stringify([upstream, reason, actor?.client, run]);
    const run =
      ownRun && (counts.size < MAX_COUNTS_WITH_RUN || counts.has(keyOf(ownRun))) ? ownRun : undefined;
    const first = () => ({
      event: 'denied' as const,
      run,
      ...(actor && actorOf(actor)),
      upstream,
      reason,
      count: 0,
    });
    counts.getOrInsertComputed(keyOf(run), first).count++;
  }

  close(): void {
    clearInterval(this.#timer);
    this.#write();
  }

  #write(): void {
    for (const entry of this.#byPrincipal.values().flatMap((counts) => counts.values())) {
      void this.#services.audit.append(entry);
      this.#services.supervision.recordCall(entry);
    }
    this.#byPrincipal.clear();
  }
}
