import { z } from 'zod';
import { DAY, SECOND } from '../core/clock.ts';
import { duration, listOf, scope, text } from '../core/options.ts';
import { authorizationParameters, openIdClientShape } from '../oauth/options.ts';

export const CALLBACK_PATH = '/oauth/callback';

export const loginOptions = z.strictObject({
  ...openIdClientShape,
  scopes: listOf(scope)
    .optional()
    .describe(
      'Asked for beside openid. Default: email, and profile and offline_access where the provider offers them.',
    ),
  parameters: authorizationParameters.default({}).describe('Added to the authorization request.'),
  requiredClaims: listOf(text)
    .default([])
    .describe('A login that lacks one of these claims fails. List those that deny rules and guards read.'),
});

export const LOOPBACK_REDIRECT = /^http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?([/?]|$)/;

const redirect = text
  .refine(
    (entry) =>
      !entry
        .replace(/^(http:\/\/[^/]+):\*/, '$1')
        .replace(/(?<=\/\/[^/]+\/(.*\/)?)\*$/, '')
        .includes('*'),
    '* stands only for a loopback port or a last path segment',
  )
  .refine((entry) => {
    const uri = entry.replace(':*', '');
    const isUnsafe = /^(javascript|vbscript|data|file|blob|about|ftp|wss?):|#/i.test(uri);
    return URL.canParse(uri) && !isUnsafe && (!/^http:/i.test(uri) || LOOPBACK_REDIRECT.test(uri));
  }, "expected https, http on loopback or an app's own scheme, with no fragment");

const between = (least: number, most: number, error: string) =>
  duration.refine((ms) => ms >= least && ms <= most, error);

const serverOptions = z.strictObject({
  tokenLifetime: between(SECOND, DAY, 'must be between 1s and 1d')
    .prefault('10m')
    .describe('Someone who is removed at the provider keeps access for at most this long.'),
  grantLifetime: between(SECOND, 365 * DAY, 'must be between 1s and 365d')
    .prefault('30d')
    .describe('From consent until the person must sign in again.'),
  refreshGrace: between(0, 600 * SECOND, 'must be at most 10m')
    .prefault('2m')
    .describe('How long a refresh token still works after it was replaced, for clients that retry.'),
  redirects: listOf(redirect, 1)
    .optional()
    .describe("The redirect URIs that clients may use. Default: loopback, and the well-known clients' own."),
  metadataDocuments: z
    .boolean()
    .default(true)
    .describe('false where the gateway cannot reach the internet directly. Clients then register.'),
});

export const authorizationServerOptions = z.union([
  serverOptions,
  z.boolean().transform((isOn) => (isOn ? serverOptions.parse({}) : undefined)),
]);

export type AuthorizationServerOptions = z.output<typeof serverOptions>;
export type LoginOptions = z.output<typeof loginOptions>;

/** The entry of `issuers` at which an OpenID client logs people in. */
export function issuerOfClient<Entry extends { readonly issuer: string }>(
  client: { readonly issuer?: string | undefined } | undefined,
  issuers: readonly Entry[],
): Entry | undefined {
  return client && issuers.find(({ issuer }) => issuer === (client.issuer ?? issuer));
}

/** Claims that describe a token or its client, not the person. Those of a login say nothing of a gateway's token. */
export const TOKEN_CLAIMS = new Set(
  `aud azp azpacr appid appidacr cid client_id scope scp jti exp iat nbf nonce
   at_hash c_hash s_hash typ token_use token_type`.split(/\s+/),
);
