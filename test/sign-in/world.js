import { createGatehouse } from '../../src/app.ts';
import { ADMIN, STAFF, withAdmin } from '../support/admin.js';
import { baseConfig, handleOn, PEOPLE, surroundings } from '../support/gateway.js';
import { startOidc } from '../support/oidc.js';
import { atEnd, freePort } from '../support/servers.js';
import { plainBrowser } from './browser.js';

export const LOGIN = { clientId: 'gatehouse-login', clientSecret: 'the login secret' };

/**
 * A gateway whose `login` is at a provider that, like Entra ID, has no registration and rejects `resource`. That is
 * its first issuer, and the second gives the tokens of `gateway.alice` and `gateway.admin`. `changes` are laid over
 * the config. `options` are those of `surroundings` and `createGatehouse`, and `provider` those of `startOidc`.
 */
export async function startWithLogin(changes = {}, { provider, refreshes = true, ...options } = {}) {
  const port = await freePort();
  const publicUrl = `http://127.0.0.1:${port}`;
  const client = {
    client_id: LOGIN.clientId,
    client_secret: LOGIN.clientSecret,
    token_endpoint_auth_method: 'client_secret_post',
    grant_types: ['authorization_code', ...(refreshes ? ['refresh_token'] : [])],
    redirect_uris: [`${publicUrl}/oauth/callback`],
  };
  const accounts = structuredClone({ ...PEOPLE, ...STAFF });
  const oidc = await startOidc({
    clients: [client],
    accounts,
    registration: false,
    resources: false,
    ...provider,
  });
  const world = await surroundings(options);
  const issuer = [oidc.url, world.issuer.url];
  const configWith = ({ rules = ADMIN.rules, login, ...given }) =>
    baseConfig(world, {
      ...ADMIN,
      publicUrl,
      listen: { port },
      issuers: issuer.map((url) => ({ issuer: url })),
      rules: rules.map((rule) => ({ ...rule, match: { issuer, ...rule.match } })),
      login: { ...LOGIN, ...login },
      ...given,
    });

  /** Starts the gateway again, or with another `listen` and `dataDir`, a replica of it. */
  async function start(more) {
    const config = configWith({ ...changes, ...more });
    const logs = [];
    const logAt = (level) => (fields, msg) => logs.push({ level, msg, ...fields });
    const log = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, logAt(level)]));
    const gatehouse = await createGatehouse(config, { log, ...options });
    atEnd(() => gatehouse.close());
    const addresses = await gatehouse.listen();
    const gateway = await withAdmin(await handleOn({ ...world, dataDir: config.dataDir }, config, addresses));
    return Object.assign(gateway, {
      oidc,
      publicUrl,
      logs,
      start,
      close: () => gatehouse.close(),
      reload: (next) => gatehouse.reload(configWith({ ...changes, ...next })),
      browser: () => plainBrowser({ [publicUrl]: addresses.url, [oidc.url]: oidc.url }),
    });
  }
  return start();
}
