import { randomBytes } from 'node:crypto';
import { ISSUED_PREFIX } from '../../core/bearer.ts';
import type { Keyring } from '../../core/keyring.ts';

interface TicketFields {
  readonly code: { readonly grant: string };
  readonly refresh: { readonly grant: string; readonly scope: string; readonly rotations: number };
  readonly access: { readonly grant: string; readonly scope: string; readonly expiresAt: number };
}

export type TicketKind = keyof TicketFields;
export type Ticket<Kind extends TicketKind> = TicketFields[Kind] & { readonly id: string };

/**
 * Codes and tokens are seals that name their grant. So none is stored, a forged one costs no lookup, and a
 * refresh token is known as spent for as long as its grant lasts.
 */
export class Tickets {
  readonly #keyring: Keyring;
  readonly #issuer: string;

  constructor(keyring: Keyring, issuer: string) {
    this.#keyring = keyring;
    this.#issuer = issuer;
  }

  issue<Kind extends TicketKind>(kind: Kind, fields: TicketFields[Kind]): string {
    const text = JSON.stringify({ ...fields, id: randomBytes(16).toString('base64url') });
    return `${ISSUED_PREFIX}${kind}.${this.#keyring.seal(this.#binding(kind), text)}`;
  }

  open<Kind extends TicketKind>(kind: Kind, ticket: unknown): Ticket<Kind> | undefined {
    const prefix = `${ISSUED_PREFIX}${kind}.`;
    if (typeof ticket !== 'string' || !ticket.startsWith(prefix)) return undefined;
    const text = this.#keyring.open(this.#binding(kind), ticket.slice(prefix.length));
    return text === undefined ? undefined : (JSON.parse(text) as Ticket<Kind>);
  }

  /** The grant that a request to the token or revocation endpoint is about, unless the request is a stranger's. */
  grantNamedIn({
    grant_type: type,
    code,
    refresh_token: refresh,
    token,
  }: Readonly<Record<string, unknown>>): string | undefined {
    if (type === 'authorization_code') return this.open('code', code)?.grant;
    if (type === 'refresh_token') return this.open('refresh', refresh)?.grant;
    return (this.open('refresh', token) ?? this.open('access', token))?.grant;
  }

  #binding(kind: TicketKind): string {
    return `ticket 1 ${kind} ${this.#issuer}`;
  }
}
