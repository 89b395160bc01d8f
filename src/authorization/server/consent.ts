import type Provider from 'oidc-provider';
import { errors } from 'oidc-provider';
import type { AdapterPayload, KoaContextWithOIDC } from 'oidc-provider';
import { actorOf, principalKey } from '../../core/principal.ts';
import { ATTEMPT_LASTS } from '../../oauth/callback-limits.ts';
import { principalId } from '../../supervision/keys.ts';
import { SignInFailure } from '../failure.ts';
import { consentPage, refusedRequestPage } from '../pages/consent.ts';
import { renderSections } from '../pages/pages.ts';
import type { PageContent, PageRequest, Pages } from '../pages/pages.ts';
import { usableServers } from '../pages/servers.ts';
import { isRegistered, REGISTERED_CLIENT } from './clients.ts';
import { NO_SCOPE } from './parameters.ts';
import type { AuthorizationRequest, ServerContext } from './parts.ts';
import { CONSENT_PATH } from './provider.ts';
import { destinationOf } from './redirects.ts';

const NOT_HERE = new SignInFailure(
  400,
  'this request has been decided, took too long, or began in another browser. Sign in from your client again.',
);
const DENIED = { error: 'access_denied', error_description: 'the request was denied' };

/**
 * From an accepted authorization request to a grant. Each request gets a login of its own, so that a grant has fresh
 * claims and shares its refresh token at the provider with no other.
 */
export function addConsent(provider: Provider, pages: Pages, context: ServerContext): void {
  const { login, requests, grants, registrations, options, services } = context;
  const { store, clock, publicUrl, settings, meter } = services;

  const beginLogin = login.addPurpose<AuthorizationRequest>('consent', async (outcome, request, reply) => {
    if (outcome instanceof SignInFailure) return outcome;
    const { person, ...made } = outcome;
    const uid = request.interaction.jti ?? '';
    await store.transact([requests.put(uid, { ...request, login: made }, clock() + ATTEMPT_LASTS)]);
    await login.sessions.begin(reply.raw, person, made.claims);
    return `${publicUrl}${CONSENT_PATH}/${uid}`;
  });

  // The library would send the browser straight to the consent page, or with an error straight to the client.
  provider.use(async (request, next) => {
    await next();
    const { route, entities, client } = (request as Partial<KoaContextWithOIDC>).oidc ?? {};
    if (route !== 'authorization' || request.status !== 303) return;
    const show = (status: number, content: PageContent | SignInFailure) => {
      request.remove('location');
      Object.assign(request, { status, type: 'html', body: pages.render(content) });
    };
    // Anyone can register a redirect URI, so nobody is sent to one before a login (RFC 9700 section 4.11.2).
    if (!entities?.Interaction) {
      const answer = request.response.get('location');
      return show(400, refusedRequestPage(answer, destinationOf(answer).name));
    }
    const { jti, exp, params, returnTo, cid } = entities.Interaction;
    const interaction = { jti, exp, params, returnTo, cid } as AdapterPayload;
    const url = await beginLogin(request.res, { interaction, clientName: client?.clientName });
    if (typeof url === 'string') return request.redirect(url);
    show(url.status, url);
  });

  /** The request that this browser began, and that the person who is logged in to it logged in for. */
  async function pendingFor({ request, reply, person }: PageRequest) {
    const interaction = await provider.interactionDetails(request.raw, reply.raw).catch((error: unknown) => {
      if (!(error instanceof errors.SessionNotFound)) throw error;
    });
    if (interaction?.uid !== (request.params as { uid: string }).uid) return undefined;
    const stored = await requests.read(interaction.uid);
    const made = stored?.value.login;
    const owner = made && login.personFrom(made.claims);
    if (!stored || !made || !owner || owner instanceof SignInFailure) return undefined;
    const params = interaction.params as Record<'client_id' | 'redirect_uri' | 'resource' | 'scope', string>;
    const endpoint = settings().endpoints.find(({ resource }) => resource === params.resource);
    if (!endpoint || principalKey(owner) !== principalKey(person)) return undefined;
    const client = isRegistered(params.client_id) ? REGISTERED_CLIENT : params.client_id;
    const returnsTo = destinationOf(params.redirect_uri);
    return { uid: interaction.uid, stored, made, params, endpoint, returnsTo, person: { ...owner, client } };
  }

  pages.get(
    `${CONSENT_PATH}/:uid`,
    async (page) => {
      const pending = await pendingFor(page);
      if (!pending) return NOT_HERE;
      const { uid, stored, params, endpoint, returnsTo, person } = pending;
      return consentPage(page, {
        action: `${CONSENT_PATH}/${uid}`,
        clientName: stored.value.clientName,
        document: isRegistered(params.client_id) ? undefined : params.client_id,
        returnsTo,
        redirectUri: params.redirect_uri,
        resource: endpoint.resource,
        servers: usableServers(person, endpoint, settings()),
        scopes: params.scope.split(' ').filter((scope) => scope !== NO_SCOPE),
        help: pages.help(),
        sections: await renderSections(pages.consentSections, page, [endpoint]),
      });
    },
    NOT_HERE,
  );

  pages.post(`${CONSENT_PATH}/:uid`, async (page) => {
    const pending = await pendingFor(page);
    if (!pending) return NOT_HERE;
    const { uid, stored, made, params, endpoint, returnsTo, person } = pending;
    const { interaction, clientName } = stored.value;
    const { request, reply, fields } = page;
    const decided = [stored.unchanged, requests.put(uid, { interaction }, clock() + ATTEMPT_LASTS)];
    if (fields.get('decision') !== 'allow') {
      if (await store.transact(decided)) return NOT_HERE;
      meter.signIn('consent_denied');
      return provider.interactionResult(request.raw, reply.raw, DENIED);
    }
    const { client_id: clientId, resource, scope } = params;
    const consent = {
      ...actorOf(person),
      clientId,
      clientName,
      returnsTo: returnsTo.name,
      endpoint: endpoint.name,
      resource,
      scope,
    };
    const kept = await registrations.toKeep(clientId, options.grantLifetime);
    const grantId = await grants.create(consent, made, [...decided, ...kept]);
    if (grantId instanceof SignInFailure) return grantId;
    const result = { login: { accountId: principalId(person) }, consent: { grantId } };
    return provider.interactionResult(request.raw, reply.raw, result);
  });
}
