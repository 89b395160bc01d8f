import { html } from './html.ts';
import type { Fragment } from './html.ts';
import type { PageContent, PageRequest } from './pages.ts';
import { serverList } from './servers.ts';
import type { UsableServer } from './servers.ts';

interface ConsentQuestion {
  readonly action: string;
  readonly clientName: string | undefined;
  /** The URL of the client's metadata document, unless it registered itself. */
  readonly document: string | undefined;
  readonly returnsTo: { readonly name: string; readonly isLocal: boolean };
  readonly redirectUri: string;
  readonly resource: string;
  readonly servers: readonly UsableServer[];
  readonly scopes: readonly string[];
  readonly help: Fragment;
  readonly sections: Fragment;
}

/** A client chooses its own name, so that never stands alone or in a heading. */
export const clientLabel = (name: string | undefined) =>
  html`<strong><bdi>${name ?? 'A client with no name'}</bdi></strong>
    ${name && html`<span class="badge warn">unverified name</span>`}`;

export function consentPage({ person, form }: PageRequest, question: ConsentQuestion): PageContent {
  const { action, clientName, document, returnsTo, redirectUri, resource, servers, scopes, help, sections } =
    question;
  const buttons = html`<div class="buttons decision">
    <button name="decision" value="deny">Deny</button>
    <button name="decision" value="allow" class="primary">Allow</button>
  </div>`;
  const body = html`<p class="muted">Allow this only if you have just asked a client to connect.</p>
    <section class="card">
      <dl class="terms">
        <dt>Client</dt>
        <dd>${clientLabel(clientName)}</dd>
        ${
          document &&
          html`<dt>Published by</dt>
            <dd><strong>${new URL(document).host}</strong> <span class="muted small">${document}</span></dd>`
        }
        <dt>Returns to</dt>
        <dd>
          <strong>${returnsTo.name}</strong> <span class="muted small">${redirectUri}</span>
          ${returnsTo.isLocal && html`<p class="muted">That is on this device, where any program can use this name.</p>`}
        </dd>
        <dt>Acts as</dt>
        <dd>${person.email ?? person.sub}</dd>
        <dt>At</dt>
        <dd><code>${resource}</code></dd>
        ${
          scopes.length > 0 &&
          html`<dt>Scopes</dt>
            <dd><code>${scopes.join(' ')}</code></dd>`
        }
      </dl>
      ${
        servers.length > 0
          ? serverList(servers)
          : html`<p class="callout warn">
              You have no access here yet, so its calls will be refused. ${help}
            </p>`
      }
    </section>
    ${sections} ${form(action, buttons)}
    <p class="muted small">You can revoke this at any time, on <a href="/connect">your page</a>.</p>`;
  return { title: 'Allow this client to act as you?', body, narrow: true };
}

/** `answer` is the client's redirect URI with the error. The person decides whether to follow it. */
export function refusedRequestPage(answer: string, destination: string): PageContent {
  const { error, error_description: description = error } = Object.fromEntries(new URL(answer).searchParams);
  const body = html`<p class="callout bad" role="alert">
      Your client's request was refused: ${description} (${error}).
    </p>
    <p>If you began this sign-in, <a href="${answer}">return to ${destination}</a>.</p>`;
  return { title: 'That did not work', body, narrow: true };
}
