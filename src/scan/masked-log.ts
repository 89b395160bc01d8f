import type { Log } from '../core/log.ts';
import type { Masker } from './masker.ts';

/** A log whose fields hold no credential, whatever a server or a library has quoted in them. */
export function maskedLog(log: Log, masker: Masker): Log {
  const mask = (value: unknown): unknown =>
    typeof value === 'string' ? masker.maskText(value) : Array.isArray(value) ? value.map(mask) : value;
  const at = (level: keyof Log) => (fields: object, message: string) =>
    log[level](
      Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, mask(value)])),
      message,
    );
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
