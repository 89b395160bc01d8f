import { randomUUID } from 'node:crypto';
import * as mcp from '@modelcontextprotocol/client';
import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { trustedUrl } from '../../core/options.ts';
import { isNamedBy, providerFetch, ProviderUnreachable } from './provider-fetch.ts';
import type { LinkTarget } from './target.ts';

export type ProviderClient = mcp.OAuthClientInformation & { token_endpoint_auth_method?: string };
export type RegistrationMethod = 'configured' | 'document' | 'dynamic';

export interface ProviderTokens {
  readonly accessToken: string;
  readonly refreshToken: string | undefined;
  /** In milliseconds. Absent for a token that is not said to expire. */
  readonly lifetime: number | undefined;
  readonly scopes: readonly string[] | undefined;
}

/** What is kept from the start of an authorization until its callback. */
export interface StartedAuthorization {
  readonly state: string;
  readonly verifier: string;
  readonly redirectUri: string;
  readonly scopes: readonly string[];
}

/** Its message is safe to log and to show: it repeats nothing of an answer but an OAuth error code. */
export class ProviderError extends Error {
  readonly code: string | undefined;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}

const PING = {
  method: 'POST',
  headers: { accept: 'application/json, text/event-stream', 'content-type': 'application/json' },
  body: '{"jsonrpc":"2.0","id":0,"method":"ping"}',
};

export const clientMetadataFor = (redirectUri: string) => ({
  client_name: 'Gatehouse',
  application_type: redirectUri.startsWith('https:') ? ('web' as const) : ('native' as const),
  redirect_uris: [redirectUri],
  grant_types: ['authorization_code', 'refresh_token'],
  response_types: ['code'],
  token_endpoint_auth_method: 'none',
});

type ProviderMetadata = mcp.AuthorizationServerMetadata & { revocation_endpoint?: string };

/** An upstream's own authorization server (MCP, "Authorization"). Each method rejects only with a `ProviderError`. */
export class UpstreamProvider {
  readonly issuer: string;
  /** What to ask for: the config's scopes, else the challenge's, else all that the server lists. */
  readonly scopes: readonly string[];
  readonly #target: LinkTarget;
  readonly #common: {
    metadata: ProviderMetadata;
    resource: string | undefined;
    fetchFn: ReturnType<typeof providerFetch>;
  };

  private constructor(
    target: LinkTarget,
    metadata: ProviderMetadata,
    resource: string | undefined,
    scopes: readonly string[],
  ) {
    this.issuer = metadata.issuer;
    const offline = metadata.scopes_supported?.includes('offline_access') ? ['offline_access'] : [];
    this.scopes = target.scopes ?? [...new Set([...scopes, ...offline])];
    this.#target = target;
    this.#common = { metadata, resource, fetchFn: providerFetch(target) };
  }

  /** Starts from the upstream's answer to a request without a token. */
  static discover(target: LinkTarget): Promise<UpstreamProvider> {
    return step('discovery', async () => {
      const fetchFn = providerFetch(target);
      const { resourceMetadataUrl, scope } = mcp.extractWWWAuthenticateParams(
        await fetchFn(target.url, PING),
      );
      const { origin, pathname } = new URL(target.url);
      const found = await mcp.discoverOAuthServerInfo(origin + pathname, { resourceMetadataUrl, fetchFn });
      const { authorizationServerMetadata: metadata, resourceMetadata: described } = found;
      if (!metadata || (resourceMetadataUrl && !described))
        throw new ProviderError('the server publishes no OAuth metadata');
      // Otherwise a server could be given tokens that were made for another (RFC 9728 section 3.3).
      if (
        described &&
        !mcp.checkResourceAllowed({ requestedResource: target.url, configuredResource: described.resource })
      )
        throw new ProviderError("the server's metadata is that of another resource");
      if (target.issuer && new URL(target.issuer).href !== URL.parse(metadata.issuer)?.href)
        throw new ProviderError(
          `the server names the issuer ${metadata.issuer.slice(0, 200)}, which is not auth.link.issuer`,
        );
      const { authorization_endpoint: page, code_challenge_methods_supported: methods } = metadata;
      if (!trustedUrl.safeParse(page).success || !(page.startsWith('https:') || isNamedBy(target, page)))
        throw new ProviderError("the provider's authorization endpoint is not https");
      if (!(methods?.includes('S256') ?? target.issuer))
        throw new ProviderError('the provider does not declare PKCE');
      return new UpstreamProvider(
        target,
        metadata,
        described?.resource,
        scope?.split(' ') ?? described?.scopes_supported ?? [],
      );
    });
  }

  get canRevoke(): boolean {
    return this.#common.metadata.revocation_endpoint !== undefined;
  }

  /** How a client at this origin becomes known to the provider. Nothing, if it needs an app of the operator's own. */
  registrationFor(origin: string): RegistrationMethod | undefined {
    const { metadata } = this.#common;
    if (this.#target.clientId) return 'configured';
    if (
      metadata.client_id_metadata_document_supported &&
      this.#target.metadataDocument &&
      origin.startsWith('https:')
    )
      return 'document';
    return metadata.registration_endpoint ? 'dynamic' : undefined;
  }

  register(redirectUri: string): Promise<ProviderClient> {
    return step('registration', async () => {
      const methods = this.#common.metadata.token_endpoint_auth_methods_supported;
      const method =
        ['none', 'client_secret_post'].find((each) => methods?.includes(each) ?? true) ??
        'client_secret_basic';
      const clientMetadata = { ...clientMetadataFor(redirectUri), token_endpoint_auth_method: method };
      const { client_id, client_secret, client_secret_expires_at, token_endpoint_auth_method } =
        await mcp.registerClient(this.issuer, { ...this.#common, clientMetadata });
      return { client_id, client_secret, client_secret_expires_at, token_endpoint_auth_method };
    });
  }

  start(
    client: ProviderClient,
    redirectUri: string,
    scopes = this.scopes,
  ): Promise<[url: string, StartedAuthorization]> {
    return step('the authorization request', async () => {
      const state = randomUUID();
      const request = { ...this.#as(client), redirectUrl: redirectUri, scope: scopes.join(' '), state };
      const { authorizationUrl, codeVerifier } = await mcp.startAuthorization(this.issuer, request);
      return [authorizationUrl.href, { state, verifier: codeVerifier, redirectUri, scopes }];
    });
  }

  /** `query` is that of the provider's redirect. */
  finish(
    client: ProviderClient,
    started: StartedAuthorization,
    query: URLSearchParams,
  ): Promise<ProviderTokens> {
    return step('the authorization', async () => {
      const [authorizationCode, error] = [query.get('code'), query.get('error')];
      if (query.get('state') !== started.state) throw new ProviderError('the answer is to another request');
      if (!authorizationCode) throw new mcp.OAuthError(error ?? 'invalid_request', '');
      const { verifier: codeVerifier, redirectUri } = started;
      const request = {
        ...this.#as(client),
        authorizationCode,
        codeVerifier,
        redirectUri,
        iss: query.get('iss') ?? undefined,
      };
      return tokensOf(await mcp.exchangeAuthorization(this.issuer, request));
    });
  }

  refresh(client: ProviderClient, refreshToken: string): Promise<ProviderTokens> {
    return step('the refresh', async () =>
      tokensOf(await mcp.refreshAuthorization(this.issuer, { ...this.#as(client), refreshToken })),
    );
  }

  /** RFC 7009. A provider need not end an access token along with its refresh token, so both are sent. */
  revoke(
    client: ProviderClient,
    { accessToken, refreshToken }: Pick<ProviderTokens, 'accessToken' | 'refreshToken'>,
  ): Promise<void> {
    return step('the revocation', async () => {
      const { metadata, fetchFn } = this.#common;
      const url = metadata.revocation_endpoint;
      if (!url) throw new ProviderError('the provider offers no revocation');
      const { client_id, client_secret = '' } = client;
      const method = mcp.selectClientAuthMethod(client, metadata.token_endpoint_auth_methods_supported ?? []);
      const headers = new Headers({ 'content-type': 'application/x-www-form-urlencoded' });
      if (method === 'client_secret_basic')
        headers.set('authorization', `Basic ${btoa(`${client_id}:${client_secret}`)}`);
      const form = {
        ...(method !== 'client_secret_basic' && { client_id }),
        ...(method === 'client_secret_post' && { client_secret }),
      };
      const send = (token: string) =>
        fetchFn(url, { method: 'POST', headers, body: new URLSearchParams({ ...form, token }).toString() });
      const { ok, status } = await send(refreshToken ?? accessToken);
      if (!ok) throw new ProviderError(`the revocation was answered with HTTP ${status}`);
      if (refreshToken) await send(accessToken);
    });
  }

  #as(client: ProviderClient) {
    return { ...this.#common, clientInformation: client };
  }
}

function tokensOf({
  access_token,
  refresh_token,
  expires_in,
  scope,
  token_type,
}: mcp.OAuthTokens): ProviderTokens {
  if (/^dpop$/i.test(token_type) || !/^[!-~]{1,16384}$/.test(access_token))
    throw new ProviderError('the provider gave no bearer token');
  const lifetime = expires_in && expires_in > 0 ? expires_in * SECOND : undefined;
  return {
    accessToken: access_token,
    refreshToken: refresh_token,
    lifetime,
    scopes: scope?.split(/[ ,]+/).filter(Boolean),
  };
}

/** The client package's messages quote whole answers, which may hold a token. */
async function step<Result>(what: string, run: () => Promise<Result>): Promise<Result> {
  try {
    return await run();
  } catch (error) {
    if (error instanceof ProviderError) throw error;
    if (error instanceof ProviderUnreachable)
      throw new ProviderError(`${what} failed: ${describeError(error)}`);
    if (error instanceof mcp.IssuerMismatchError)
      throw new ProviderError(`${what} failed: it names another issuer`);
    if (error instanceof mcp.RegistrationRejectedError)
      throw new ProviderError(`${what} was refused with HTTP ${error.status}`);
    const code =
      error instanceof mcp.OAuthError && /^[a-z_]{1,40}$/.test(error.code) ? error.code : undefined;
    throw new ProviderError(
      `${what} failed: ${code ? `the provider answered ${code}` : 'the answer cannot be used'}`,
      code,
    );
  }
}
