import type { Audit } from '../core/audit-entry.ts';
import type { Clock, Monotonic } from '../core/clock.ts';
import type { Keyring } from '../core/keyring.ts';
import type { Log } from '../core/log.ts';
import type { Actor } from '../core/principal.ts';
import type { IssuerOptions } from '../identity/options.ts';
import type { Fetch } from '../net/public-fetch.ts';
import type { Definitions } from '../policy/analysis/candidates.ts';
import type { PinCheck } from '../policy/evaluate/authorize.ts';
import type { Policy } from '../policy/policy.ts';
import type { Journal } from '../store/recovery/journal.ts';
import type { Store } from '../store/store.ts';
import type { Operator } from '../supervision/operator.ts';
import type { LinkTarget } from '../upstream/linked/target.ts';
import type { LoginOptions } from './options.ts';

/** An endpoint, as far as signing in to it goes. */
export interface ProtectedResource {
  readonly name: string;
  readonly resource: string;
  /** What every request needs. */
  readonly scopes: readonly string[];
  readonly members: readonly { readonly name: string; readonly pins: PinCheck | undefined }[];
}

/** What a reload or a control can change. */
export interface SignInSettings {
  readonly policy: Policy;
  readonly endpoints: readonly ProtectedResource[];
  readonly issuers: readonly IssuerOptions[];
  readonly origins: ReadonlySet<string>;
  readonly lock: ReadonlyMap<string, { readonly definitions: Definitions }>;
  readonly help: string | undefined;
  /** The upstreams with `auth.link`, by name. */
  readonly linkTargets: ReadonlyMap<string, LinkTarget>;
  readonly personKey: (actor: Pick<Actor, 'issuer' | 'sub'>) => string;
}

export type SignInEvent =
  | 'login'
  | 'login_failed'
  | 'granted'
  | 'consent_denied'
  | 'refreshed'
  | 'refresh_failed'
  | 'revoked'
  | 'rate_limited';

type LinkEvent = 'linked' | 'link_failed' | 'unlinked' | 'refreshed' | 'refresh_failed';

export interface SignInServices {
  readonly login: LoginOptions;
  /** It is read once, at start: the client's secret and its refresh tokens belong to that issuer. */
  readonly loginAt: Pick<IssuerOptions, 'issuer' | 'ca'>;
  readonly publicUrl: string;
  readonly settings: () => SignInSettings;
  readonly store: Store;
  readonly journal: Pick<Journal, 'setRedo' | 'sync'>;
  readonly fetchClientDocument: Fetch | undefined;
  /** Is called with the grants that any replica has revoked lately. */
  readonly onRevoked: (grants: ReadonlySet<string>) => void;
  readonly audit: Audit;
  readonly operator: Pick<Operator, 'listDecisions'>;
  readonly keyring: Keyring;
  readonly clock: Clock;
  readonly monotonic: Monotonic;
  readonly log: Log;
  readonly meter: { signIn(event: SignInEvent): void; link(upstream: string, event: LinkEvent): void };
}
