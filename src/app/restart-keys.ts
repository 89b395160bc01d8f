import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/schema.ts';

/** The settings that are read once, at start. */
const FIXED = [
  'publicUrl',
  'listen',
  'ops',
  'dataDir',
  'secret',
  'store',
  'log',
  'admin',
  'login',
  'authorizationServer',
  'audit.sink',
  'audit.sync',
  'audit.rotateAt',
  'limits.headersTimeout',
  'limits.requestTimeout',
];

type Tree = Record<string, unknown>;

/** `next`, but with the running values of the settings that need a restart, and the names of those that differ. */
export function keepFixedSettings(running: Config, next: Config): { config: Config; needRestart: string[] } {
  const config = { ...next, audit: { ...next.audit }, limits: { ...next.limits } };
  const needRestart = FIXED.filter((name) => {
    const [key = '', section] = name.split('.').reverse();
    const [from, to] = [running, config].map((each) => (section ? (each as Tree)[section] : each) as Tree);
    if (!from || !to || isDeepStrictEqual(from[key], to[key])) return false;
    to[key] = from[key];
    return true;
  });
  return { config, needRestart };
}
