import type { Usage } from '../limits/lease.ts';
import { senderOf } from './context.ts';
import type { RequestContext } from './context.ts';

interface FreshToken {
  readonly authorization: string;
  readonly expiresAt: number;
}

/** A stream stays with its own grant, so that revoking that ends it. */
const keyOf = ({ endpoint, access, token }: RequestContext) =>
  `${endpoint.path} ${token.grant} ${access.principal.client}`;

/**
 * The longest-lived token of each client whose principal has a stream open. Clients do not open
 * `subscriptions/listen` again by themselves, so it must be able to outlive the token that opened it.
 */
export class FreshTokens {
  readonly #byPrincipal = new WeakMap<Usage, Map<string, FreshToken>>();

  note(context: RequestContext): void {
    const { lease, token } = context;
    if (lease.user.streams === 0) return;
    const tokens = this.#byPrincipal.getOrInsertComputed(lease.user, () => new Map());
    const key = keyOf(context);
    if (token.expiresAt > (tokens.get(key)?.expiresAt ?? 0)) tokens.set(key, senderOf(context));
  }

  /** The `Authorization` of a later token of the same principal and client, on the same endpoint. */
  after(context: RequestContext): string | undefined {
    const fresh = this.#byPrincipal.get(context.lease.user)?.get(keyOf(context));
    return fresh && fresh.expiresAt > context.token.expiresAt ? fresh.authorization : undefined;
  }
}
