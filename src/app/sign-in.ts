import { issuerOfClient } from '../authorization/options.ts';
import type { SignInServices } from '../authorization/services.ts';
import type { SignIn } from '../authorization/sign-in.ts';
import type { Config } from '../config/schema.ts';
import type { Gate } from '../gate/gate.ts';
import { FAULTS } from '../identity/faults.ts';
import type { ConfigManager } from './config-manager.ts';

type SignInParts = Omit<SignInServices, 'login' | 'loginAt' | 'publicUrl' | 'settings'>;

export function loginIssuerOf({ login, issuers }: Config): SignInServices['loginAt'] | undefined {
  const found = issuerOfClient(login, issuers);
  return found && { issuer: found.issuer, ca: found.ca };
}

/** Ends the streams and calls of revoked grants, held or running, and those whose bodies are still arriving. */
export function endRequestsOf(grants: ReadonlySet<string>, gate: Gate, manager: ConfigManager): void {
  manager.invalidate();
  for (const request of gate.requests.all)
    if (grants.has(request.context.token.grant ?? '')) request.abort(FAULTS.grant_ended.refusal);
}

/** Loads and builds what `login` turns on. Nothing, where the config has none. */
export async function createSignIn(manager: ConfigManager, parts: SignInParts): Promise<SignIn | undefined> {
  const { config } = manager.loaded;
  const { login, publicUrl } = config;
  const loginAt = loginIssuerOf(config);
  if (!login || !loginAt) return undefined;
  const settings = () => {
    const { policy, endpoints, origins, routes, tokens } = manager.current;
    const { lock, config: now } = manager.loaded;
    return {
      policy,
      endpoints: [...endpoints.values()],
      origins,
      lock,
      issuers: now.issuers,
      help: now.help,
      linkTargets: new Map(
        routes
          .values()
          .flatMap(({ name, upstream: { linkTarget } }) => (linkTarget ? [[name, linkTarget] as const] : [])),
      ),
      personKey: tokens.personKey.bind(tokens),
    };
  };
  const { buildSignIn } = await import('../authorization/sign-in.ts');
  return buildSignIn(config.authorizationServer, { ...parts, login, loginAt, publicUrl, settings });
}
