import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Outcome } from '../core/audit-entry.ts';
import type { Kind } from '../core/capability.ts';
import { SECOND } from '../core/clock.ts';
import type { Findings } from '../core/findings.ts';
import type { Reason } from '../core/reasons.ts';
import { methodOf } from '../mcp/methods.ts';

/** The gauges, which are read when Prometheus scrapes. */
export interface Readings {
  /** Both maps list every upstream, also where its figure is 0. */
  readonly openStreams: ReadonlyMap<string, number>;
  readonly driftedDefinitions: ReadonlyMap<string, number>;
  readonly auditHealthy: boolean;
  readonly heldBytes: number;
  readonly openRuns: number;
  readonly pendingApprovals: number;
  readonly controls: number;
}

const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120];

/** Every label value comes from the config or from a fixed set, never from a caller. */
export class Metrics {
  readonly registry = new Registry();

  readonly #requests = this.#counter('requests', 'Requests on MCP paths.', 'upstream', 'method', 'status');
  readonly #decisions = this.#counter(
    'decisions',
    'Calls that were allowed, and all refusals.',
    'upstream',
    'decision',
    'reason',
  );
  readonly #upstreamErrors = this.#counter(
    'upstream_errors',
    'Answers that the gate gave for an upstream.',
    'upstream',
    'reason',
  );
  readonly #staleLists = this.#counter(
    'stale_lists',
    'Lists of an endpoint that a member failed to give in time.',
    'endpoint',
    'upstream',
  );
  readonly #findings = this.#counter('findings', 'What scans and masking have found.', 'upstream', 'kind');
  readonly #wouldRefuse = this.#counter(
    'would_refuse',
    'Calls that an observing guard would have changed.',
    'upstream',
    'guard',
    'reason',
  );
  readonly #keyFetches = this.#counter('key_fetches', "Fetches of an issuer's keys.", 'issuer', 'outcome');
  readonly #auditFailures = this.#counter('audit_failures', 'Failed writes to the audit trail.');
  readonly #auditDropped = this.#counter('audit_dropped', 'Audit records that the backlog had no room for.');
  readonly #reloads = this.#counter('config_reloads', 'Reloads of the config and lock file.', 'outcome');
  readonly #storeErrors = this.#counter('store_errors', 'Failed operations on the store.');
  readonly #storeLosses = this.#counter('store_losses', 'Times that the store was found to have lost data.');
  readonly #approvals = this.#counter('approvals', 'Approvals that opened or ended.', 'event');
  readonly #runs = this.#counter('runs', 'Runs that opened or ended.', 'event');
  readonly #webhooks = this.#counter('webhook_deliveries', 'Messages for the approval webhook.', 'outcome');
  readonly #processEvents = this.#counter(
    'process_events',
    "Starts and ends of a command's processes.",
    'upstream',
    'event',
  );
  readonly #skippedLines = this.#counter(
    'skipped_lines',
    "Lines on a command's stdout that were not messages.",
    'upstream',
  );
  readonly #signIns = this.#counter('sign_ins', 'Logins, and what became of grants.', 'event');
  readonly #links = this.#counter('links', 'What became of linked accounts.', 'upstream', 'event');
  readonly #adminRefusals = this.#counter('admin_refusals', 'Refused admin requests and sign-ins.', 'reason');

  readonly #callDuration = this.#histogram(
    'call_duration',
    'From forwarding a call to its result.',
    'upstream',
    'kind',
    'outcome',
  );
  readonly #upstreamDuration = this.#histogram('upstream_duration', 'Time to response headers.', 'upstream');

  readonly #openStreams = this.#gauge('open_streams', 'Event streams open on this replica.', 'upstream');
  readonly #processes = this.#gauge('processes', "A command's processes on this replica.", 'upstream');
  readonly #drift = this.#gauge('drifted_definitions', 'Definitions unlike their pins.', 'upstream');
  readonly #heldBytes = this.#gauge(
    'held_bytes',
    'What requests and answers count against limits.totalMemory.',
  );
  readonly #auditHealthy = this.#gauge('audit_healthy', '0 while the audit trail cannot be written.');
  readonly #reloadFailed = this.#gauge('config_reload_failed', '1 while the files on disk are not in force.');
  readonly #openRuns = this.#gauge('open_runs', 'Open runs, on all replicas.');
  readonly #pendingApprovals = this.#gauge('pending_approvals', 'Undecided approvals, on all replicas.');
  readonly #controls = this.#gauge('controls', 'Controls in force.');

  /** Adds CPU, memory and event loop metrics. Only a command that owns the process asks for them. */
  includeProcess(): void {
    collectDefaultMetrics({ register: this.registry });
  }

  async scrape(readings: Readings): Promise<string> {
    const byUpstream = [
      [this.#openStreams, readings.openStreams],
      [this.#drift, readings.driftedDefinitions],
    ] as const;
    for (const [gauge, figures] of byUpstream) {
      gauge.reset();
      for (const [upstream, figure] of figures) gauge.set({ upstream }, figure);
    }
    this.#heldBytes.set(readings.heldBytes);
    this.#auditHealthy.set(Number(readings.auditHealthy));
    this.#openRuns.set(readings.openRuns);
    this.#pendingApprovals.set(readings.pendingApprovals);
    this.#controls.set(readings.controls);
    return this.registry.metrics();
  }

  /** A status of 0 means that the client left before the answer began. */
  request(
    upstream: string,
    httpMethod: string | undefined,
    rpcMethod: string | undefined,
    status: number,
  ): void {
    const bodiless = httpMethod === 'GET' || httpMethod === 'DELETE';
    const method = rpcMethod && methodOf(rpcMethod) ? rpcMethod : bodiless ? httpMethod : 'other';
    this.#requests.inc({ upstream, method, status: status || 499 });
  }

  decision(upstream: string, reason: Reason | undefined): void {
    this.#decisions.inc({ upstream, decision: reason ? 'denied' : 'allowed', reason: reason ?? 'none' });
  }

  callEnded(upstream: string, kind: Kind, { event }: Outcome, milliseconds: number): void {
    this.#callDuration.observe({ upstream, kind, outcome: event }, milliseconds / SECOND);
  }

  findings(upstream: string, findings: Findings | undefined): void {
    if (!findings) return;
    const { found = {}, wouldRefuse = [] } = findings;
    for (const [kind, count] of Object.entries(found)) this.#findings.inc({ upstream, kind }, count);
    for (const { by, reason } of wouldRefuse) this.#wouldRefuse.inc({ upstream, guard: by, reason });
  }

  upstreamAnswered(upstream: string, milliseconds: number): void {
    this.#upstreamDuration.observe({ upstream }, milliseconds / SECOND);
  }

  upstreamError(upstream: string, reason: Reason): void {
    this.#upstreamErrors.inc({ upstream, reason });
  }

  staleList(endpoint: string, upstream: string): void {
    this.#staleLists.inc({ endpoint, upstream });
  }

  processEvent(upstream: string, event: string): void {
    this.#processEvents.inc({ upstream, event });
  }

  processCount(upstream: string, change: 1 | -1): void {
    this.#processes.inc({ upstream }, change);
  }

  lineSkipped(upstream: string): void {
    this.#skippedLines.inc({ upstream });
  }

  keyFetch(issuer: string, outcome: 'success' | 'failure'): void {
    this.#keyFetches.inc({ issuer, outcome });
  }

  auditFailure(): void {
    this.#auditFailures.inc();
  }

  auditDropped(): void {
    this.#auditDropped.inc();
  }

  reload(outcome: 'success' | 'failure'): void {
    this.#reloads.inc({ outcome });
    this.#reloadFailed.set(Number(outcome === 'failure'));
  }

  storeError(): void {
    this.#storeErrors.inc();
  }

  storeLoss(): void {
    this.#storeLosses.inc();
  }

  approval(event: 'opened' | 'approved' | 'denied' | 'expired'): void {
    this.#approvals.inc({ event });
  }

  run(event: 'opened' | 'closed' | 'abandoned' | 'stopped' | 'evicted'): void {
    this.#runs.inc({ event });
  }

  webhook(outcome: 'delivered' | 'failed' | 'dropped'): void {
    this.#webhooks.inc({ outcome });
  }

  signIn(event: string): void {
    this.#signIns.inc({ event });
  }

  link(upstream: string, event: string): void {
    this.#links.inc({ upstream, event });
  }

  adminRefusal(reason: string): void {
    this.#adminRefusals.inc({ reason });
  }

  #counter<Label extends string>(name: string, help: string, ...labelNames: Label[]) {
    return new Counter({ name: `gatehouse_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  #histogram<Label extends string>(name: string, help: string, ...labelNames: Label[]) {
    const registers = [this.registry];
    return new Histogram({
      name: `gatehouse_${name}_seconds`,
      help,
      labelNames,
      buckets: BUCKETS,
      registers,
    });
  }

  #gauge<Label extends string>(name: string, help: string, ...labelNames: Label[]) {
    return new Gauge({ name: `gatehouse_${name}`, help, labelNames, registers: [this.registry] });
  }
}
