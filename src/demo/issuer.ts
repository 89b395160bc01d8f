import { randomUUID } from 'node:crypto';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import type { JWTPayload } from 'jose';
import Provider from 'oidc-provider';
import type { Adapter, AdapterPayload } from 'oidc-provider';
import { CALLBACK_PATH } from '../authorization/options.ts';
import { html } from '../authorization/pages/html.ts';
import { serveOnLoopback } from './loopback.ts';

export const LOGIN_CLIENT = 'demo-console';
const ALGORITHM = 'ES256';
const LASTS_SECONDS = 12 * 3600;
const ACCOUNTS = {
  reader: 'may list and export cases',
  editor: 'may change them too',
  lead: 'may approve calls in the console',
};

export const claimsOf = (sub: string) => ({
  sub,
  email: `${sub}@example.com`,
  email_verified: true,
  hd: 'example.com',
});

const CHOOSER = html`<!doctype html>
  <html lang="en">
    <meta charset="utf-8" />
    <meta name="viewport" content="width=device-width, initial-scale=1" />
    <meta name="color-scheme" content="light dark" />
    <title>Demo login</title>
    <body style="font: 1rem/1.5 system-ui; max-width: 28rem; margin: 3rem auto; padding: 1rem">
      <h1>Choose a sample account</h1>
      <p>This page stands in for your identity provider.</p>
      ${Object.entries(ACCOUNTS).map(([name, may]) => html`<p><a href="?account=${name}">${name}</a> ${may}</p>`)}
    </body>
  </html>`.text;

/** It keeps no sessions, so each login can be as another account. */
function inMemory(model: string): Adapter {
  const records = new Map<string, AdapterPayload>();
  const nothing = () => Promise.resolve(undefined);
  return {
    async upsert(id, payload) {
      if (model !== 'Session') records.set(id, payload);
    },
    find: async (id) => records.get(id),
    consume: async (id) => void Object.assign(records.get(id) ?? {}, { consumed: true }),
    destroy: async (id) => void records.delete(id),
    findByUid: nothing,
    findByUserCode: nothing,
    revokeByGrantId: nothing,
  };
}

/** An OpenID provider with sample accounts and no passwords. `sign` gives the tour's own agents their tokens. */
export async function startIssuer(publicUrl: string) {
  const { privateKey } = await generateKeyPair(ALGORITHM, { extractable: true });
  const server = await serveOnLoopback((request, response) => void serve(request, response));
  const kinds = ['AccessToken', 'Grant', 'IdToken', 'Interaction', 'RefreshToken', 'Session'];
  const provider = new Provider(server.origin, {
    adapter: inMemory,
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: 'demo', alg: ALGORITHM }] },
    cookies: { keys: [randomUUID()] },
    clients: [
      {
        client_id: LOGIN_CLIENT,
        redirect_uris: [publicUrl + CALLBACK_PATH],
        grant_types: ['authorization_code', 'refresh_token'],
        token_endpoint_auth_method: 'none',
        id_token_signed_response_alg: ALGORITHM,
      },
    ],
    claims: { openid: ['sub'], email: ['email', 'email_verified', 'hd'] },
    findAccount: (_, accountId) => ({ accountId, claims: () => claimsOf(accountId) }),
    issueRefreshToken: () => true,
    expiresWithSession: () => false,
    features: { devInteractions: { enabled: false } },
    ttl: Object.fromEntries(kinds.map((kind) => [kind, LASTS_SECONDS])),
    renderError: (context, body) => void Object.assign(context, { body }),
  });
  provider.use(async (context, next) => {
    await next();
    if (!context.path.startsWith('/interaction/')) return;
    const accountId = String(context.query.account);
    if (!Object.hasOwn(ACCOUNTS, accountId)) {
      Object.assign(context, { status: 200, type: 'html', body: CHOOSER });
      return;
    }
    const grant = new provider.Grant({ accountId, clientId: LOGIN_CLIENT });
    grant.addOIDCScope('openid email');
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    context.redirect(await provider.interactionResult(context.req, context.res, result));
  });
  const serve = provider.callback();

  const sign = (claims: JWTPayload) =>
    new SignJWT(claims)
      .setProtectedHeader({ alg: ALGORITHM, kid: 'demo' })
      .setIssuer(server.origin)
      .setExpirationTime('12h')
      .sign(privateKey);
  return { ...server, sign };
}
