import { createHmac } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitAtMost } from '../../core/async/wait.ts';
import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { HttpClient } from '../../net/connections.ts';
import type { ApprovalEvent, Context } from '../context.ts';
import type { WebhookOptions } from '../options.ts';
import type { Approval } from './approval-records.ts';
import { noticeOf, slackMessage } from './notices.ts';
import type { Notice } from './notices.ts';

export const MAX_WAITING = 1000;
const TIMEOUT = 5 * SECOND;
const RETRY_DELAYS = [SECOND, 5 * SECOND];
const CLOSING_GRACE = 2 * SECOND;
/** Slack takes one message a second on a webhook, so the notices that gather meanwhile share the next. */
const SLACK = { interval: SECOND, noticesPerMessage: 20 };

/** Posts approval events one request at a time, and so in order. No call waits for a delivery. */
export class Webhook {
  /** Loaded at the first delivery, since undici alone takes 20 MB. */
  #http: HttpClient | undefined;
  /** A notice stays here until its delivery has ended. */
  readonly #waiting: Notice[] = [];
  readonly #closing = new AbortController();
  #sending: Promise<void> | undefined;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  notify(event: ApprovalEvent, approval: Approval): void {
    const { options, meter, clock, consoleUrl } = this.#context;
    if (!options.approvals.webhook || this.#closing.signal.aborted) return;
    if (this.#waiting.length >= MAX_WAITING) return meter.webhook('dropped');
    this.#waiting.push(noticeOf(event, approval, clock(), consoleUrl));
    this.#sending ??= this.#sendAll();
  }

  async close(): Promise<void> {
    if (this.#sending && this.#waiting.length > 0) await waitAtMost(CLOSING_GRACE, this.#sending);
    this.#closing.abort();
    const notices = this.#waiting.splice(0).length;
    if (notices > 0) this.#context.log.warn({ notices }, 'the approval webhook was not told of all events');
    await this.#http?.close();
  }

  async #sendAll(): Promise<void> {
    while (this.#waiting.length > 0) {
      // A reload may have changed the webhook or removed it.
      const { webhook } = this.#context.options.approvals;
      if (!webhook) break;
      const isSlack = webhook.format === 'slack';
      const notices = this.#waiting.slice(0, isSlack ? SLACK.noticesPerMessage : 1);
      const delivered = await this.#deliver(
        webhook,
        JSON.stringify(isSlack ? slackMessage(notices) : notices[0]),
      );
      for (const _ of this.#waiting.splice(0, notices.length))
        this.#context.meter.webhook(delivered ? 'delivered' : 'failed');
      if (isSlack) await this.#pause(SLACK.interval);
    }
    this.#waiting.length = 0;
    this.#sending = undefined;
  }

  /** A receiver that asks for a wait is retried for as long as an approval lasts; one that fails, twice. */
  async #deliver(webhook: WebhookOptions, body: string): Promise<boolean> {
    const deadline = performance.now() + this.#context.options.approvals.timeout;
    const delays = RETRY_DELAYS.values();
    while (!this.#closing.signal.aborted) {
      const { outcome, retryAfter } = await this.#post(webhook, body);
      if (typeof outcome === 'number' && outcome < 300) return true;
      const mayPass = typeof outcome === 'string' || outcome === 429 || outcome >= 500;
      const delay = mayPass ? (retryAfter ?? delays.next().value) : undefined;
      const timeLeft = deadline - performance.now();
      // Even where this notice is given up, the wait holds for those behind it.
      if (delay !== undefined) await this.#pause(Math.min(delay, Math.max(0, timeLeft)));
      if (delay !== undefined && delay <= timeLeft) continue;
      // The path of a Slack URL is its secret.
      this.#context.log.warn({ host: new URL(webhook.url).host, outcome }, 'the approval webhook failed');
      break;
    }
    return false;
  }

  /** The outcome is a status, or the text of a network error. */
  async #post(
    { url, secret }: WebhookOptions,
    body: string,
  ): Promise<{ outcome: number | string; retryAfter?: number }> {
    const now = this.#context.clock();
    const timestamp = String(Math.floor(now / SECOND));
    const signature = secret && createHmac('sha256', secret).update(`${timestamp}.${body}`).digest('hex');
    try {
      const { request } = await import('undici');
      this.#http ??= new (await import('../../net/connections.ts')).HttpClient();
      const answer = await request(url, {
        method: 'POST',
        headers: {
          'content-type': 'application/json',
          'gatehouse-timestamp': timestamp,
          ...(signature && { 'gatehouse-signature': `v1=${signature}` }),
        },
        body,
        dispatcher: this.#http.to(url),
        signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT), this.#closing.signal]),
      });
      await answer.body.dump();
      return { outcome: answer.statusCode, retryAfter: delayOf(answer.headers['retry-after'], now) };
    } catch (error) {
      return { outcome: describeError(error) };
    }
  }

  #pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.#closing.signal }).catch(() => {});
  }
}

/** `Retry-After` holds seconds or a date (RFC 9110 section 10.2.3). A second is the least, or 0 would make a busy loop. */
function delayOf(header: string | string[] | undefined, now: number): number | undefined {
  if (typeof header !== 'string') return undefined;
  const delay = /^\s*\d+\s*$/.test(header) ? Number(header) * SECOND : Date.parse(header) - now;
  return Number.isNaN(delay) ? undefined : Math.max(SECOND, delay);
}
