import { hash } from 'node:crypto';

const BEARER = /^Bearer +(?=\S)/i;

/** How the codes and tokens of the gateway's own authorization server begin. They are shown to no other server. */
export const ISSUED_PREFIX = 'gatehouse.';

/** The audience of such a token. Endpoints can share any of their other audiences, but not this one. */
export const issuedAudience = (resource: string) => `gatehouse:${resource}`;

/** The token in an `Authorization` header (RFC 6750 section 2.1). */
export function bearerOf(authorization = ''): string | undefined {
  const scheme = BEARER.exec(authorization);
  return scheme ? authorization.slice(scheme[0].length) : undefined;
}

/**
 * What a token is remembered by. It is never the header, which has endless spellings. It covers a JWT's
 * signature, or a forged one would find the verdict on the real one.
 */
export const tokenDigest = (token: string) => hash('sha256', token, 'base64');
