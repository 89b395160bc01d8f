import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { Identity } from '../../core/principal.ts';
import { linkCallbackPath, linkPath } from '../../upstream/linked/options.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import { SignInFailure } from '../failure.ts';
import { html, moment } from '../pages/html.ts';
import type { PageAnswer, PageRequest, Pages } from '../pages/pages.ts';
import type { ProtectedResource, SignInServices } from '../services.ts';
import { LINK_NOT_BEGUN, LinkFlow } from './link-flow.ts';
import { askedKey } from './link-tokens.ts';
import type { AccountLink, Links } from './links.ts';
import { documentPath, loadProtocol } from './providers.ts';

const ANY = ':upstream';
const UNKNOWN = new SignInFailure(404, 'you have no access to a server of this name that takes a link.');
const STATES = {
  linked: 'Linked',
  limited: 'Linked, but it asks for more access',
  stale: 'It must be linked again',
};

/** `/connect/link/<upstream>`, and the parts of `/connect` and consent that lead there. The address carries no authority. */
export function addLinkPages(
  server: FastifyInstance,
  pages: Pages,
  links: Links,
  services: SignInServices,
): void {
  const { settings, store, publicUrl } = services;
  const flow = new LinkFlow(links, services);
  const targetOf = ({ params }: FastifyRequest) =>
    settings().linkTargets.get((params as { upstream: string }).upstream);
  const linksOf = async (person: Identity) =>
    new Map((await links.list({ limit: 200 }, person)).items.map((link) => [link.upstream, link]));
  const hasAccess = (person: Identity, name: string) =>
    settings().policy.accessOf(person, name).kinds.length > 0;
  const linkableAt = (person: Identity, endpoints: readonly ProtectedResource[]) =>
    endpoints
      .flatMap(({ members }) => members.map(({ name }) => name))
      .filter((name) => settings().linkTargets.has(name) && hasAccess(person, name));

  const onTarget =
    (handler: (page: PageRequest, target: LinkTarget) => Promise<PageAnswer>) =>
    async (page: PageRequest) => {
      const target = targetOf(page.request);
      const mayLink =
        target &&
        (hasAccess(page.person, target.name) ||
          (await store.get(askedKey(links.records.idOf(page.person, target.name)))));
      return mayLink ? handler(page, target) : UNKNOWN;
    };

  pages.get(
    linkPath(ANY),
    onTarget(async (page, { name }) => {
      const body = html`<p class="muted">
          Agents that you connect as ${page.person.email ?? page.person.sub} will act in that account, as far
          as the gateway's policy lets them. They never see its tokens.
        </p>
        <section class="card">
          <ul class="rows">
            ${rowOf(page, name, (await linksOf(page.person)).get(name), true)}
          </ul>
        </section>`;
      return { title: `Link your account at ${name}`, body, narrow: true };
    }),
  );
  pages.post(
    linkPath(ANY),
    onTarget((page, target) => flow.begin(page, target)),
  );
  pages.get(
    linkCallbackPath(ANY),
    onTarget(async (page, target) => (await flow.finish(page, target)) ?? `${publicUrl}/connect/linked`),
    LINK_NOT_BEGUN,
  );
  pages.get('/connect/linked', () => {
    const body = html`<p class="muted">
      Go back to your client and try again. You can unlink on <a href="/connect#links">your page</a>.
    </p>`;
    return { title: 'Your account is linked', body, narrow: true };
  });
  pages.post('/connect/unlink', async ({ person, fields }) => {
    const removed = await links.remove(links.records.idOf(person, fields.get('upstream') ?? ''), 'by_person');
    if (removed?.revoked !== false) return `${publicUrl}/connect#links`;
    const body = html`<p class="callout warn">
        The gateway has deleted its tokens, but the provider did not revoke them. Remove the app in your
        account's settings there.
      </p>
      <p><a href="/connect#links">Back to your page</a></p>`;
    return { title: 'Your account is unlinked', body, narrow: true };
  });
  server.get(documentPath(ANY), async (request, reply) => {
    const target = targetOf(request);
    if (!target || target.clientId) return reply.code(404).send({ error: 'not_found' });
    const metadata = (await loadProtocol()).clientMetadataFor(publicUrl + linkCallbackPath(target.name));
    return { client_id: publicUrl + documentPath(target.name), ...metadata };
  });

  pages.connectSections.push(async (page, endpoints) => {
    const [linked, linkable] = [await linksOf(page.person), linkableAt(page.person, endpoints)];
    const names = [...new Set([...linkable, ...linked.keys()])];
    const rows = names.map((name) => rowOf(page, name, linked.get(name), settings().linkTargets.has(name)));
    return (
      names.length > 0 &&
      html`<section class="card" id="links">
        <h2>Linked accounts</h2>
        <ul class="rows">
          ${rows}
        </ul>
      </section>`
    );
  });
  pages.consentSections.push(async ({ person }, endpoints) => {
    const linkable = linkableAt(person, endpoints);
    const linked = linkable.length > 0 ? await linksOf(person) : undefined;
    const missing = linkable.filter((name) => (linked?.get(name)?.state ?? 'stale') === 'stale');
    const rows = missing.map(
      (name) =>
        html`<li>
          <a href="${linkPath(name)}" target="_blank" rel="noopener">Link your account at ${name}</a>
        </li>`,
    );
    return (
      missing.length > 0 &&
      html`<section class="card">
        <p class="muted">
          These servers need your own account. Link it now in another tab, or when your agent first needs it.
        </p>
        <ul class="rows">
          ${rows}
        </ul>
      </section>`
    );
  });
}

function rowOf({ form }: PageRequest, name: string, link: AccountLink | undefined, isLinkable: boolean) {
  return html`<li>
    <div>
      <p><strong>${name}</strong></p>
      <p>${link ? STATES[link.state] : 'Not linked'}</p>
      ${link && html`<p class="muted small">At ${link.provider}, since ${moment(link.linkedAt)} ${link.scopes.join(' ')}</p>`}
    </div>
    <div class="buttons">
      ${isLinkable && form(linkPath(name), link ? html`<button>Link again</button>` : html`<button class="primary">Link</button>`)}
      ${link && form('/connect/unlink', html`<button name="upstream" value="${name}" class="danger">Unlink</button>`)}
    </div>
  </li>`;
}
