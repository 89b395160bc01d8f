import { createInstance } from './app/instance.ts';
import type { GatehouseOptions, Instance } from './app/instance.ts';
import { loadConfig, loadConfigFile, reloadConfigFile } from './config/load.ts';
import type { ConfigInput } from './config/schema.ts';

export type { AuditRecord } from './audit/record.ts';
export { ConfigError } from './config/load.ts';
export type { Principal } from './core/principal.ts';
export type { CallAnswer, Decision } from './gate/services.ts';
export type { ConfigInput, GatehouseOptions };

export interface Gatehouse extends Pick<Instance, 'listen' | 'close'> {
  /** Puts another config in force, or the first one again. If it is invalid, this rejects and the old one stays. */
  reload(config?: ConfigInput | string): Promise<{ needRestart: string[] }>;
}

/**
 * Builds a gateway from a config, or from the path of a config file. Nothing listens until `listen()`.
 * An invalid config rejects with a `ConfigError`.
 */
export async function createGatehouse(
  config: ConfigInput | string,
  options: GatehouseOptions = {},
): Promise<Gatehouse> {
  const loaded = typeof config === 'string' ? loadConfigFile(config) : loadConfig(config);
  const instance = await createInstance(loaded, options);
  return {
    listen: () => instance.listen(),
    close: () => instance.close(),
    reload: (next = config) =>
      instance.reload(() => (typeof next === 'string' ? reloadConfigFile(next) : loadConfig(next))),
  };
}
