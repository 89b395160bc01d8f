import type { FastifyInstance } from 'fastify';
import type { SignInServices } from '../services.ts';
import { html } from './html.ts';
import { renderSections } from './pages.ts';
import type { Pages } from './pages.ts';
import { refusalsSection } from './refusals.ts';
import { serverList, usableServers } from './servers.ts';
import { copyable, setupFor } from './setup.ts';

/** Each person's page: the URLs that they can use, then `pages.connectSections`, then their refusals. */
export function addConnect(server: FastifyInstance, pages: Pages, services: SignInServices): void {
  const refusals = refusalsSection(services);

  pages.get('/connect', async (page) => {
    const settings = services.settings();
    const usable = settings.endpoints
      .map((endpoint) => ({ endpoint, servers: usableServers(page.person, endpoint, settings) }))
      .filter(({ servers }) => servers.length > 0);
    const cards = usable.map(
      ({ endpoint, servers }) =>
        html`<section class="card">
          <h2>${endpoint.name}</h2>
          ${copyable(endpoint.resource, `the URL of ${endpoint.name}`)} ${serverList(servers)}
          ${setupFor(endpoint)}
        </section>`,
    );
    const lead =
      usable.length > 0
        ? html`<p class="muted">
            Give your client one of these URLs, and sign in when it asks. ${pages.help()}
          </p>`
        : html`<p class="callout warn">You have no access to any server here yet. ${pages.help()}</p>`;
    const endpoints = usable.map(({ endpoint }) => endpoint);
    const sections = await renderSections([...pages.connectSections, refusals], page, endpoints);
    return { title: 'Connect your agent', body: [lead, cards, sections] };
  });

  pages.post('/connect/sign-out', async ({ reply }) => {
    await pages.login.sessions.end(reply.raw);
    const body = html`<p class="muted">Your clients stay signed in, and so does your identity provider.</p>
      <p><a href="/connect">Sign in again</a></p>`;
    return { title: 'You are signed out', body, narrow: true };
  });

  for (const path of ['/', '/connect/'])
    server.get(path, (_, reply) => reply.redirect(`${services.publicUrl}/connect`));
}
