import type { FastifyInstance } from 'fastify';
import { addLinkPages } from './links/link-pages.ts';
import { buildLinking } from './links/linking.ts';
import type { Linking } from './links/linking.ts';
import { Login } from './login/login.ts';
import type { AuthorizationServerOptions } from './options.ts';
import { addPages } from './routes.ts';
import type { AuthorizationServer } from './server/server.ts';
import type { SignInServices } from './services.ts';

/** All that `login` turns on. Nothing under this folder but its options is loaded without it. */
export interface SignIn {
  readonly login: Login;
  readonly linking: Linking;
  /** Absent without `authorizationServer`. */
  readonly server: AuthorizationServer | undefined;
  addRoutes(scope: FastifyInstance): Promise<void>;
  close(): Promise<void>;
}

export async function buildSignIn(
  options: AuthorizationServerOptions | undefined,
  services: SignInServices,
): Promise<SignIn> {
  const login = new Login(services);
  const server =
    options && new (await import('./server/server.ts')).AuthorizationServer(options, login, services);
  const linking = buildLinking(services);
  return {
    login,
    linking,
    server,
    async addRoutes(scope) {
      const pages = await addPages(scope, login, services);
      addLinkPages(scope, pages, linking.links, services);
      server?.addRoutes(scope, pages);
    },
    async close() {
      await Promise.all([server?.close(), linking.close()]);
      await login.provider.close();
    },
  };
}
