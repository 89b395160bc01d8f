import { z } from 'zod';
import { MINUTE } from '../core/clock.ts';
import { claimValue, delay, integer, listOf, pem, scope, text, trustedUrl, until } from '../core/options.ts';
import type { Problem } from '../core/problem.ts';

const names = listOf(text, 1);

const introspectionOptions = z
  .strictObject({
    clientId: text.optional(),
    clientSecret: text.optional(),
    endpoint: trustedUrl.optional().describe('Absent: discovered.'),
    style: z
      .enum(['basic', 'post', 'tokeninfo'])
      .default('basic')
      .describe('RFC 7662 with the secret in a header or in the form; or the token as its own credential.'),
    prefix: text
      .regex(/^(\*|[!-)+-~]+)$/, 'expected the first characters of a token, or only *')
      .optional()
      .describe("How this issuer's opaque tokens begin; * takes all the rest. Needed with several issuers."),
    cache: delay
      .refine((ms) => ms <= 10 * MINUTE, 'must be at most 10m')
      .prefault('30s')
      .describe('A revoked token works for at most this long.'),
    failuresPerSecond: integer(1)
      .default(20)
      .describe('Limits the requests about unknown tokens that turn out to be bad, per replica.'),
  })
  .refine(
    ({ style, clientId, clientSecret }) => style === 'tokeninfo' || (clientId && clientSecret),
    'introspection needs a clientId and a clientSecret',
  )
  .refine(({ style, endpoint }) => style !== 'tokeninfo' || endpoint, 'tokeninfo needs an endpoint');

export const issuerOptions = z.strictObject({
  issuer: trustedUrl.describe("Compared with a token's iss byte for byte."),
  jwksUri: trustedUrl.optional().describe('Absent: discovered by RFC 8414, then OpenID Connect.'),
  ca: pem.optional().describe("The authorities to trust for this issuer, in place of Node's own."),
  claims: z
    .strictObject({
      sub: names,
      email: names,
      emailVerified: names,
      domain: names,
      client: names,
      audience: names,
      scopes: names,
    })
    .partial()
    .default({})
    .describe('Where this issuer names a field differently. Of a list, the first that is present counts.'),
  requiredClaims: z
    .record(text, listOf(claimValue, 1))
    .optional()
    .describe('Each claim must have one of its values, or the token is refused.'),
  acceptIdTokens: z
    .boolean()
    .optional()
    .describe('For an issuer whose access tokens cannot be told from its ID tokens, such as Dex.'),
  trustEmail: z.boolean().optional().describe('An email is verified unless the token says that it is not.'),
  signInScopes: listOf(scope)
    .optional()
    .describe(
      "Of the first issuer: scopes that clients ask for beside an upstream's, and that a token need not carry.",
    ),
  scopeAliases: z.record(text, listOf(scope, 1)).optional().describe('The scopes that a value stands for.'),
  scopePrefix: scope.optional().describe('Put before each scope that is issued without it.'),
  samePeopleAs: trustedUrl.optional().describe('Another issuer, at which the same sub is the same person.'),
  introspection: introspectionOptions.optional().describe('Absent: opaque tokens are refused.'),
});

export const keyName = z
  .string()
  .regex(/^[A-Za-z\d][\w.-]{0,99}$/, 'a key is named with up to 100 letters, digits, ., - and _');

export const keyOptions = z.strictObject({
  sha256: listOf(
    text
      .regex(/^[\da-f]{64}$/i, 'expected the 64 hex digits that "gatehouse key" prints, not the key')
      .toLowerCase(),
    1,
  ).describe('The digest of the whole key. List two to rotate.'),
  role: listOf(text, 1, /,/).describe('All that the key holds: no rule grants it more.'),
  until: until.optional().describe('A date (through that day, UTC) or a time with a zone.'),
  upstreams: listOf(text, 1, /,/).optional().describe('Absent: all of them.'),
  owner: z
    .strictObject({ issuer: text, sub: text })
    .optional()
    .describe('Counts as the caller where approvers are chosen.'),
});

export type KeyOptions = z.output<typeof keyOptions>;
export type IssuerOptions = z.output<typeof issuerOptions>;
export type IntrospectionOptions = z.output<typeof introspectionOptions>;

/** A key's `tokenId`. It does not depend on the secret: a key can outlive that, and so must a control that names it. */
export const keyIdOf = (sha256: string) => sha256.slice(0, 16);

/** The scopes that a client is told to ask for. Clients sign in at the first issuer. */
export function advertisedScopes([first]: readonly IssuerOptions[], required: readonly string[]): string[] {
  return [...new Set([...(first?.signInScopes ?? []), ...required])];
}

/** Settings that are valid for each issuer, but not beside the others. */
export function* issuerProblems(issuers: readonly IssuerOptions[]): Iterable<Problem> {
  for (const [index, { samePeopleAs, introspection }] of issuers.entries()) {
    if (samePeopleAs && !issuers.some((other) => other.issuer === samePeopleAs && !other.samePeopleAs)) {
      yield {
        path: ['issuers', index, 'samePeopleAs'],
        message: 'expected another listed issuer, which has no samePeopleAs itself',
        fix: 'Spell it exactly as in its own entry.',
      };
    }
    if (!introspection || issuers.length === 1) continue;
    const path = ['issuers', index, 'introspection'];
    if (introspection.prefix === undefined) {
      yield {
        path,
        message: "an opaque token does not name its issuer, so this one could be shown another's tokens",
        fix: `Add "prefix" with how its tokens begin, or "prefix: '*'" if no other issuer has opaque tokens.`,
      };
    } else if (issuers.findIndex((other) => other.introspection?.prefix === introspection.prefix) < index) {
      yield { path: [...path, 'prefix'], message: 'another issuer has this prefix too' };
    }
  }
}
