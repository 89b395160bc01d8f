import { constants, verify } from 'node:crypto';
import type { KeyObject, SigningOptions } from 'node:crypto';

const PSS = { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: constants.RSA_PSS_SALTLEN_DIGEST };
const ECDSA = { dsaEncoding: 'ieee-p1363' } as const;

/** RFC 7518 sections 3.3 to 3.5, RFC 8037 and RFC 9864. All are asymmetric, so a public key is never a secret. */
export const ALGORITHMS: ReadonlyMap<string, SigningOptions & { digest?: string }> = new Map([
  ['RS256', { digest: 'sha256' }],
  ['RS384', { digest: 'sha384' }],
  ['RS512', { digest: 'sha512' }],
  ['PS256', { digest: 'sha256', ...PSS }],
  ['PS384', { digest: 'sha384', ...PSS }],
  ['PS512', { digest: 'sha512', ...PSS }],
  ['ES256', { digest: 'sha256', ...ECDSA }],
  ['ES384', { digest: 'sha384', ...ECDSA }],
  ['ES512', { digest: 'sha512', ...ECDSA }],
  ['EdDSA', {}],
  ['Ed25519', {}],
]);

/** RFC 7518 section 3.3. */
export const isStrong = (key: KeyObject) => (key.asymmetricKeyDetails?.modulusLength ?? Infinity) >= 2048;

/**
 * Whether `key`, which jose has chosen for `alg`, signed a compact JWS. On one core and Node 20, all of
 * jwtVerify, by way of WebCrypto and the thread pool, costs 50 to 75 µs of CPU for RS256 and 80 to 90 µs for
 * ES256. This costs at most 25 and 50. A property test holds the two to the same verdict.
 */
export function isSignedBy(jws: string, alg: string, key: KeyObject): boolean {
  const algorithm = ALGORITHMS.get(alg);
  const lastDot = jws.lastIndexOf('.');
  const encoded = jws.slice(lastDot + 1);
  const signature = Buffer.from(encoded, 'base64url');
  // Buffer skips what it cannot read, which would give one token endless spellings.
  if (!algorithm || signature.toString('base64url') !== encoded) return false;
  try {
    return verify(algorithm.digest, Buffer.from(jws.slice(0, lastDot)), { key, ...algorithm }, signature);
  } catch {
    return false;
  }
}
