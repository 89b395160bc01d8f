import type { SecureContextOptions } from 'node:tls';
import type { Actor } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { LinkOptions } from './options.ts';

/** An upstream at which people link accounts. */
export interface LinkTarget extends LinkOptions {
  readonly name: string;
  readonly url: string;
  readonly tls?: SecureContextOptions | undefined;
}

export interface LinkedToken {
  readonly accessToken: string;
}

/** People's tokens, as the way to an upstream needs them. No method rejects. */
export interface LinkedTokens {
  /** A promise only if the store or the provider must be asked. */
  get(actor: Actor, target: LinkTarget): LinkedToken | Refusal | Promise<LinkedToken | Refusal>;
  /** The token, if this replica has a usable one at hand. */
  peek(actor: Actor, target: LinkTarget): LinkedToken | undefined;
  /** The upstream answered 401 to this token. It gives what the caller is to be told. */
  rejected(actor: Actor, target: LinkTarget, accessToken: string): Promise<Refusal>;
  /** The upstream wants these further scopes. It gives what the caller is to be told. */
  lacks(actor: Actor, target: LinkTarget, scopes: readonly string[]): Promise<Refusal>;
}
