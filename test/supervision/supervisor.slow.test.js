import { describe, expect, it } from 'vitest';
import { createPlace } from '../store/place.js';
import { approvalSuite } from './approvals.js';
import { chargeSuite } from './charges.js';
import { charge, createFleet, HELD, outcome, settings } from './fleet.js';
import { runSuite } from './runs.js';

const newFleet = (...given) => createFleet(createPlace(), ...given);

for (const suite of [chargeSuite, approvalSuite, runSuite]) suite(newFleet);

describe('the wait for an approval', () => {
  it('is 45s, or the timeout if that is shorter, and never more', () => {
    expect(settings({}).approvals.wait).toBe(45_000);
    expect(settings({ approvals: { timeout: '5s' } }).approvals.wait).toBe(5000);
    expect(() => settings({ approvals: { wait: '11m' } })).toThrow('must not exceed timeout');
  });

  it('ends in expiry when it is as long as the timeout', async () => {
    const supervisor = await newFleet({}, { clock: Date.now }).start();
    supervisor.configure(settings({ approvals: { timeout: '50ms' } }));
    expect(outcome(await charge(supervisor, HELD))).toBe('approval_expired');
  });
});
