import * as oidc from 'openid-client';
import { HOUR, SECOND } from '../core/clock.ts';
import type { Monotonic } from '../core/clock.ts';
import type { JsonObject } from '../core/json.ts';
import { describeError } from '../core/log.ts';
import { isLoopback } from '../core/options.ts';
import { HttpClient } from '../net/connections.ts';
import { isForbiddenLoopback } from './discovery.ts';

export interface OpenIdClientOptions {
  readonly issuer: string;
  readonly ca?: string | undefined;
  readonly clientId: string;
  readonly clientSecret?: string | undefined;
  readonly clientAuth: 'post' | 'basic';
  readonly redirectUri: string;
  /** Requested beside `openid`. */
  readonly scopes: readonly string[];
  /** Requested too, if the issuer's metadata lists them. */
  readonly scopesIfOffered?: readonly string[];
  /** Added to the authorization request. */
  readonly parameters: Readonly<Record<string, string>>;
}

export type LoginTokens = oidc.TokenEndpointResponse & oidc.TokenEndpointResponseHelpers;

/** What ties the issuer's answer to the browser that asked. */
export interface LoginChecks {
  readonly pkceCodeVerifier: string;
  readonly expectedState: string;
  readonly expectedNonce: string;
}

const TIMEOUT_SECONDS = 10;
const RETRY_AFTER = 2 * SECOND;
const MAX_DETAIL = 300;

/** Logs people in at one issuer, by the authorization code flow. A method rejects with a message fit to show them. */
export class OpenIdClient {
  readonly #options: OpenIdClientOptions;
  readonly #monotonic: Monotonic;
  readonly #http: HttpClient;
  /** RFC 8707 section 2.2: the token endpoint is told the resource again. */
  readonly #resource: Record<string, string>;
  #discovered: { configuration: Promise<oidc.Configuration>; until: number } | undefined;

  constructor(options: OpenIdClientOptions, monotonic: Monotonic) {
    this.#options = options;
    this.#monotonic = monotonic;
    this.#http = new HttpClient(options.ca);
    const { resource } = options.parameters;
    this.#resource = resource ? { resource } : {};
  }

  /** Gives the URL to send the browser to, and the checks to keep for its return. */
  start(): Promise<{ url: string; checks: LoginChecks }> {
    const { parameters, redirectUri, scopes, scopesIfOffered = [] } = this.#options;
    return this.#request(async (configuration) => {
      const offered = scopesIfOffered.filter((scope) =>
        configuration.serverMetadata().scopes_supported?.includes(scope),
      );
      const checks = {
        pkceCodeVerifier: oidc.randomPKCECodeVerifier(),
        expectedState: oidc.randomState(),
        expectedNonce: oidc.randomNonce(),
      };
      const { href } = oidc.buildAuthorizationUrl(configuration, {
        ...parameters,
        redirect_uri: redirectUri,
        scope: [...new Set(['openid', ...scopes, ...offered])].join(' '),
        code_challenge: await oidc.calculatePKCECodeChallenge(checks.pkceCodeVerifier),
        code_challenge_method: 'S256',
        state: checks.expectedState,
        nonce: checks.expectedNonce,
      });
      return { url: href, checks };
    });
  }

  /** `search` is the query with which the browser came back. */
  finish(search: string, checks: LoginChecks): Promise<LoginTokens> {
    const url = new URL(this.#options.redirectUri + search);
    return this.#request((found) => oidc.authorizationCodeGrant(found, url, checks, this.#resource));
  }

  refresh(refreshToken: string): Promise<LoginTokens> {
    return this.#request((found) => oidc.refreshTokenGrant(found, refreshToken, this.#resource));
  }

  /** The claims of the userinfo endpoint. None, where the issuer has no such endpoint. */
  userInfo(accessToken: string, sub: string): Promise<JsonObject> {
    return this.#request(async (found) =>
      found.serverMetadata().userinfo_endpoint
        ? ((await oidc.fetchUserInfo(found, accessToken, sub)) as JsonObject)
        : {},
    );
  }

  close(): Promise<void> {
    return this.#http.close();
  }

  async #request<Result>(send: (configuration: oidc.Configuration) => Promise<Result>): Promise<Result> {
    try {
      return await send(await this.#configuration());
    } catch (cause) {
      const detail = detailOf(cause).slice(0, MAX_DETAIL);
      throw new Error(`${this.#options.issuer} did not sign you in: ${detail}`, { cause });
    }
  }

  /** A failed discovery is cached briefly too, so that anonymous callers cannot flood an issuer that is down. */
  #configuration(): Promise<oidc.Configuration> {
    const monotonic = this.#monotonic;
    if (!this.#discovered || monotonic() >= this.#discovered.until) {
      const discovered = (this.#discovered = { configuration: this.#discover(), until: monotonic() + HOUR });
      discovered.configuration.catch(() => (discovered.until = monotonic() + RETRY_AFTER));
    }
    return this.#discovered.configuration;
  }

  #discover(): Promise<oidc.Configuration> {
    const { issuer, clientId, clientSecret, clientAuth } = this.#options;
    const withSecret = clientAuth === 'basic' ? oidc.ClientSecretBasic : oidc.ClientSecretPost;
    const authentication = clientSecret ? withSecret(clientSecret) : oidc.None();
    return oidc.discovery(new URL(issuer), clientId, undefined, authentication, {
      timeout: TIMEOUT_SECONDS,
      execute: isLoopback(issuer) ? [oidc.allowInsecureRequests] : [],
      [oidc.customFetch]: async (url, init) => {
        if (isForbiddenLoopback(issuer, url))
          throw new Error(`its metadata gives the loopback address ${url}`);
        return this.#http.fetch(url, init);
      },
    });
  }
}

/** Whether a method rejected because the issuer has withdrawn the grant, rather than because of a fault. */
export const isInvalidGrant = ({ cause }: Error) =>
  cause instanceof oidc.ResponseBodyError && cause.error === 'invalid_grant';

function detailOf(error: unknown): string {
  const answered =
    error instanceof oidc.ResponseBodyError || error instanceof oidc.AuthorizationResponseError;
  return answered ? [error.error, error.error_description].filter(Boolean).join(', ') : describeError(error);
}
