import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { shownAs } from '../activity/timeline.ts';
import type { ApprovalEvent } from '../context.ts';
import type { Approval } from './approval-records.ts';

export type Notice = ReturnType<typeof noticeOf>;

/** The body of a JSON webhook. */
export function noticeOf(
  event: ApprovalEvent,
  approval: Approval,
  now: number,
  consoleUrl: string | undefined,
) {
  const { id, upstream, capability, principal, decider, expiresAt } = approval;
  return {
    v: 1,
    event: `approval.${event}` as const,
    at: new Date(now).toISOString(),
    id,
    upstream,
    // The digest is left out too, since it would let short arguments be guessed.
    capability: shownAs(capability, true),
    principal,
    expiresAt: event === 'opened' ? new Date(expiresAt).toISOString() : undefined,
    decidedBy: decider && actorOf(decider),
    url: approvalUrl(consoleUrl, id),
  };
}

/** One Slack message for several notices. */
export function slackMessage(notices: readonly Notice[]) {
  const texts = notices.map(slackText);
  // Verbatim text is not searched for addresses and names to turn into links and mentions.
  const blocks = texts.map((text) => ({ type: 'section', text: { type: 'mrkdwn', text, verbatim: true } }));
  return { text: texts.join('\n'), blocks };
}

function slackText({ event, principal, capability, upstream, decidedBy, url }: Notice): string {
  const name = (actor: Actor | undefined) => literal(actor?.email ?? actor?.sub ?? '');
  const through = principal.client ? ` through ${literal(principal.client)}` : '';
  const call = `${literal(capability)} on ${literal(upstream)} for ${name(principal)}${through}`;
  const link = url ? ` <${url}|Review it>` : '';
  return {
    'approval.opened': `Approval needed: ${call}.${link}`,
    'approval.approved': `Approved by ${name(decidedBy)}: ${call}.`,
    'approval.denied': `Denied by ${name(decidedBy)}: ${call}.`,
    'approval.expired': `Expired with no answer: ${call}.`,
  }[event];
}

/** Callers' text as a code span that it cannot leave. Slack's control characters are &, < and >. */
function literal(text: string): string {
  const visible = text.slice(0, 120).replaceAll(/[`\p{C}\p{Zl}\p{Zp}]/gu, '\uFFFD');
  return `\`${visible.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;')}\``;
}

/** An approval's page in the console. */
export const approvalUrl = (consoleUrl: string | undefined, id: string) =>
  consoleUrl && `${consoleUrl}#/approvals/${id}`;
