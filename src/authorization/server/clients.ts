import { randomBytes } from 'node:crypto';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { errors } from 'oidc-provider';
import { DAY } from '../../core/clock.ts';
import type { Step } from '../../store/store.ts';
import { fingerprint } from '../../supervision/keys.ts';
import { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';

export type ClientFields = Record<string, unknown>;

interface Registration {
  readonly metadata: ClientFields;
  readonly secret: string;
  readonly at: number;
}

/** The `client` of every client that registered itself, so that registering again escapes no stop or guard. */
export const REGISTERED_CLIENT = 'gatehouse:registered';

const PREFIX = 'registered.';
const UNUSED_LASTS = 30 * DAY;
/** A client keeps its id after its grant has ended, and cannot recover from being told that the id is unknown. */
const KEPT_AFTER_GRANT = 180 * DAY;
const MAX_ID = 2000;
const MAX_NAME = 100;
const KEPT_FIELDS = ['redirect_uris', 'client_name', 'token_endpoint_auth_method', 'jwks_uri', 'jwks'];
/** oidc-provider adds or reads these itself. */
const PROTOCOL_FIELDS = /^(client_id|client_secret|token_endpoint_auth_)/;

export const isRegistered = (clientId: string) => clientId.startsWith(PREFIX);

/**
 * Leaves of a client's metadata only what signing in needs, as RFC 7591 section 2 allows. So a client is not turned
 * away over a scope, grant type or redirect URI that it will not use here.
 */
export function reduceMetadata(metadata: ClientFields, mayRedirectTo: (uri: string) => boolean): void {
  const { redirect_uris: asked, client_name: name } = metadata;
  const uris = Array.isArray(asked)
    ? asked.filter((uri) => typeof uri === 'string' && mayRedirectTo(uri))
    : [];
  if (uris.length === 0)
    throw new errors.InvalidClientMetadata(
      "redirect_uris has no URI that the gateway's authorizationServer.redirects allows",
    );
  for (const [field, value] of Object.entries(metadata))
    if (value === null || !(KEPT_FIELDS.includes(field) || PROTOCOL_FIELDS.test(field)))
      delete metadata[field];
  Object.assign(metadata, {
    redirect_uris: uris,
    client_name: (typeof name === 'string' && name.trim().slice(0, MAX_NAME).toWellFormed()) || undefined,
    // Only a native client may mix https, loopback and private schemes, and vary its port (RFC 8252 section 7).
    application_type: 'native',
    grant_types: ['authorization_code', 'refresh_token'],
    response_types: ['code'],
  });
}

/**
 * Dynamic registration. A client's id is its own sealed metadata, so a flood of registrations stores nothing. Once a
 * person allows a client it is stored too, and so outlasts that seal and a rotation of the secret.
 */
export class Registrations {
  readonly #records: SealedRecords<Registration>;
  readonly #binding: string;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    this.#records = new SealedRecords('oauth/clients/', services);
    this.#binding = `registration 1 ${services.publicUrl}`;
  }

  register(fields: ClientFields): { readonly id: string; readonly secret: string } {
    const { keyring, clock } = this.#services;
    const metadata = Object.fromEntries(KEPT_FIELDS.map((field) => [field, fields[field]]));
    const secret = randomBytes(24).toString('base64url');
    const packed = deflateRawSync(JSON.stringify({ metadata, secret, at: clock() } satisfies Registration));
    const id = PREFIX + keyring.seal(this.#binding, packed.toString('base64'));
    if (id.length > MAX_ID)
      throw new errors.InvalidClientMetadata(
        'the metadata is too large; list fewer URIs, or give keys by jwks_uri',
      );
    return { id, secret };
  }

  async find(id: string): Promise<ClientFields | undefined> {
    const found = await this.#read(id);
    if (!found) return undefined;
    const { metadata, secret } = found;
    const hasSecret = !['none', 'private_key_jwt'].includes(metadata.token_endpoint_auth_method as string);
    return {
      ...metadata,
      client_id: id,
      ...(hasSecret && { client_secret: secret, client_secret_expires_at: 0 }),
    };
  }

  /** For the transaction that records a consent to this client. */
  async toKeep(id: string, grantLifetime: number): Promise<Step[]> {
    const found = await this.#read(id);
    const until = this.#services.clock() + grantLifetime + KEPT_AFTER_GRANT;
    return found ? [this.#records.put(fingerprint(id), found, until)] : [];
  }

  async #read(id: string): Promise<Registration | undefined> {
    if (!isRegistered(id)) return undefined;
    const { keyring, clock } = this.#services;
    const packed = keyring.open(this.#binding, id.slice(PREFIX.length));
    const sealed =
      packed && (JSON.parse(inflateRawSync(Buffer.from(packed, 'base64')).toString()) as Registration);
    if (sealed && clock() < sealed.at + UNUSED_LASTS) return sealed;
    return (await this.#records.read(fingerprint(id)))?.value;
  }
}
