import type { AdapterPayload } from 'oidc-provider';
import type { Grants } from '../grants/grants.ts';
import type { Renewals } from '../grants/renewals.ts';
import type { Tickets } from '../grants/tickets.ts';
import type { Login } from '../login/login.ts';
import type { ProviderLogin } from '../login/provider.ts';
import type { AuthorizationServerOptions } from '../options.ts';
import type { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';
import type { Registrations } from './clients.ts';

/** An authorization request that oidc-provider has accepted. It travels in a cookie until someone has logged in. */
export interface AuthorizationRequest {
  readonly interaction: AdapterPayload;
  readonly clientName?: string | undefined;
  /** The login that was made for this request. It is there only until the person decides. */
  readonly login?: ProviderLogin | undefined;
}

/** What the parts of the authorization server share. */
export interface ServerContext {
  readonly options: AuthorizationServerOptions;
  readonly services: SignInServices;
  readonly login: Login;
  readonly tickets: Tickets;
  readonly grants: Grants;
  readonly renewals: Renewals;
  readonly registrations: Registrations;
  /** By the interaction's uid. */
  readonly requests: SealedRecords<AuthorizationRequest>;
}
