import { sign } from 'node:crypto';
import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import type { Keyring } from '../../core/keyring.ts';
import { actorOf } from '../../core/principal.ts';
import type { Principal } from '../../core/principal.ts';
import { IDENTITY_HEADER, IDENTITY_TYPE } from '../conventions.ts';
import { identityKeys } from './identity-keys.ts';
import type { IdentityKey } from './identity-keys.ts';

const LIFETIME = 2 * MINUTE;
/** The other half of its life is for the way there, and for clocks that differ. */
const REUSE = LIFETIME / 2;

interface Signed {
  readonly at: number;
  readonly base: readonly string[];
  readonly headers: readonly string[];
}

const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');

/** Makes the `Gatehouse-Identity` header for one upstream. */
export class IdentityHeader {
  readonly #key: IdentityKey;
  /** A principal never changes: other claims or another policy make another one. */
  readonly #signed = new WeakMap<Principal, Signed>();
  readonly #audience: string;
  readonly #services: { publicUrl: string; keyring: Keyring; clock: Clock };

  constructor(audience: string, services: { publicUrl: string; keyring: Keyring; clock: Clock }) {
    this.#audience = audience;
    this.#services = services;
    [this.#key] = identityKeys(services.keyring);
  }

  /** `base`, followed by the header that names `principal`. */
  addTo(base: readonly string[], principal: Principal): readonly string[] {
    const now = this.#services.clock();
    const known = this.#signed.get(principal);
    if (known?.base === base && Math.abs(now - known.at) < REUSE) return known.headers;
    const headers = [...base, IDENTITY_HEADER, this.#sign(principal, now)];
    this.#signed.set(principal, { at: now, base, headers });
    return headers;
  }

  /** RFC 7515 section 7.1. jose signs only asynchronously, and a burst would then sign once per request. */
  #sign(principal: Principal, now: number): string {
    const { roles, permissions, scopes } = principal;
    const iat = Math.floor(now / SECOND);
    const header = encode({ alg: 'ES256', typ: IDENTITY_TYPE, kid: this.#key.publicJwk.kid });
    const claims = encode({
      iss: this.#services.publicUrl,
      aud: this.#audience,
      // RFC 7519 section 4.1.2: unique under `iss`, which an issuer's own `sub` is not, and a URI if it has a colon.
      sub: `${principal.issuer}#${encodeURIComponent(principal.sub)}`,
      iat,
      exp: iat + LIFETIME / SECOND,
      principal: { ...actorOf(principal), roles, permissions, scopes },
    });
    const input = `${header}.${claims}`;
    const signature = sign('sha256', Buffer.from(input), {
      key: this.#key.privateKey,
      dsaEncoding: 'ieee-p1363',
    });
    return `${input}.${signature.toString('base64url')}`;
  }
}
