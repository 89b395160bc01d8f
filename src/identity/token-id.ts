import { createHmac } from 'node:crypto';
import type { Json } from '../core/json.ts';
import type { Keyring } from '../core/keyring.ts';

const USABLE_JTI = /^[!-~]{1,200}$/;
const DIGEST_LENGTH = 22;

/** A token's id, and then those that it had under earlier secrets. `isOpaque` is false for a signed JWT. */
export type TokenIds = (token: string, jti: Json | undefined, isOpaque: boolean) => string[];

/** Names tokens in the trail and in controls. Without a keyring, only a token with a `jti` has a name. */
export function tokenIdsFrom(keyring: Keyring | undefined): TokenIds {
  const keys = keyring?.keys('token id') ?? [];
  return (token, jti, isOpaque) => {
    // To some issuers an opaque token is its own id, which must stay out of the trail.
    const reveals = (id: string) => isOpaque && (token.includes(id) || id.includes(token));
    if (typeof jti === 'string' && USABLE_JTI.test(jti) && !reveals(jti)) return [jti];
    // Anyone can make a second ECDSA signature from a first, so a JWT's id does not cover its signature.
    const text = isOpaque ? token : token.slice(0, token.lastIndexOf('.'));
    return keys.map((key) =>
      createHmac('sha256', key).update(text).digest('base64url').slice(0, DIGEST_LENGTH),
    );
  };
}
