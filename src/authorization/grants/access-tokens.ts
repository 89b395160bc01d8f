import { issuedAudience } from '../../core/bearer.ts';
import { SECOND } from '../../core/clock.ts';
import { principalKey } from '../../core/principal.ts';
import type { Token } from '../../identity/access-token.ts';
import { TokenFault } from '../../identity/faults.ts';
import { isStoreError } from '../../supervision/records.ts';
import { SignInFailure } from '../failure.ts';
import type { Login } from '../login/login.ts';
import type { SignInServices } from '../services.ts';
import type { Grants } from './grants.ts';
import { VERDICT_LASTS } from './revocations.ts';
import type { Tickets } from './tickets.ts';

interface AccessTokenParts {
  readonly tickets: Tickets;
  readonly grants: Grants;
  readonly login: Login;
}

/** Checks one of the gateway's own access tokens against its grant. `Tokens` caches the verdict, as it does any other. */
export async function verifyAccessToken(
  bearer: string,
  { tickets, grants, login }: AccessTokenParts,
  { clock, monotonic }: SignInServices,
): Promise<Token | TokenFault> {
  const ticket = tickets.open('access', bearer);
  if (!ticket) return new TokenFault('not_issued', 'another seal', 'an access token of this gateway');
  if (clock() >= ticket.expiresAt)
    return new TokenFault('expired', new Date(ticket.expiresAt), 'a later time');
  const lapsesAt = monotonic() + VERDICT_LASTS;
  const stored = await grants.read(ticket.grant).catch((error: unknown) => {
    if (!isStoreError(error)) throw error;
    return new TokenFault('grant_unavailable', 'no answer', 'the grant');
  });
  if (stored instanceof TokenFault) return stored;
  const grant = stored?.value;
  const person = grant && login.personFrom(grant.claims);
  if (!grant || !person || person instanceof SignInFailure || principalKey(person) !== principalKey(grant))
    return new TokenFault('grant_ended', 'no grant that holds', ticket.grant);

  const { id, client, resource } = grant;
  const { scope, id: tokenId } = ticket;
  const expiresAt = Math.min(ticket.expiresAt, grant.endsAt);
  const own = {
    aud: resource,
    client_id: client ?? null,
    scope,
    jti: tokenId,
    exp: Math.floor(expiresAt / SECOND),
  };
  const claims = { ...person.claims, ...own };
  const { revocations } = grants;
  return {
    identity: { ...person, client, scopes: scope.split(' '), claims, tokenId },
    audiences: [issuedAudience(resource)],
    expiresAt,
    size: JSON.stringify(claims).length,
    grant: id,
    isCurrent(at) {
      const now = monotonic();
      return at < expiresAt && now < lapsesAt && revocations.isSurelyLive(id, now);
    },
  };
}
