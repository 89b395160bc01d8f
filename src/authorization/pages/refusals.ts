import type { Reason } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import type { SignInServices } from '../services.ts';
import { html, moment } from './html.ts';
import type { PageSection } from './pages.ts';

const SHOWN = 10;

/** Every other reason is a fault of the client, the server or the gateway, which the person cannot mend. */
const IN_PLAIN_WORDS: Partial<Record<Reason, string>> = {
  policy_denied: 'Your roles do not include this, or it does not exist.',
  insufficient_scope: 'Your client needs a further scope. Sign in from it again.',
  tool_denied: 'This is switched off for your agent.',
  argument_denied: 'A rule does not allow the arguments that were sent.',
  flow_denied: 'This is not allowed after something that your agent read or did earlier.',
  content_denied: 'The call or its result held something that may not pass, such as a secret.',
  budget_exhausted: 'Your agent has used up its budget of calls.',
  rate_limited: 'Your agent sent too much at once.',
  paused: 'An operator has paused your agent.',
  stopped: 'An operator has stopped your agent.',
  approval_pending: 'This waits for someone to approve it.',
  approval_denied: 'An approver declined this.',
  approval_expired: 'Nobody approved this in time.',
  definition_changed: 'The server has changed this, and an operator must review it first.',
  no_upstream_credential: 'The gateway has no credential for you at this server.',
  link_required: 'This server needs your own account. Link it under Linked accounts.',
  cancelled: 'Your client cancelled this.',
};

/** The person's own latest refusals, with no more than their agents were told. */
export const refusalsSection =
  ({ operator }: SignInServices): PageSection =>
  async ({ person }) => {
    const found = await operator.listDecisions({ verdict: 'refused', owner: person, limit: SHOWN });
    const rows = (found instanceof Refusal ? [] : found.items).map(
      ({ at, capability, method, upstream, reason }) =>
        html`<li>
          <div>
            <p>
              <code><bdi>${capability ?? method ?? 'A request'}</bdi></code> on ${upstream}
            </p>
            <p>
              ${IN_PLAIN_WORDS[reason as Reason] ?? 'This could not be carried out. Your access is not the cause.'}
            </p>
            <p class="muted small">${moment(at)} · ${reason}</p>
          </div>
        </li>`,
    );
    const none =
      found instanceof Refusal ? 'They cannot be read just now.' : 'Nothing of yours was refused lately.';
    return html`<section class="card">
      <h2>Latest refusals</h2>
      ${
        rows.length > 0
          ? html`<ul class="rows">
              ${rows}
            </ul>`
          : html`<p class="muted">${none}</p>`
      }
    </section>`;
  };
