import { expect } from 'vitest';
import { generateKey } from '../../src/identity/keys/keys.ts';
import { ADMIN, startWithAdmin } from '../support/admin.js';
import { desktop } from './desktop.js';

export const [LAPTOP, OTHER, AGENT] = [generateKey(), generateKey(), generateKey()];
export const UPSTREAM = 'wrap:laptop/Repo files';

/** The keys `laptop` and `other` report for alice and bob. The key `agent` holds `*`. */
export const reporting =
  (changes = {}) =>
  ({ issuer }) => ({
    roles: { ...ADMIN.roles, wrap: ['gatehouse:report'] },
    keys: {
      laptop: { sha256: LAPTOP.sha256, role: 'wrap', owner: { issuer: issuer.url, sub: 'alice' } },
      other: { sha256: OTHER.sha256, role: 'wrap', owner: { issuer: issuer.url, sub: 'bob' } },
      agent: { sha256: AGENT.sha256, role: 'admin' },
    },
    ...changes,
  });

/** A gateway, and a machine whose wraps report to it. */
export async function underRemoteControl(changes) {
  const gateway = await startWithAdmin(reporting(changes));
  const machine = desktop({ GATEHOUSE_KEY: LAPTOP.key });
  const flags = ['--name', 'Repo files', '--remote-control', gateway.url];
  const runs = () => gateway.admin.vera.items('/runs');
  return {
    gateway,
    machine,
    flags,
    runs,
    start: (...more) => machine.start([...flags, ...more]),
    untilRuns: (states, options) =>
      expect.poll(async () => (await runs()).map(({ state }) => state), options).toEqual(states),
  };
}
