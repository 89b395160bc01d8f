import { hash, randomBytes } from 'node:crypto';
import { KEY_ISSUER } from '../../core/principal.ts';
import type { Actor, Identity } from '../../core/principal.ts';
import type { Token } from '../access-token.ts';
import { TokenFault } from '../faults.ts';
import { keyIdOf } from '../options.ts';
import type { KeyOptions } from '../options.ts';

const PREFIX = 'gatehouse_';

/** Also true for a key that was pasted with its quotes, which must not be sent to an issuer or printed either. */
export const resemblesKey = (text: string) => /gatehouse_[\w-]{43}/.test(text);

export function generateKey(): { key: string; sha256: string } {
  const key = PREFIX + randomBytes(32).toString('base64url');
  return { key, sha256: hash('sha256', key, 'hex') };
}

export function keyIdentity(name: string, tokenId?: string): Identity {
  const claims = { iss: KEY_ISSUER, sub: name };
  return {
    issuer: KEY_ISSUER,
    sub: name,
    client: name,
    scopes: [],
    claims,
    unverified: {},
    overage: [],
    tokenId,
  };
}

/** The config's keys. They are found by digest, so the time that a lookup takes tells nothing of a key. */
export class ApiKeys {
  #options: Readonly<Record<string, KeyOptions>> = {};
  #byDigest = new Map<string, Token>();

  get isEmpty(): boolean {
    return this.#byDigest.size === 0;
  }

  /** Puts these keys in force. What was verified before must be verified again. */
  set(options: Readonly<Record<string, KeyOptions>> = {}): this {
    const byDigest = new Map<string, Token>();
    for (const [name, { sha256, until = Infinity }] of Object.entries(options)) {
      const isCurrent = (now: number) => now < until && this.#byDigest === byDigest;
      for (const hex of sha256) {
        const identity = keyIdentity(name, keyIdOf(hex));
        const token = { identity, audiences: [], expiresAt: until, size: 0, isCurrent };
        byDigest.set(Buffer.from(hex, 'hex').toString('base64'), token);
      }
    }
    [this.#options, this.#byDigest] = [options, byDigest];
    return this;
  }

  /** `digest` is the bearer's `tokenDigest`. The result is `undefined` for a token that is an issuer's to judge. */
  verify(bearer: string, digest: string, now: number, hasIssuers: boolean): Token | TokenFault | undefined {
    const token = bearer.startsWith(PREFIX) ? this.#byDigest.get(digest) : undefined;
    if (token?.isCurrent(now)) return token;
    if (token)
      return new TokenFault(
        'key_expired',
        `until ${new Date(token.expiresAt).toISOString()}`,
        'a later until',
      );
    if (hasIssuers && !resemblesKey(bearer)) return undefined;
    return new TokenFault(
      'unlisted_key',
      `${bearer.length} characters`,
      'a key whose SHA-256 is listed under keys',
    );
  }

  ownerOf({ issuer, sub }: Pick<Actor, 'issuer' | 'sub'>): KeyOptions['owner'] {
    return issuer === KEY_ISSUER ? this.#options[sub]?.owner : undefined;
  }
}
