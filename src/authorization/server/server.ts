import type { FastifyInstance } from 'fastify';
import type { Token } from '../../identity/access-token.ts';
import type { TokenFault } from '../../identity/faults.ts';
import { verifyAccessToken } from '../grants/access-tokens.ts';
import { Grants } from '../grants/grants.ts';
import { Renewals } from '../grants/renewals.ts';
import { Tickets } from '../grants/tickets.ts';
import type { Login } from '../login/login.ts';
import type { AuthorizationServerOptions } from '../options.ts';
import { addSignedInClients } from '../pages/clients.ts';
import type { Pages } from '../pages/pages.ts';
import { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';
import { Registrations } from './clients.ts';
import { addConsent } from './consent.ts';
import type { ServerContext } from './parts.ts';
import { createProvider } from './provider.ts';
import { addProviderRoutes } from './routes.ts';

/** The gateway as the OAuth server of its own endpoints. */
export class AuthorizationServer {
  readonly grants: Grants;
  readonly #context: ServerContext;

  constructor(options: AuthorizationServerOptions, login: Login, services: SignInServices) {
    const grants = (this.grants = new Grants(options, services));
    this.#context = {
      options,
      services,
      login,
      grants,
      tickets: new Tickets(services.keyring, services.publicUrl),
      renewals: new Renewals(grants, login, services),
      registrations: new Registrations(services),
      requests: new SealedRecords('oauth/requests/', services),
    };
  }

  start(): Promise<void> {
    return this.grants.revocations.poll();
  }

  addRoutes(server: FastifyInstance, pages: Pages): void {
    const provider = createProvider(this.#context, pages);
    addConsent(provider, pages, this.#context);
    addProviderRoutes(server, provider, pages, this.#context);
    addSignedInClients(pages, this.grants, this.#context.services);
  }

  verify(bearer: string): Promise<Token | TokenFault> {
    return verifyAccessToken(bearer, this.#context, this.#context.services);
  }

  async close(): Promise<void> {
    await this.#context.renewals.close();
    await this.grants.revocations.close();
  }
}
