import { afterAll, beforeAll } from 'vitest';
import { startRedis } from '../support/redis.js';
import { approvalSuite } from './approvals.js';
import { budgetSuite } from './budgets.js';
import { cutOffSuite } from './cut-off.js';
import { runSuite } from './runs.js';
import { onRedis } from './world.js';

let redis;
beforeAll(async () => (redis = await startRedis()));
afterAll(() => redis.close());

for (const suite of [budgetSuite, approvalSuite, runSuite, cutOffSuite]) suite(onRedis(() => redis.url));
