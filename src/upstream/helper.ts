/**
 * `mcp-gatehouse/upstream`: for MCP servers that stand behind Gatehouse with `identity: true`.
 * It loads no package but jose.
 *
 * @example
 * const gatehouse = trustGatehouse({ publicUrl: 'https://mcp.acme.com', audience: 'http://cases.internal:3000/mcp' });
 * server.registerTool('list_cases', { _meta: needs('cases:read') }, async (context) => {
 *   const { domain } = await gatehouse.principalOf(context);
 *   // ...
 * });
 *
 * @module
 */
import { createRemoteJWKSet, errors, jwtVerify } from 'jose';
import { createPrincipal } from '../core/principal.ts';
import type { Principal } from '../core/principal.ts';
import { IDENTITY_HEADER, IDENTITY_KEYS_PATH, IDENTITY_TYPE, PERMISSION_KEY } from './conventions.ts';

export { PERMISSION_KEY };
export type { Principal };

export interface TrustOptions {
  /** The gateway's `publicUrl`. */
  readonly publicUrl: string;
  /** This server's `url`, exactly as the gateway's config writes it. */
  readonly audience: string;
  /** Where to fetch the gateway's keys, if not under `publicUrl`. Whoever answers there is believed. */
  readonly jwksUri?: string | undefined;
}

interface HasHeaders {
  readonly headers:
    | { get(name: string): string | null }
    | Readonly<Record<string, string | string[] | undefined>>;
}

/**
 * The last argument of a tool, prompt or resource handler, in `@modelcontextprotocol/sdk` 1.x or
 * `@modelcontextprotocol/server` 2.x; or an HTTP request, of Node or of the Fetch API.
 */
export type RequestContext =
  | { readonly requestInfo?: HasHeaders | undefined }
  | { readonly http?: { readonly req?: HasHeaders | undefined } | undefined }
  | HasHeaders;

export interface TrustedGatehouse {
  /**
   * Who is behind a request. With a `permission`, the principal must also hold it.
   *
   * @throws {IdentityError} unless the gateway vouches for the request. It never gives an anonymous principal.
   */
  readonly principalOf: (context: RequestContext, permission?: string) => Promise<Principal>;
}

/** Why a request has no principal. The message holds nothing of the header, so it is safe to show and to log. */
export class IdentityError extends Error {
  override readonly name = 'IdentityError';
  readonly reason: 'missing_identity' | 'invalid_identity' | 'keys_unavailable' | 'permission_denied';

  constructor(reason: IdentityError['reason'], message: string) {
    super(`${reason}: ${message}`);
    this.reason = reason;
  }
}

/**
 * The `_meta` with which a capability proposes its permission. `gatehouse init` and `gatehouse pin` read it.
 * It enforces nothing: the gateway goes by its config alone.
 */
export function needs(permission: string): { [PERMISSION_KEY]: string } {
  return { [PERMISSION_KEY]: permission };
}

/** Call this once and keep the result, which holds the gateway's keys. They are fetched on first use. */
export function trustGatehouse({ publicUrl, audience, jwksUri }: TrustOptions): TrustedGatehouse {
  // jose skips the check of an audience that is missing, as it is when it comes from an unset variable.
  if (!URL.canParse(publicUrl) || !URL.canParse(audience))
    throw new TypeError("trustGatehouse needs the gateway's publicUrl, and this server's URL as audience.");
  const issuer = new URL(publicUrl).origin;
  const keys = createRemoteJWKSet(new URL(jwksUri ?? issuer + IDENTITY_KEYS_PATH));
  const requiredClaims = ['exp', 'principal'];
  const checks = { algorithms: ['ES256'], typ: IDENTITY_TYPE, issuer, audience, requiredClaims };

  return {
    async principalOf(context, permission) {
      const jwt = headerIn(context);
      if (!jwt) throw new IdentityError('missing_identity', 'the request has no Gatehouse-Identity header.');
      const { payload } = await jwtVerify<{ principal: Omit<Principal, 'can'> }>(jwt, keys, checks).catch(
        (error: unknown) => {
          throw explain(error);
        },
      );
      const principal = createPrincipal(payload.principal);
      if (permission !== undefined && !principal.can(permission))
        throw new IdentityError('permission_denied', `this needs the permission ${permission}.`);
      return principal;
    },
  };
}

/**
 * A handler's arguments are easily passed in place of its context, and the caller writes those. That is
 * still safe, since whatever is found here counts only with the gateway's signature.
 */
function headerIn(context: RequestContext | undefined): string | undefined {
  const places = context as { requestInfo?: HasHeaders; http?: { req?: HasHeaders } } & Partial<HasHeaders>;
  const headers = (places?.requestInfo ?? places?.http?.req ?? places)?.headers;
  const value =
    typeof headers?.get === 'function'
      ? headers.get(IDENTITY_HEADER)
      : (headers as Record<string, unknown> | undefined)?.[IDENTITY_HEADER];
  return typeof value === 'string' ? value : undefined;
}

/** jose's own errors hold the claims, so none is passed on. */
function explain(error: unknown): IdentityError {
  const invalid = (why: string) =>
    new IdentityError('invalid_identity', `the Gatehouse-Identity header ${why}.`);
  if (error instanceof errors.JWTExpired) return invalid('has expired');
  if (error instanceof errors.JWTClaimValidationFailed) return invalid(`has the wrong ${error.claim}`);
  const aboutKeys =
    !(error instanceof errors.JOSEError) ||
    [errors.JOSEError.code, errors.JWKSTimeout.code, errors.JWKSInvalid.code].includes(error.code);
  return aboutKeys
    ? new IdentityError('keys_unavailable', "the gateway's keys could not be fetched.")
    : invalid('is not signed by the gateway');
}
