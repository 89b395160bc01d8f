import type { ProtectedHeaderParameters } from 'jose';
import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { VerifiedClaims } from '../access-token.ts';
import { TokenFault } from '../faults.ts';
import type { CheckListener } from '../faults.ts';
import type { Demand, KeySet } from './key-set.ts';
import { ALGORITHMS, isSignedBy } from './signature.ts';

/** A JWT that has been read, and of which nothing may be believed yet. */
export interface Jwt {
  readonly text: string;
  readonly header: ProtectedHeaderParameters;
  readonly claims: JsonObject;
}

/** A promise only where something must be waited for. */
export type Eventually<Value> = Value | Promise<Value>;

/** A fetch that was under way may have begun before the token's key was published. */
const MAX_FETCHES = 2;
/** RFC 7515 sections 2 and 7.1: base64url has no padding. */
const COMPACT = /^([\w-]+)\.([\w-]+)\.[^.]*$/;
const UTF8 = new TextDecoder('utf-8', { fatal: true });

/** Also true for a JWT that is encrypted, cut short or damaged in one part. */
export function resemblesJwt(token: string): boolean {
  const parts = token.split('.', 2);
  const opensJson = (part: string) =>
    /^\s*\{\s*"[ -~]{4}/.test(Buffer.from(part.slice(0, 32), 'base64url').toString('latin1'));
  return parts.length > 1 && parts.some(opensJson);
}

/** jose's decoders go through `atob` and then copy byte by byte, for every new token. */
function objectIn(part: string | undefined): JsonObject | undefined {
  if (!part) return undefined;
  try {
    const value: unknown = JSON.parse(UTF8.decode(Buffer.from(part, 'base64url')));
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function readJwt(text: string): Jwt | TokenFault {
  const encoded = COMPACT.exec(text);
  const header = objectIn(encoded?.[1]);
  const claims = objectIn(encoded?.[2]);
  if (!header || !claims) {
    const parts = text.split('.').length;
    const seen = parts === 5 ? 'an encrypted JWT' : `${text.length} characters in ${parts} parts`;
    return new TokenFault(
      'malformed',
      seen,
      'three parts of base64url, the first two with a JSON object each',
    );
  }
  // RFC 7515 section 4.1.11.
  const { crit } = header;
  return crit === undefined
    ? { text, header, claims }
    : new TokenFault('critical_header', { crit }, 'no crit header');
}

/** Keys come only from the issuer's own set, never from `jwk`, `jku` or `x5u` in the header. */
export function verifyJwt(
  jwt: Jwt,
  keys: KeySet,
  witness?: CheckListener,
): Eventually<VerifiedClaims | TokenFault> {
  const { alg = '' } = jwt.header;
  if (!ALGORITHMS.has(alg)) return new TokenFault('algorithm', alg, [...ALGORITHMS.keys()]);
  witness?.('algorithm', alg);
  return checkSignature(jwt, keys, MAX_FETCHES, witness);
}

function checkSignature(
  jwt: Jwt,
  keys: KeySet,
  fetches: number,
  witness?: CheckListener,
): Eventually<VerifiedClaims | TokenFault> {
  const { text, header, claims } = jwt;
  const { alg = '', kid, typ } = header;
  const candidates = keys.candidatesAtHand({ alg, kid });
  if (!candidates)
    return keys.candidates({ alg, kid }).then(() => checkSignature(jwt, keys, fetches, witness));
  if (candidates.some((key) => isSignedBy(text, alg, key))) {
    witness?.('signature', { kid });
    // A closure made here would keep the token's text alive for as long as its verdict is cached.
    return { claims, type: typ, size: text.length, stands: keys.untilWithdrawal() };
  }
  // A rotation shows as an unknown kid or, where there is no kid or it is reused, as a bad signature.
  const demand = candidates.length === 0 ? 'unknown_key' : 'signature';
  const fetching = fetches > 0 && keys.refreshOnDemand(demand);
  if (!fetching) return keyFault(demand, { kid, alg }, keys);
  return fetching.then(() => checkSignature(jwt, keys, fetches - 1, witness));
}

function keyFault(demand: Demand, seen: object, { loaded, problem, keys }: KeySet): TokenFault {
  if (!loaded) return new TokenFault('keys_unavailable', problem, "the issuer's keys");
  const published = keys.map(({ kid, alg, kty }) => ({ kid, alg: alg ?? kty }));
  return new TokenFault(demand, seen, demand === 'signature' ? 'a signature by that key' : published);
}
