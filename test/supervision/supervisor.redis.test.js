import { afterAll, beforeAll, expect, it } from 'vitest';
import { createPlace } from '../store/place.js';
import { startRedis } from '../support/redis.js';
import { approvalSuite } from './approvals.js';
import { chargeSuite } from './charges.js';
import { budget, caller, charge, createFleet, outcome } from './fleet.js';
import { runSuite } from './runs.js';

let redis;
beforeAll(async () => (redis = await startRedis()));
afterAll(() => redis.close());

for (const suite of [chargeSuite, approvalSuite, runSuite]) {
  suite((...given) => createFleet(createPlace({ redis: redis.url }), ...given));
}

it('invents no run to escape a budget while Redis is down', async () => {
  const fleet = createFleet(createPlace({ redis: redis.url }));
  const [first, late] = await fleet.pair();
  const obligations = { budgets: [budget(1, 'session')] };
  await charge(first, obligations);
  await redis.kill();
  const run = await late.touchRun(caller, undefined);
  expect(outcome(await charge(late, obligations, { run }))).toBe('store_unavailable');
  await redis.start();
  await expect.poll(async () => outcome(await charge(late, obligations, { run }))).toBe('budget_exhausted');
});
