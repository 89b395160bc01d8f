import type { IncomingMessage, ServerResponse } from 'node:http';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { fastifyCookie } from '@fastify/cookie';
import type { SerializeOptions } from '@fastify/cookie';
import { SECOND } from '../core/clock.ts';
import type { Clock } from '../core/clock.ts';
import type { Keyring } from '../core/keyring.ts';

export interface CookieServices {
  readonly publicUrl: string;
  readonly keyring: Keyring;
  readonly clock: Clock;
}

/** Whose cookie it is, with its path on plain http. One area's cookie opens as nothing in the other. */
const AREAS = { console: '/admin', login: '/' };
/** A browser need keep only 4096 bytes of a cookie, name and attributes included (RFC 6265 section 6.1). */
const PART_LENGTH = 3900;
/** All parts must fit in the 64 KiB of headers that the server reads, beside a pasted token. */
const MAX_PARTS = 6;

export const cookiesOf = ({ headers }: IncomingMessage) => fastifyCookie.parse(headers.cookie ?? '');

/** A value that the browser keeps but cannot read or change, and that any replica can open. */
export class SealedCookie<Value extends { readonly endsAt: number }> {
  readonly #names: string[];
  readonly #binding: string;
  readonly #attributes: SerializeOptions;
  readonly #services: CookieServices;

  constructor(area: keyof typeof AREAS, name: string, sameSite: 'strict' | 'lax', services: CookieServices) {
    this.#services = services;
    const secure = services.publicUrl.startsWith('https:');
    // The prefix keeps a sibling domain from planting a session. It needs https and the root path.
    const prefix = secure ? '__Host-' : '';
    this.#names = Array.from({ length: MAX_PARTS }, (_, index) => `${prefix}gatehouse-${name}-${index}`);
    this.#binding = `${area} cookie 1 ${name} ${services.publicUrl}`;
    this.#attributes = { httpOnly: true, secure, sameSite, path: secure ? '/' : AREAS[area] };
  }

  read(request: IncomingMessage): Value | undefined {
    const { keyring, clock } = this.#services;
    const cookies = cookiesOf(request);
    const parts = this.#names.map((name) => cookies[name] ?? '');
    // A request from another site shows no strict cookies, so it leaves the later parts of a longer value behind.
    const last = parts.findIndex((part) => part.length < PART_LENGTH);
    const packed = keyring.open(this.#binding, parts.slice(0, last + 1 || MAX_PARTS).join(''));
    if (packed === undefined) return undefined;
    const value = JSON.parse(inflateRawSync(Buffer.from(packed, 'base64')).toString()) as Value;
    return value.endsAt > clock() ? value : undefined;
  }

  /** Gives the length of what it wrote, or 0 if the value is over `limit`, which a browser could not send back. */
  write(response: ServerResponse, value: Value, limit = MAX_PARTS * PART_LENGTH): number {
    const { keyring, clock } = this.#services;
    const sealed = keyring.seal(this.#binding, deflateRawSync(JSON.stringify(value)).toString('base64'));
    if (sealed.length > limit) return 0;
    this.#set(response, sealed, Math.ceil((value.endsAt - clock()) / SECOND));
    return sealed.length;
  }

  clear(response: ServerResponse): void {
    this.#set(response, '', 0);
  }

  #set(response: ServerResponse, sealed: string, seconds: number): void {
    const held = cookiesOf(response.req);
    for (const [index, name] of this.#names.entries()) {
      const part = sealed.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH);
      const attributes = { ...this.#attributes, maxAge: part ? seconds : 0 };
      if (part || name in held)
        response.appendHeader('set-cookie', fastifyCookie.serialize(name, part, attributes));
    }
  }
}
