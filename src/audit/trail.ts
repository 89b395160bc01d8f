import type { Audit, AuditEntry, Outcome } from '../core/audit-entry.ts';
import { BusyMap } from '../core/collections/busy-map.ts';
import type { Clock } from '../core/clock.ts';
import type { Keyring } from '../core/keyring.ts';
import { describeError } from '../core/log.ts';
import type { Log } from '../core/log.ts';
import { macWith } from '../core/mac.ts';
import type { Mac } from '../core/mac.ts';
import { untilSettled } from '../core/async/turn.ts';
import { FileSink } from './file-sink.ts';
import type { AuditOptions } from './options.ts';
import { draftOf, draftOutcome, formatRecord, MAC_PURPOSE } from './record.ts';
import type { AuditRecord, Draft, Link } from './record.ts';
import { recover } from './recovery.ts';
import { streamSink, trackAttempts } from './sink.ts';
import type { Sink } from './sink.ts';

export interface TrailServices {
  readonly keyring: Keyring;
  readonly clock: Clock;
  readonly log: Log;
  readonly meter: { auditFailure(): void };
  /** A hook that gets each record once it is written. It is awaited. */
  readonly onAudit?: ((record: AuditRecord) => unknown) | undefined;
}

interface Queued {
  readonly draft: Draft;
  readonly at: number;
  readonly resolve: (() => void) | undefined;
  /** Set only for a required entry. After a failed write, the others are kept and tried again. */
  readonly reject: ((error: unknown) => void) | undefined;
}

const RETRY_MS = 250;
/** A sync costs as much CPU as three calls, so a busy gateway lets a group grow for this long. */
const GATHER_MS = 4;

/** Chains entries and writes them in groups: all that came during the last sync, and until a lull. */
export class AuditTrail implements Audit {
  /** False from a failed write until the next good one. */
  healthy = true;
  readonly #macOf: Mac;
  readonly #open = new BusyMap<string, Draft>();
  #link: Link;
  #queue: Queued[] = [];
  #flushing: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #closed = false;
  #time = { at: 0, text: '' };
  readonly #sink: Sink;
  readonly #services: TrailServices;

  static async open(dataDir: string, options: AuditOptions, services: TrailServices): Promise<AuditTrail> {
    const sink =
      options.sink === 'file'
        ? new FileSink(dataDir, options, await recover(dataDir))
        : streamSink(process.stdout);
    const trail = new AuditTrail(sink, services);
    await Promise.all(
      trail.#open
        .values()
        .map((attempt) => trail.#append(draftOutcome(attempt, { event: 'failure', reason: 'interrupted' }))),
    );
    return trail;
  }

  constructor(sink: Sink, services: TrailServices) {
    this.#sink = sink;
    this.#services = services;
    this.#macOf = macWith(services.keyring.keys(MAC_PURPOSE)[0]);
    this.#link = sink.start.link;
    for (const { entry } of sink.start.open.values()) trackAttempts(this.#open, draftOf(entry));
  }

  require(entry: AuditEntry): Promise<void> {
    return new Promise((resolve, reject) => this.#enqueue(draftOf(entry), resolve, reject));
  }

  append(entry: AuditEntry): Promise<void> {
    return this.#append(draftOf(entry));
  }

  /** Waiting for an outcome's record costs time, so a promise is given only where `onAudit` is to be awaited. */
  conclude(attempt: AuditEntry, outcome: Outcome): Promise<void> | undefined {
    const draft = draftOutcome(this.#open.get(attempt.callId ?? '') ?? draftOf(attempt), outcome);
    if (this.#services.onAudit) return this.#append(draft);
    this.#enqueue(draft);
    return undefined;
  }

  async close(): Promise<void> {
    this.#flushSoon();
    while (this.#flushing) await this.#flushing;
    this.#closed = true;
    clearTimeout(this.#retry);
    await this.#sink.close({ link: this.#link, open: this.#open });
    if (this.#queue.length > 0) throw new Error(`${this.#queue.length} audit records were lost`);
  }

  #append(draft: Draft): Promise<void> {
    return new Promise((resolve) => this.#enqueue(draft, resolve));
  }

  #enqueue(draft: Draft, resolve?: Queued['resolve'], reject?: Queued['reject']): void {
    const item = { draft, at: this.#services.clock(), resolve, reject };
    if (this.#closed) return this.#fail(item, new Error('the audit trail is closed'));
    this.#queue.push(item);
    this.#flushSoon();
  }

  #flushSoon(): void {
    this.#flushing ??= this.#flush();
  }

  async #flush(): Promise<void> {
    await untilSettled(this.#queue, GATHER_MS);
    const batch = this.#queue.splice(0);
    const kept = batch.length > 0 ? await this.#write(batch) : [];
    const more = this.#queue.length > 0;
    this.#flushing = undefined;
    if (kept.length > 0) this.#queue = [...kept, ...this.#queue];
    clearTimeout(this.#retry);
    if (more) this.#flushSoon();
    else if (kept.length > 0) this.#retry = setTimeout(() => this.#flushSoon(), RETRY_MS).unref();
  }

  /** Returns the entries to try again. The chain moves on only after a good write, so it has no gaps. */
  async #write(batch: readonly Queued[]): Promise<Queued[]> {
    let link = this.#link;
    const lines = batch.map(({ draft, at }) => {
      const record = formatRecord(draft, this.#timestamp(at), link, this.#macOf);
      link = record;
      return record.line;
    });
    try {
      await this.#sink.write(
        lines.join(''),
        { link: this.#link, open: this.#open },
        batch.some(({ reject }) => reject),
      );
    } catch (error) {
      if (this.healthy)
        this.#services.log.error({ error: describeError(error) }, 'the audit trail cannot be written');
      this.healthy = false;
      this.#services.meter.auditFailure();
      for (const item of batch) this.#fail(item, error);
      return batch.filter(({ reject }) => !reject);
    }
    if (!this.healthy) this.#services.log.info({}, 'the audit trail is being written again');
    this.healthy = true;
    this.#link = link;
    for (const [index, item] of batch.entries()) {
      trackAttempts(this.#open, item.draft);
      if (this.#services.onAudit) void this.#callOnAudit(item, lines[index] ?? '');
      else item.resolve?.();
    }
    return [];
  }

  async #callOnAudit(item: Queued, line: string): Promise<void> {
    try {
      await this.#services.onAudit?.(JSON.parse(line) as AuditRecord);
      item.resolve?.();
    } catch (error) {
      this.#services.meter.auditFailure();
      this.#services.log.error({ error: describeError(error) }, 'onAudit rejected a record');
      // The attempt stands in the trail, and its call will not be made.
      const { entry } = item.draft;
      if (entry.event === 'attempt')
        await this.conclude(entry, { event: 'failure', reason: 'audit_unavailable' });
      this.#fail(item, error);
    }
  }

  #fail({ resolve, reject }: Queued, error: unknown): void {
    if (reject) reject(error);
    else resolve?.();
  }

  #timestamp(at: number): string {
    if (at !== this.#time.at) this.#time = { at, text: new Date(at).toISOString() };
    return this.#time.text;
  }
}
