import type { Config } from '../config/schema.ts';
import { keyringOf } from '../config/secret.ts';
import type { IdentityServices } from '../identity/services.ts';
import { NO_LOG } from './terminal.ts';

/** For a command that verifies a token. Before the first start there is no generated secret, and it makes none. */
export function identityServices(config: Config): IdentityServices {
  const services = {
    clock: Date.now,
    monotonic: () => performance.now(),
    log: NO_LOG,
    meter: { keyFetch() {} },
  };
  try {
    return { ...services, keyring: keyringOf(config) };
  } catch {
    return services;
  }
}
