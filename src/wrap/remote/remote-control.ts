import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ReportedCall } from '../../admin/report/requests.ts';
import type { AuditEntry, Outcome } from '../../core/audit-entry.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { Log } from '../../core/log.ts';
import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { MAX_HELD_BODY } from '../../core/wrap-names.ts';
import type { Store } from '../../store/store.ts';
import { summariseCall } from '../../supervision/activity/timeline.ts';
import { fingerprint } from '../../supervision/keys.ts';
import { Repeater } from '../../supervision/repeater.ts';
import type { SupervisedCall } from '../../supervision/supervision.ts';
import { KnownControls } from './controls.ts';
import { ReportClient, ReportError } from './report-client.ts';

export interface RemoteOptions {
  readonly url: string;
  readonly key: string;
}

const TIMEOUT = 3 * SECOND;
const CALLS_PER_REPORT = 100;
/** Older calls are left out of the console. The wrap's own trail has them. */
const MAX_UNREPORTED = 5000;
/** Stands for the gateway's refusal of the key, which is how an operator cuts one off. */
const KEY_REFUSED = { name: 'key refused', paused: true };

const AWAY = new Refusal(
  'approval_denied',
  'this call needs approval and the gateway that gives it cannot be reached, so it was not run; tell the user.',
  { detail: 'gateway_away' },
);
const TOO_LARGE = new Refusal(
  'argument_denied',
  'this call needs approval and is too large to show, so it was not run.',
);

const controlsAnswer = z.object({ version: z.string(), controls: z.array(z.unknown()).optional() });
const openAnswer = controlsAnswer.extend({ handle: z.base64url(), controls: z.array(z.unknown()) });
const callsAnswer = controlsAnswer.extend({ open: z.boolean() });
const optional = z.string().optional();
const actor = z.object({
  issuer: z.string(),
  sub: z.string(),
  email: optional,
  domain: optional,
  client: optional,
});
const reason = z
  .enum(['approval_pending', 'approval_denied', 'approval_expired', 'paused', 'stopped', 'store_unavailable'])
  .catch('approval_denied');
const approvalAnswer = z.union([
  z.object({
    refusal: z.object({ reason, message: z.string(), detail: optional, decidedBy: actor.optional() }),
  }),
  z.object({ approvedBy: actor }),
]);

/** Keeps this session a run in a gateway's console: reports its calls, takes its controls and asks for approvals. */
export class RemoteControl {
  readonly controls: KnownControls;
  #apply: () => boolean = () => true;
  readonly #client: ReportClient;
  readonly #name: string;
  readonly #log: Log;
  readonly #reports = new Repeater(
    SECOND,
    () => this.#report(),
    (error) => this.#lose(error),
  );
  #unreported: ReportedCall[] = [];
  #handle: string | undefined;
  #version: string | undefined;
  /** Aborts when the gateway is lost, which ends the calls that are held there. */
  #contact = new AbortController();
  #fault: unknown;
  #over = false;

  constructor({ url, key }: RemoteOptions, name: string, services: { store: Store; log: Log }) {
    this.controls = new KnownControls(fingerprint(new URL(url).origin, name), services);
    this.#client = new ReportClient(url, key);
    this.#name = name;
    this.#log = services.log;
  }

  /**
   * Resolves with the controls in force: the gateway's or, if it is away, the last known ones. `apply` is called
   * for those and at each change, and says whether the session goes on.
   */
  async start(apply: () => boolean): Promise<void> {
    await this.controls.load();
    await this.#reports.run();
    if (refusesKey(this.#fault))
      throw new Error(`The gateway refuses GATEHOUSE_KEY: ${describeError(this.#fault)}`);
    this.#apply = apply;
    this.#over = !apply();
  }

  record(entry: AuditEntry, outcome: Outcome | undefined): void {
    const { event, callId, capability, method, reason, durationMs } = summariseCall(entry, outcome, 0);
    const call = {
      event,
      callId,
      capability,
      method,
      reason,
      durationMs,
      count: entry.count,
    } as ReportedCall;
    if (this.#unreported.push(call) > MAX_UNREPORTED) this.#unreported.splice(0, CALLS_PER_REPORT);
  }

  /** Holds a call until a person has decided. An approval is spent by the answer that brings it. */
  async ask(call: SupervisedCall): Promise<Actor | Refusal> {
    const { callId, capability, args, meta = null, obligations } = call;
    const approvers = obligations.approvers.map((list) => [...list]);
    // `JSON.stringify` would round the numbers that the approver reads.
    const body = canonicalJson({ callId, capability: { ...capability }, arguments: args, meta, approvers });
    if (Buffer.byteLength(body) > MAX_HELD_BODY) return TOO_LARGE;
    const signal = AbortSignal.any([call.hold(), this.#contact.signal]);
    if (this.#handle === undefined) return AWAY;
    try {
      const answer = await this.#client.post(`/runs/${this.#handle}/approvals`, body, approvalAnswer, signal);
      if ('refusal' in answer) {
        const { reason, message, ...particulars } = answer.refusal;
        return new Refusal(reason, message, particulars);
      }
      // A control that came before the approval must hold for this call too.
      await this.#reports.run();
      return this.#fault ? AWAY : answer.approvedBy;
    } catch (error) {
      if (!signal.aborted)
        this.#log.warn({ error: describeError(error) }, 'the gateway did not take a held call');
      return AWAY;
    }
  }

  /** Reports the last calls and closes the run. If that fails, the gateway closes it when it hears no more. */
  async close(): Promise<void> {
    this.#over = true;
    await this.#reports.stop();
    if (this.#handle !== undefined && !this.#fault) {
      const closed = this.#sendCalls().then(() => this.#post(`/runs/${this.#handle}/close`, {}, z.unknown()));
      await closed.catch(() => {});
    }
    this.#client.close();
  }

  async #report(): Promise<void> {
    if (this.#handle !== undefined && !(await this.#sendCalls()) && !this.#over) this.#handle = undefined;
    if (this.#handle === undefined && !this.#over) {
      const opened = await this.#post('/runs', { name: this.#name }, openAnswer);
      this.#handle = opened.handle;
      this.#take(opened);
    }
    if (!this.#fault) return;
    this.#log.info({}, 'the gateway is back');
    this.#fault = undefined;
    this.#contact = new AbortController();
  }

  /** Says whether the run is still open. The gateway closes one whose machine has slept. */
  async #sendCalls(): Promise<boolean> {
    for (let due = this.#unreported.length; ; due -= CALLS_PER_REPORT) {
      const calls = this.#unreported.splice(0, CALLS_PER_REPORT);
      try {
        const answer = await this.#post(
          `/runs/${this.#handle}/calls`,
          { calls, version: this.#version },
          callsAnswer,
        );
        this.#take(answer);
        if (!answer.open || due <= CALLS_PER_REPORT) return answer.open;
      } catch (error) {
        // A report that the gateway cannot read must not keep its controls from arriving.
        if (!(error instanceof ReportError && error.status === 400)) this.#unreported.unshift(...calls);
        if (error instanceof ReportError && error.status === 404) return false;
        throw error;
      }
    }
  }

  #post<Answer>(path: string, body: object, schema: z.ZodType<Answer>): Promise<Answer> {
    return this.#client.post(path, JSON.stringify(body), schema, AbortSignal.timeout(TIMEOUT));
  }

  #take({ version, controls }: z.output<typeof controlsAnswer>): void {
    if (!controls) return;
    this.#version = version;
    if (this.controls.set(controls) && !this.#apply()) this.#over = true;
  }

  #lose(error: unknown): void {
    const refused = refusesKey(error);
    const { current } = this.controls;
    if (refused && !isDeepStrictEqual(current.at(-1), KEY_REFUSED))
      this.#take({ version: KEY_REFUSED.name, controls: [...current, KEY_REFUSED] });
    if (!this.#fault || refused !== refusesKey(this.#fault)) {
      const consequence = refused
        ? 'the gateway refuses the key, so this session is paused'
        : 'the gateway is away; the local rules and its last known controls hold';
      this.#log.warn({ error: describeError(error) }, consequence);
    }
    this.#fault = error;
    this.#contact.abort();
  }
}

const refusesKey = (error: unknown) => error instanceof ReportError && [401, 403].includes(error.status);
