import { checkKeys } from '../../config/key-checks.ts';
import type { Config } from '../../config/schema.ts';
import { passed, warned } from './report.ts';
import type { Section } from './report.ts';

/** The config has loaded, so all that can be wrong with a key is that its time is up. */
export function checkKeyLifetimes(config: Config): Section[] {
  if (!config.keys) return [];
  const findings = Array.from(checkKeys(config, Date.now()), ({ message, fix = '' }) =>
    warned('lifetime', message, 'more than a week left', fix),
  );
  return [{ subject: 'keys', findings: [passed('listed', Object.keys(config.keys)), ...findings] }];
}
