import { createHmac } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from 'undici';
import { SECOND } from '../../core/clock.ts';
import { HttpClient } from '../../net/connections.ts';
import { describeError } from '../../core/log.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { waitAtMost } from '../../core/async/wait.ts';
import type { Approval } from './approval-records.ts';
import type { ApprovalEvent, Context } from '../context.ts';
import type { WebhookOptions } from '../options.ts';
import { shownAs } from '../activity/timeline.ts';

const MAX_IN_FLIGHT = 100;
const TIMEOUT = 5 * SECOND;
const RETRY_DELAYS = [SECOND, 5 * SECOND];
const CLOSING_GRACE = SECOND;

type Notice = ReturnType<typeof noticeOf>;

/** Posts approval events. No call waits for a delivery, and no answer's body is read. */
export class Webhook {
  readonly #http = new HttpClient();
  readonly #deliveries = new Set<Promise<void>>();
  #closed = false;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  notify(event: ApprovalEvent, approval: Approval): void {
    const { options, meter, clock, consoleUrl } = this.#context;
    const { webhook } = options.approvals;
    if (!webhook || this.#closed) return;
    if (this.#deliveries.size >= MAX_IN_FLIGHT) return meter.webhook('dropped');
    const notice = noticeOf(event, approval, clock(), consoleUrl);
    const body = JSON.stringify(webhook.format === 'slack' ? slackMessage(event, notice) : notice);
    const delivery = this.#deliver(webhook, body).finally(() => this.#deliveries.delete(delivery));
    this.#deliveries.add(delivery);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await waitAtMost(CLOSING_GRACE, Promise.all(this.#deliveries));
    await this.#http.close();
  }

  async #deliver(webhook: WebhookOptions, body: string): Promise<void> {
    const { meter, log } = this.#context;
    for (const delay of [...RETRY_DELAYS, undefined]) {
      const outcome = await this.#post(webhook, body).catch(describeError);
      if (typeof outcome === 'number' && outcome < 300) return meter.webhook('delivered');
      const mayPass = typeof outcome === 'string' || outcome === 429 || outcome >= 500;
      if (!mayPass || delay === undefined || this.#closed) {
        // The path of a Slack URL is its secret.
        log.warn({ host: new URL(webhook.url).host, outcome }, 'the approval webhook failed');
        return meter.webhook('failed');
      }
      await sleep(delay, undefined, { ref: false });
    }
  }

  async #post({ url, secret }: WebhookOptions, body: string): Promise<number> {
    const timestamp = String(Math.floor(this.#context.clock() / SECOND));
    const signature = secret && createHmac('sha256', secret).update(`${timestamp}.${body}`).digest('hex');
    const answer = await request(url, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        'gatehouse-timestamp': timestamp,
        ...(signature && { 'gatehouse-signature': `v1=${signature}` }),
      },
      body,
      dispatcher: this.#http.to(url),
      signal: AbortSignal.timeout(TIMEOUT),
    });
    await answer.body.dump();
    return answer.statusCode;
  }
}

function noticeOf(event: ApprovalEvent, approval: Approval, now: number, consoleUrl: string | undefined) {
  const { id, upstream, capability, principal, decider, expiresAt } = approval;
  return {
    v: 1,
    event: `approval.${event}`,
    at: new Date(now).toISOString(),
    id,
    upstream,
    // The digest is left out too, since it would let short arguments be guessed.
    capability: shownAs(capability, true),
    principal,
    expiresAt: event === 'opened' ? new Date(expiresAt).toISOString() : undefined,
    decidedBy: decider && actorOf(decider),
    url: consoleUrl && `${consoleUrl}#/approvals/${id}`,
  };
}

function slackMessage(event: ApprovalEvent, { principal, capability, upstream, decidedBy, url }: Notice) {
  const name = (actor: Actor | undefined) => literal(actor?.email ?? actor?.sub ?? '');
  const through = principal.client ? ` through ${literal(principal.client)}` : '';
  const call = `${literal(capability)} on ${literal(upstream)} for ${name(principal)}${through}`;
  const link = url ? ` <${url}|Review it>` : '';
  const text = {
    opened: `Approval needed: ${call}.${link}`,
    approved: `Approved by ${name(decidedBy)}: ${call}.`,
    denied: `Denied by ${name(decidedBy)}: ${call}.`,
    expired: `Expired with no answer: ${call}.`,
  }[event];
  // Verbatim text is not searched for addresses and names to turn into links and mentions.
  return { text, blocks: [{ type: 'section', text: { type: 'mrkdwn', text, verbatim: true } }] };
}

/** Callers' text as a code span that it cannot leave. Slack's control characters are &, < and >. */
function literal(text: string): string {
  const visible = text.slice(0, 120).replaceAll(/[`\p{C}\p{Zl}\p{Zp}]/gu, '\uFFFD');
  return `\`${visible.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;')}\``;
}
