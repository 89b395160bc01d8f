import * as oidc from 'openid-client';
import { HOUR, SECOND } from '../../core/clock.ts';
import { HttpClient } from '../../net/connections.ts';
import { leadsHome } from '../../oauth/discovery.ts';
import { describeError } from '../../core/log.ts';
import { isLoopback } from '../../core/options.ts';
import type { SignInOptions } from '../../http/options.ts';
import { Failure } from '../failure.ts';
import type { AdminServices, SignInIssuer } from '../services.ts';
import type { SessionTokens } from './sessions.ts';

/** What ties the issuer's answer to the browser that asked. */
export interface Checks {
  readonly pkceCodeVerifier: string;
  readonly expectedState: string;
  readonly expectedNonce: string;
}

const TIMEOUT_SECONDS = 10;
const RETRY_AFTER = 2 * SECOND;
const MAX_DETAIL = 300;

/** The console as an OpenID Connect client of one issuer. */
export class Provider {
  readonly #issuer: string;
  readonly #http: HttpClient;
  readonly #redirectUri: string;
  readonly #parameters: Readonly<Record<string, string>>;
  /** RFC 8707 section 2.2: the token endpoint is told the resource again. */
  readonly #resource: Record<string, string>;
  #discovered: { configuration: Promise<oidc.Configuration>; until: number } | undefined;
  readonly #options: SignInOptions;
  readonly #services: Pick<AdminServices, 'publicUrl' | 'audiences' | 'clock'>;

  constructor(
    { issuer, ca }: SignInIssuer,
    options: SignInOptions,
    services: Pick<AdminServices, 'publicUrl' | 'audiences' | 'clock'>,
  ) {
    this.#options = options;
    this.#services = services;
    this.#issuer = issuer;
    this.#http = new HttpClient(ca);
    const url = services.audiences.find((audience) => /^https?:/.test(audience));
    this.#redirectUri = `${services.publicUrl}/admin/callback`;
    this.#parameters = options.parameters ?? (url ? { resource: url } : {});
    const { resource } = this.#parameters;
    this.#resource = resource ? { resource } : {};
  }

  /** Where to send the browser. */
  start(): Promise<{ url: string; checks: Checks } | Failure> {
    return this.#ask(async (configuration) => {
      const checks = {
        pkceCodeVerifier: oidc.randomPKCECodeVerifier(),
        expectedState: oidc.randomState(),
        expectedNonce: oidc.randomNonce(),
      };
      const { href } = oidc.buildAuthorizationUrl(configuration, {
        ...this.#parameters,
        redirect_uri: this.#redirectUri,
        scope: [...new Set(['openid', ...this.#options.scopes])].join(' '),
        code_challenge: await oidc.calculatePKCECodeChallenge(checks.pkceCodeVerifier),
        code_challenge_method: 'S256',
        state: checks.expectedState,
        nonce: checks.expectedNonce,
      });
      return { url: href, checks };
    });
  }

  /** `search` is the query with which the browser came back. */
  finish(search: string, checks: Checks): Promise<SessionTokens | Failure> {
    const url = new URL(this.#redirectUri + search);
    return this.#ask(async (configuration) =>
      credentialsOf(await oidc.authorizationCodeGrant(configuration, url, checks, this.#resource)),
    );
  }

  renew(refreshToken: string): Promise<SessionTokens | Failure> {
    return this.#ask(async (configuration) =>
      credentialsOf(await oidc.refreshTokenGrant(configuration, refreshToken, this.#resource), refreshToken),
    );
  }

  close(): Promise<void> {
    return this.#http.close();
  }

  async #ask<Result>(
    work: (configuration: oidc.Configuration) => Promise<Result>,
  ): Promise<Result | Failure> {
    try {
      return await work(await this.#configuration());
    } catch (error) {
      return new Failure(
        'sign_in_failed',
        `${this.#issuer} did not sign you in: ${detailOf(error).slice(0, MAX_DETAIL)}`,
      );
    }
  }

  /** A failure is remembered too, so that strangers cannot flood an issuer that is down. */
  #configuration(): Promise<oidc.Configuration> {
    const { clock } = this.#services;
    if (!this.#discovered || clock() >= this.#discovered.until) {
      const discovered = (this.#discovered = { configuration: this.#discover(), until: clock() + HOUR });
      discovered.configuration.catch(() => (discovered.until = clock() + RETRY_AFTER));
    }
    return this.#discovered.configuration;
  }

  #discover(): Promise<oidc.Configuration> {
    const { clientId, clientSecret, clientAuth } = this.#options;
    const withSecret = clientAuth === 'basic' ? oidc.ClientSecretBasic : oidc.ClientSecretPost;
    const authentication = clientSecret ? withSecret(clientSecret) : oidc.None();
    return oidc.discovery(new URL(this.#issuer), clientId, undefined, authentication, {
      timeout: TIMEOUT_SECONDS,
      execute: isLoopback(this.#issuer) ? [oidc.allowInsecureRequests] : [],
      [oidc.customFetch]: (url, init) => this.#fetch(url, init),
    });
  }

  async #fetch(url: string, init: object): Promise<Response> {
    if (leadsHome(this.#issuer, url)) throw new Error(`its metadata gives the loopback address ${url}`);
    return this.#http.fetch(url, init);
  }
}

function credentialsOf(tokens: oidc.TokenEndpointResponse, refreshToken?: string): SessionTokens {
  return {
    authorization: `Bearer ${tokens.access_token}`,
    refreshToken: tokens.refresh_token ?? refreshToken,
  };
}

function detailOf(error: unknown): string {
  const answered =
    error instanceof oidc.ResponseBodyError || error instanceof oidc.AuthorizationResponseError;
  return answered ? [error.error, error.error_description].filter(Boolean).join(', ') : describeError(error);
}
