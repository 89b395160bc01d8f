import { waitAtMost } from '../core/async/wait.ts';
import type { Audit, AuditEntry, Outcome } from '../core/audit-entry.ts';
import type { Clock } from '../core/clock.ts';
import { BusyMap } from '../core/collections/busy-map.ts';
import type { Keyring } from '../core/keyring.ts';
import { describeError } from '../core/log.ts';
import type { Log } from '../core/log.ts';
import { macWith } from '../core/mac.ts';
import type { Mac } from '../core/mac.ts';
import { FileSink } from './file-sink.ts';
import type { AuditOptions } from './options.ts';
import { PolicyArchive } from './policy-archive.ts';
import { draftOf, draftOutcome, formatRecord, MAC_PURPOSE } from './record.ts';
import type { AuditRecord, Draft, Link } from './record.ts';
import { recover } from './recovery.ts';
import { streamSink, trackAttempts } from './sink.ts';
import type { AuditSink } from './sink.ts';
import { release, STALL_MS, WriteQueue } from './write-queue.ts';
import type { QueuedRecord } from './write-queue.ts';

export interface TrailServices {
  readonly keyring: Keyring;
  /** Takes credentials out of a JSON text. An entry's `arguments` can be long, so the gate has masked those, in steps. */
  readonly mask?: (json: string) => string;
  readonly clock: Clock;
  readonly log: Log;
  readonly meter: { auditFailure(): void; auditDropped(): void };
  /** A hook that gets each record once it is written. It is awaited. */
  readonly onAudit?: ((record: AuditRecord) => unknown) | undefined;
}

/** Chains entries into records, and sees that each attempt gets its outcome. */
export class AuditTrail implements Audit {
  readonly #queue = new WriteQueue({
    write: (group) => this.#write(group),
    failed: (error, began) => this.#failed(error, began),
    recovered: (dropped) => this.#recovered(dropped),
  });
  readonly #macOf: Mac;
  readonly #open = new BusyMap<string, Draft>();
  #link: Link;
  #closed = false;
  #time = { at: 0, text: '' };
  readonly #sink: AuditSink;
  readonly #policies: PolicyArchive;
  readonly #services: TrailServices;

  static async open(dataDir: string, options: AuditOptions, services: TrailServices): Promise<AuditTrail> {
    const sink =
      options.sink === 'file'
        ? new FileSink(dataDir, options, await recover(dataDir))
        : streamSink(process.stdout);
    const trail = new AuditTrail(sink, new PolicyArchive(dataDir), services);
    const interrupted = { event: 'failure', reason: 'interrupted' } as const;
    await Promise.all(trail.#open.values().map((each) => trail.#append(draftOutcome(each, interrupted))));
    return trail;
  }

  constructor(sink: AuditSink, policies: PolicyArchive, services: TrailServices) {
    this.#sink = sink;
    this.#policies = policies;
    this.#services = services;
    this.#macOf = macWith(services.keyring.keys(MAC_PURPOSE)[0]);
    this.#link = sink.start.link;
    for (const { entry } of sink.start.open.values()) trackAttempts(this.#open, draftOf(entry));
  }

  /** False from a write that fails or stalls until the next good one. */
  get healthy(): boolean {
    return this.#queue.healthy;
  }

  require(entry: AuditEntry): Promise<void> {
    return new Promise((resolve, reject) => this.#enqueue(this.#draftOf(entry), resolve, reject));
  }

  append(entry: AuditEntry): Promise<void> {
    return this.#append(this.#draftOf(entry));
  }

  /** Waiting for an outcome's record costs time, so a promise is given only where `onAudit` is to be awaited. */
  conclude(attempt: AuditEntry, outcome: Outcome): Promise<void> | undefined {
    // What was found may have grown since the attempt was written.
    const written = attempt.found ? undefined : this.#open.get(attempt.callId ?? '');
    const draft = draftOutcome(written ?? this.#draftOf({ ...attempt, arguments: undefined }), outcome);
    if (this.#services.onAudit) return this.#append(draft);
    this.#enqueue(draft);
    return undefined;
  }

  /** Records are written in order, so no call runs under this policy before it and its record are stored. */
  recordPolicy(text: string, reason: 'start' | 'reload'): Promise<void> {
    return this.append({ event: 'config', reason, policy: this.#policies.add(text) });
  }

  /** A write that never ends cannot be cancelled, so it is left behind. */
  async close(): Promise<void> {
    let finished = false;
    const finish = async () => {
      await this.#queue.drain();
      this.#closed = true;
      await this.#sink.close({ link: this.#link, open: this.#open });
      finished = true;
    };
    await waitAtMost(this.#queue.stalled ? 0 : STALL_MS, finish());
    const { unwritten } = this.#queue;
    if (unwritten > 0) throw new Error(`${unwritten} audit records were lost`);
    if (!finished) throw new Error('the last audit records may not have reached the disk');
  }

  #draftOf(entry: AuditEntry): Draft {
    return draftOf(entry, this.#services.mask);
  }

  #append(draft: Draft): Promise<void> {
    return new Promise((resolve) => this.#enqueue(draft, resolve));
  }

  #enqueue(draft: Draft, resolve?: QueuedRecord['resolve'], reject?: QueuedRecord['reject']): void {
    const record = { draft, at: this.#services.clock(), since: performance.now(), resolve, reject };
    if (this.#closed) release(record, new Error('the audit trail is closed'));
    else if (!this.#queue.add(record)) this.#services.meter.auditDropped();
  }

  /** The chain moves on only after a good write, so it has no gaps. */
  async #write(group: readonly QueuedRecord[]): Promise<void> {
    if (this.#policies.hasUnsaved) await this.#policies.save();
    let link = this.#link;
    const lines = group.map(({ draft, at }) => {
      const record = formatRecord(draft, this.#timestamp(at), link, this.#macOf);
      link = record;
      return record.line;
    });
    // Only a write that was synced shows that an outage is over.
    const durable = !this.healthy || group.some(({ reject }) => reject);
    await this.#sink.write(lines.join(''), { link: this.#link, open: this.#open }, durable);
    this.#link = link;
    for (const [index, record] of group.entries()) {
      trackAttempts(this.#open, record.draft);
      if (this.#services.onAudit) void this.#callOnAudit(record, lines[index] ?? '');
      else this.#acknowledge(record);
    }
  }

  async #callOnAudit(record: QueuedRecord, line: string): Promise<void> {
    try {
      await this.#services.onAudit?.(JSON.parse(line) as AuditRecord);
      this.#acknowledge(record);
    } catch (error) {
      this.#services.meter.auditFailure();
      this.#services.log.error({ error: describeError(error) }, 'onAudit rejected a record');
      if (record.reject) await this.#retract(record.draft);
      release(record, error);
    }
  }

  /** A required record whose write ended only after its deadline has been refused already. */
  #acknowledge({ draft, resolve, reject }: QueuedRecord): void {
    if (resolve) resolve();
    else if (reject) void this.#retract(draft);
  }

  /** Says that what a written record announced, a call or an operator's change, was not done. */
  #retract(draft: Draft): Promise<void> {
    const reason = 'audit_unavailable';
    if (draft.entry.event !== 'attempt') return this.append({ ...draft.entry, reason });
    return this.#append(draftOutcome(draft, { event: 'failure', reason }));
  }

  #failed(cause: unknown, began: boolean): void {
    this.#services.meter.auditFailure();
    if (!began) return;
    const error = describeError(cause);
    this.#services.log.error({ error }, 'the audit trail cannot be written');
    // This record also gives the retries something to write, so the gateway recovers without traffic.
    void this.append({ event: 'outage', reason: 'write_failed', detail: error });
  }

  #recovered(dropped: number): void {
    this.#services.log.info({ dropped }, 'the audit trail is being written again');
    if (dropped > 0) void this.append({ event: 'outage', reason: 'records_dropped', count: dropped });
  }

  #timestamp(at: number): string {
    if (at !== this.#time.at) this.#time = { at, text: new Date(at).toISOString() };
    return this.#time.text;
  }
}
