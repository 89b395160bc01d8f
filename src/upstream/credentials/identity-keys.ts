import { createECDH, createPrivateKey, hash } from 'node:crypto';
import type { KeyObject } from 'node:crypto';
import type { JWK } from 'jose';
import type { Keyring } from '../../core/keyring.ts';

export interface IdentityKey {
  readonly privateKey: KeyObject;
  readonly publicJwk: JWK & { readonly kid: string };
}

/**
 * The keys that sign `Gatehouse-Identity`, one per secret and the current one first. They are derived,
 * so replicas agree on them without storing anything.
 */
export function identityKeys(keyring: Keyring): [IdentityKey, ...IdentityKey[]] {
  const [current, ...earlier] = keyring.keys('identity header');
  return [keyFrom(current), ...earlier.map(keyFrom)];
}

function keyFrom(seed: KeyObject): IdentityKey {
  const scalar = seed.export();
  // Below 2^255, the scalar is certain to be less than the order of P-256.
  scalar.writeUInt8(scalar.readUInt8(0) & 0x7f, 0);
  const curve = createECDH('prime256v1');
  curve.setPrivateKey(scalar);
  const point = curve.getPublicKey();
  // In this order, the members are what RFC 7638 hashes for a thumbprint.
  const jwk = {
    crv: 'P-256',
    kty: 'EC',
    x: point.toString('base64url', 1, 33),
    y: point.toString('base64url', 33),
  };
  return {
    privateKey: createPrivateKey({ format: 'jwk', key: { ...jwk, d: scalar.toString('base64url') } }),
    publicJwk: { ...jwk, kid: hash('sha256', JSON.stringify(jwk), 'base64url'), alg: 'ES256', use: 'sig' },
  };
}
