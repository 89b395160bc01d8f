import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { CookieSerializeOptions } from '@fastify/cookie';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { SECOND } from '../../core/clock.ts';
import type { AdminServices } from '../services.ts';

/** A browser need keep only 4096 bytes of a cookie, name and attributes included (RFC 6265 section 6.1). */
const PART_LENGTH = 3900;
/** All parts must fit in the 64 KiB of headers that the server reads, beside a pasted token. */
const MAX_PARTS = 6;

/** A value that the browser keeps but cannot read or change, and that any replica can open. */
export class SealedCookie<Value extends { readonly endsAt: number }> {
  readonly #names: string[];
  readonly #binding: string;
  readonly #attributes: CookieSerializeOptions;
  readonly #services: Pick<AdminServices, 'publicUrl' | 'keyring' | 'clock'>;

  constructor(
    name: string,
    sameSite: 'strict' | 'lax',
    services: Pick<AdminServices, 'publicUrl' | 'keyring' | 'clock'>,
  ) {
    this.#services = services;
    const secure = services.publicUrl.startsWith('https:');
    // The prefix keeps a sibling domain from planting a session. It needs https and the root path.
    const prefix = secure ? '__Host-' : '';
    this.#names = Array.from({ length: MAX_PARTS }, (_, index) => `${prefix}gatehouse-${name}-${index}`);
    this.#binding = `console cookie 1 ${name} ${services.publicUrl}`;
    this.#attributes = { httpOnly: true, secure, sameSite, path: secure ? '/' : '/admin' };
  }

  read({ cookies }: FastifyRequest): Value | undefined {
    const { keyring, clock } = this.#services;
    const packed = keyring.open(this.#binding, this.#names.map((name) => cookies[name] ?? '').join(''));
    if (packed === undefined) return undefined;
    const value = JSON.parse(inflateRawSync(Buffer.from(packed, 'base64')).toString()) as Value;
    return value.endsAt > clock() ? value : undefined;
  }

  /** False if the value is too large for a browser to send back. */
  write(reply: FastifyReply, value: Value): boolean {
    const { keyring, clock } = this.#services;
    const sealed = keyring.seal(this.#binding, deflateRawSync(JSON.stringify(value)).toString('base64'));
    if (sealed.length > MAX_PARTS * PART_LENGTH) return false;
    this.#set(reply, sealed, Math.ceil((value.endsAt - clock()) / SECOND));
    return true;
  }

  clear(reply: FastifyReply): void {
    this.#set(reply, '', 0);
  }

  #set(reply: FastifyReply, sealed: string, maxAge: number): void {
    for (const [index, name] of this.#names.entries()) {
      const part = sealed.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH);
      if (part) reply.setCookie(name, part, { ...this.#attributes, maxAge });
      else if (name in reply.request.cookies) reply.clearCookie(name, this.#attributes);
    }
  }
}
