import type { Audit } from '../../core/audit-entry.ts';
import type { Kind } from '../../core/capability.ts';
import { HOUR, MINUTE } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';

type DriftReason = 'changed' | 'new' | 'cleared';

export interface ReportServices {
  readonly audit: Audit;
  readonly log: Log;
  readonly clock: Clock;
}

/** The limit is per reason, so that invented names cannot crowd out a real change. */
const RECORDS_PER_HOUR = 100;

const MESSAGES = {
  changed: 'a pinned definition has changed; review it with "gatehouse pin --check"',
  new: 'the upstream offers a definition that is not pinned; review it with "gatehouse pin --check"',
  cleared: 'a definition no longer differs from the lock file',
};

/** Tells the audit trail and the log about drift, at a rate that no upstream can fill a disk with. */
export class DriftReport {
  readonly #written = new Map<DriftReason, number>();
  readonly #unwritten = new Map<DriftReason, number>();
  #hour = 0;
  #timer: NodeJS.Timeout | undefined;
  readonly #upstream: string;
  readonly #services: ReportServices;

  constructor(upstream: string, services: ReportServices) {
    this.#upstream = upstream;
    this.#services = services;
  }

  add(reason: DriftReason, kind: Kind | undefined, capability: string): void {
    const hour = Math.floor(this.#services.clock() / HOUR);
    if (hour !== this.#hour) this.#written.clear();
    this.#hour = hour;
    const written = this.#written.get(reason) ?? 0;
    if (written < RECORDS_PER_HOUR) {
      this.#written.set(reason, written + 1);
      return this.#write(reason, { kind, capability });
    }
    this.#unwritten.set(reason, (this.#unwritten.get(reason) ?? 0) + 1);
    this.#timer ??= setTimeout(() => this.flush(), MINUTE).unref();
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [reason, count] of this.#unwritten) this.#write(reason, { count });
    this.#unwritten.clear();
  }

  #write(reason: DriftReason, what: { kind?: Kind | undefined; capability?: string; count?: number }): void {
    const { audit, log } = this.#services;
    const fields = { upstream: this.#upstream, reason, ...what };
    void audit.append({ event: 'drift', ...fields });
    log[reason === 'cleared' ? 'info' : 'warn'](fields, MESSAGES[reason]);
  }
}
