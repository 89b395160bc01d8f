import { DAY } from '../../core/clock.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Actor } from '../../core/principal.ts';
import type { LoginClaims } from '../login/person.ts';

/** What one person has allowed one client, on one device, at one endpoint. */
export interface Grant extends Actor {
  /** It begins with the person's fingerprint, so that their grants lie together. */
  readonly id: string;
  /** What the client calls itself. Nobody has verified it. */
  readonly clientName: string | undefined;
  /** The host or scheme that the code was sent to. */
  readonly returnsTo: string;
  readonly endpoint: string;
  readonly resource: string;
  readonly scope: string;
  readonly createdAt: number;
  readonly refreshedAt: number;
  readonly endsAt: number;
}

/** One record holds all of a grant's state, so one compare-and-set decides each race, and one delete ends it. */
export interface GrantRecord extends Grant {
  /** The OAuth `client_id`. For a registered client, `client` is the name that all of them share. */
  readonly clientId: string;
  readonly claims: LoginClaims;
  /** The identity provider's refresh token, which is this grant's alone. */
  readonly providerToken: string | undefined;
  /** When `grantLifetime` is over. `endsAt` is earlier while the provider does not confirm the claims. */
  readonly limit: number;
  /** How often the provider has been asked again, and until when one replica has the turn to do so. */
  readonly renewals: number;
  readonly renewingUntil?: number | undefined;
  /** The authorization code's request, as oidc-provider stores it. */
  readonly code?: JsonObject;
  readonly isRedeemed: boolean;
  /** The number of the newest refresh token, and when each of the last few was replaced, the latest first. */
  readonly rotations: number;
  readonly rotatedAt: readonly number[];
}

/** How long claims are trusted that the provider cannot be asked about. */
export const UNCONFIRMED_LIFETIME = DAY;

export const personOfGrant = (id: string) => id.slice(0, id.indexOf('.'));

/** What operators and the person may see. */
export function summaryOf(record: GrantRecord): Grant {
  const { id, issuer, sub, email, client, clientName, returnsTo, endpoint, resource, scope } = record;
  const { createdAt, refreshedAt, endsAt } = record;
  return {
    id,
    issuer,
    sub,
    email,
    client,
    clientName,
    returnsTo,
    endpoint,
    resource,
    scope,
    createdAt,
    refreshedAt,
    endsAt,
  };
}

/** Whether the refresh token with this number has been replaced for longer than the grace. */
export function isSpent(
  { rotations, rotatedAt }: GrantRecord,
  number: number,
  now: number,
  grace: number,
): boolean {
  return number < rotations && now >= (rotatedAt[rotations - number - 1] ?? -Infinity) + grace;
}
