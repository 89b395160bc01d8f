import { generateKeyPairSync } from 'node:crypto';
import Provider, { errors } from 'oidc-provider';
import type { Configuration, KoaContextWithOIDC } from 'oidc-provider';
import { HOUR, SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { publicFetch } from '../../net/public-fetch.ts';
import { ATTEMPT_LASTS } from '../../oauth/callback-limits.ts';
import { SignInFailure } from '../failure.ts';
import type { Pages } from '../pages/pages.ts';
import { adapters, tryLater } from './adapters.ts';
import { reduceMetadata } from './clients.ts';
import type { ServerContext } from './parts.ts';
import { redirectFilter } from './redirects.ts';

export const ROUTES = {
  authorization: '/oauth/authorize',
  token: '/oauth/token',
  registration: '/oauth/register',
  revocation: '/oauth/revoke',
};
export const CONSENT_PATH = '/oauth/consent';

const CODE_SECONDS = 60;
const MAX_DOCUMENT = 16 * 1024;
const OFF = { enabled: false };

/** oidc-provider, set up as a plain OAuth server: it gives no ID tokens, and has no pages or sessions of its own. */
export function createProvider(context: ServerContext, pages: Pages): Provider {
  const { options, services } = context;
  const { publicUrl, keyring, log, fetchClientDocument = publicFetch() } = services;
  const mayRedirectTo = redirectFilter(options.redirects);
  const untilGrantEnds = ({ oidc }: KoaContextWithOIDC) =>
    Math.max(oidc.entities.Grant?.remainingTTL ?? 1, 1);

  const provider = new Provider(publicUrl, {
    adapter: adapters(context),
    routes: ROUTES,
    features: features(context, mayRedirectTo),
    responseTypes: ['code'],
    pkce: { required: () => true },
    // The library insists on a signing key, though nothing is signed.
    jwks: { keys: [generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' })] },
    clientDefaults: { id_token_signed_response_alg: 'Ed25519' },
    clientAuthMethods: ['none', 'client_secret_basic', 'client_secret_post', 'private_key_jwt'],
    extraClientMetadata: {
      properties: ['redirect_uris'],
      validator: (_context, _key, _value, metadata) => reduceMetadata(metadata, mayRedirectTo),
    },
    assertJwtClientAuthClaimsAndHeader(_, { exp }) {
      // An assertion's id is stored until it expires.
      if (Number(exp) * SECOND > Date.now() + 2 * HOUR)
        throw new errors.InvalidClientAuth('the client assertion lasts too long');
    },
    fetch: async (input, init = {}) => {
      const { href, protocol } = new URL(input instanceof Request ? input.url : input);
      if (protocol !== 'https:') throw new Error(`${href} is not https`);
      return fetchClientDocument(href, init);
    },
    fetchResponseBodyLimits: { 'client_id metadata document': MAX_DOCUMENT },
    cookies: {
      keys: keyring.keys('oauth cookies').map((key) => key.export()),
      names: { session: 'gatehouse-unused', interaction: 'gatehouse-consent', resume: 'gatehouse-resume' },
    },
    interactions: { url: (_, { uid }) => `${CONSENT_PATH}/${uid}` },
    findAccount: findAccount(context),
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    expiresWithSession: () => false,
    revokeGrantPolicy: () => true,
    ttl: {
      AccessToken: (request) => Math.min(Math.ceil(options.tokenLifetime / SECOND), untilGrantEnds(request)),
      RefreshToken: untilGrantEnds,
      AuthorizationCode: CODE_SECONDS,
      Interaction: ATTEMPT_LASTS / SECOND,
      Session: 1,
    },
    renderError(request, { error, error_description: description }) {
      const message = `your client's request was refused: ${description ?? error} (${error}).`;
      request.type = 'html';
      request.body = pages.render(new SignInFailure(request.status, message));
    },
  });
  // The scheme and host come from headers that `relay` writes from publicUrl.
  provider.proxy = true;
  provider.on('server_error', (_, error) =>
    log.error({ error: describeError(error) }, 'a sign-in request failed'),
  );
  // Koa would print the faults of other middleware on stderr, outside the log.
  provider.onerror = (error) => log.error({ error: describeError(error) }, 'a sign-in request failed');
  issueTickets(provider, context);

  // The library lets a native client use any loopback port, which `redirects` may not.
  const { prototype } = provider.Client;
  const isClientsOwn = Reflect.get(prototype, 'redirectUriAllowed');
  prototype.redirectUriAllowed = function (uri) {
    return mayRedirectTo(uri) && isClientsOwn.call(this, uri);
  };
  return provider;
}

function features(
  { options, registrations }: ServerContext,
  mayRedirectTo: (uri: string) => boolean,
): Configuration['features'] {
  const secrets = new WeakMap<KoaContextWithOIDC, string>();
  return {
    devInteractions: OFF,
    dPoP: OFF,
    pushedAuthorizationRequests: OFF,
    rpInitiatedLogout: OFF,
    userinfo: OFF,
    clientIdMetadataDocument: { enabled: options.metadataDocuments, ack: 'draft-03' },
    revocation: { enabled: true, allowedPolicy: (_, client, token) => token.clientId === client.clientId },
    registration: {
      enabled: true,
      issueRegistrationAccessToken: false,
      idFactory(request) {
        const metadata = request.oidc.body ?? {};
        reduceMetadata(metadata, mayRedirectTo);
        const { id, secret } = registrations.register(metadata);
        secrets.set(request, secret);
        return id;
      },
      secretFactory: (request) => secrets.get(request) ?? '',
    },
    resourceIndicators: {
      enabled: true,
      defaultResource() {
        throw new errors.InvalidTarget("resource must be the URL of one of this gateway's MCP endpoints");
      },
      useGrantedResource: () => true,
      // `authorizationQuery` has left only an endpoint's URL and scopes, and after consent the grant bounds both.
      getResourceServerInfo: ({ oidc }, resource) => ({
        scope: oidc.entities.Grant?.getResourceScope(resource) ?? String(oidc.params?.scope),
        accessTokenFormat: 'opaque',
      }),
    },
  };
}

/** Before a refresh token is spent, the identity provider is asked whether its person is still there. */
const findAccount =
  ({ renewals }: ServerContext): Configuration['findAccount'] =>
  async (_, accountId, token) => {
    const isRefresh = token?.kind === 'RefreshToken' && !Reflect.get(token, 'consumed');
    const failure = isRefresh && (await renewals.confirm(token.grantId ?? ''));
    if (!failure) return { accountId, claims: () => ({ sub: accountId }) };
    if (failure.status === 403) return undefined;
    throw tryLater(failure);
  };

/** Has the library's models take tickets as their ids, in place of random ones. */
function issueTickets(provider: Provider, { tickets, services }: ServerContext): void {
  interface Issued {
    readonly grantId: string;
    readonly scope: string;
    readonly rotations: number;
    readonly expiration: number;
  }
  const idOf = (model: { prototype: object }, issue: (token: Issued) => string) =>
    Object.assign(model.prototype, {
      generateTokenId(this: Issued) {
        // The library's own method notes the format here too.
        Object.assign(this, { format: 'opaque' });
        return issue(this);
      },
    });
  idOf(provider.AuthorizationCode, ({ grantId }) => tickets.issue('code', { grant: grantId }));
  idOf(provider.RefreshToken, ({ grantId, scope, rotations }) =>
    tickets.issue('refresh', { grant: grantId, scope, rotations }),
  );
  idOf(provider.AccessToken, ({ grantId, scope, expiration }) =>
    tickets.issue('access', { grant: grantId, scope, expiresAt: services.clock() + expiration * SECOND }),
  );
}
