import { compactVerify, decodeJwt, decodeProtectedHeader } from 'jose';
import type { ProtectedHeaderParameters } from 'jose';
import type { JsonObject } from '../../core/json.ts';
import type { VerifiedClaims } from '../access-token.ts';
import { TokenFault } from '../faults.ts';
import type { CheckListener } from '../faults.ts';
import type { KeySet } from './key-set.ts';

/** A JWT that has been decoded but not verified. */
export interface Jwt {
  readonly text: string;
  readonly header: ProtectedHeaderParameters;
  readonly claims: JsonObject;
}

/** All are asymmetric, so that a public key can never serve as an HMAC secret (RFC 8725 section 2.1). */
export const ALGORITHMS = 'RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519'.split(' ');

/** A fetch that was already under way may have begun before the token's key was published. */
const MAX_FETCHES = 2;

/** The `iss` in the second part of a token, even of one that is cut short or damaged elsewhere. */
export function issuerNamedIn(token: string): string | undefined {
  const payload = Buffer.from(token.split('.', 2)[1] ?? '', 'base64url').toString();
  return /"iss"\s*:\s*"([^"]*)/.exec(payload)?.[1]?.replaceAll('\\/', '/');
}

/** jose's decoder forgives padding, spaces and spare bits, which would give one token many spellings. */
const isCanonical = (part: string) => Buffer.from(part, 'base64url').toString('base64url') === part;

export function readJwt(text: string): Jwt | TokenFault {
  const parts = text.split('.');
  try {
    const jwt = { text, header: decodeProtectedHeader(text), claims: decodeJwt(text) as JsonObject };
    // RFC 7515 section 4.1.11.
    const { crit } = jwt.header;
    if (crit !== undefined) return new TokenFault('critical_header', { crit }, 'no crit header');
    if (parts.every(isCanonical)) return jwt;
  } catch {
    // The fault below tells an operator more than jose's error does.
  }
  const seen = parts.length === 5 ? 'an encrypted JWT' : `${text.length} characters in ${parts.length} parts`;
  return new TokenFault('malformed', seen, 'three parts of base64url, the first two with a JSON object each');
}

/** Keys come only from the issuer's own set, never from `jwk`, `jku` or `x5u` in the header. */
export async function verifyJwt(
  { text, header, claims }: Jwt,
  keys: KeySet,
  onPass?: CheckListener,
): Promise<VerifiedClaims | TokenFault> {
  const { alg = '', kid, typ } = header;
  if (!ALGORITHMS.includes(alg)) return new TokenFault('algorithm', alg, ALGORITHMS);
  onPass?.('algorithm', alg);

  for (let fetches = 0; ; fetches++) {
    // Taken before the first await, so that a key that is withdrawn meanwhile voids this verdict.
    const isFresh = keys.untilWithdrawal();
    const candidates = await keys.candidates({ alg, kid });
    for (const key of candidates) {
      if (!(await compactVerify(text, key).catch(() => false))) continue;
      onPass?.('signature', { kid });
      return { claims, type: typ, size: text.length, isFresh };
    }
    // A rotation shows as an unknown kid or, where there is no kid or it is reused, as a bad signature.
    const cause = candidates.length === 0 ? 'unknown_key' : 'signature';
    const fetching = fetches < MAX_FETCHES && keys.refreshOnDemand(cause);
    if (fetching) await fetching;
    else if (!keys.loaded) return new TokenFault('keys_unavailable', keys.problem, "the issuer's keys");
    else {
      const published = keys.keys.map((key) => ({ kid: key.kid, alg: key.alg ?? key.kty }));
      return new TokenFault(
        cause,
        { kid, alg },
        cause === 'signature' ? 'a signature by that key' : published,
      );
    }
  }
}
