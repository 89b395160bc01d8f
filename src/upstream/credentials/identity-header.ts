import { sign } from 'node:crypto';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { actorOf } from '../../core/principal.ts';
import type { Principal } from '../../core/principal.ts';
import { IDENTITY_HEADER, IDENTITY_TYPE } from '../conventions.ts';
import type { HeaderList, UpstreamServices } from './credentials.ts';
import { identityKeys } from './identity-keys.ts';
import type { IdentityKey } from './identity-keys.ts';

const LIFETIME = 2 * MINUTE;
/** A header is reused for half of its lifetime. The rest allows for transit and for clock skew. */
const REUSE = LIFETIME / 2;

const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');

/** Makes the `Gatehouse-Identity` header for one upstream. */
export class IdentityHeader {
  readonly #key: IdentityKey;
  /** The cache is keyed by principal, which is immutable: new claims or a new policy make a new one. */
  readonly #signed = new WeakMap<Principal, { at: number; base: HeaderList; headers: HeaderList }>();
  readonly #audience: string;
  readonly #services: UpstreamServices;

  constructor(audience: string, services: UpstreamServices) {
    this.#audience = audience;
    this.#services = services;
    [this.#key] = identityKeys(services.keyring);
  }

  /** `base`, followed by the header that names `principal`. */
  addTo(base: HeaderList, principal: Principal): HeaderList {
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
    const key = { key: this.#key.privateKey, dsaEncoding: 'ieee-p1363' } as const;
    return `${input}.${sign('sha256', Buffer.from(input), key).toString('base64url')}`;
  }
}
