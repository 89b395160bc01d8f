import { afterAll } from 'vitest';
import { startRedis } from '../support/redis.js';
import { retrySuite } from './retries.js';
import { onRedis } from './world.js';

const redis = await startRedis();
afterAll(() => redis.close());

retrySuite(onRedis(() => redis.url));
