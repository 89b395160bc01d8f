import { principalId } from '../../supervision/keys.ts';
import type { Grants } from '../grants/grants.ts';
import type { SignInServices } from '../services.ts';
import { clientLabel } from './consent.ts';
import { html, moment } from './html.ts';
import type { Pages } from './pages.ts';

/** The section of `/connect` where a person sees and revokes their own grants. */
export function addSignedInClients(pages: Pages, grants: Grants, { publicUrl }: SignInServices): void {
  pages.connectSections.push(async ({ person, form }) => {
    const rows = (await grants.of(person)).map(
      ({ id, clientName, returnsTo, endpoint, createdAt, refreshedAt }) =>
        html`<li>
          <div>
            <p>${clientLabel(clientName)}</p>
            <p>On ${endpoint}, through ${returnsTo}</p>
            <p class="muted small">Signed in ${moment(createdAt)} · renewed ${moment(refreshedAt)}</p>
          </div>
          ${form('/connect/revoke', html`<button name="grant" value="${id}" class="danger">Revoke</button>`)}
        </li>`,
    );
    return html`<section class="card" id="clients">
      <h2>Signed-in clients</h2>
      ${
        rows.length > 0
          ? html`<ul class="rows">
              ${rows}
            </ul>`
          : html`<p class="muted">No client is signed in as you.</p>`
      }
    </section>`;
  });

  pages.post('/connect/revoke', async ({ person, fields }) => {
    const id = fields.get('grant') ?? '';
    if (id.startsWith(`${principalId(person)}.`)) await grants.revoke(id, 'by_person');
    return `${publicUrl}/connect#clients`;
  });
}
