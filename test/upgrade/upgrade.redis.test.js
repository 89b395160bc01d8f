import { createClient } from '@redis/client';
import { afterAll } from 'vitest';
import { startRedis } from '../support/redis.js';
import { upgradeSuite } from './upgrade.js';

const redis = await startRedis();
afterAll(() => redis.close());

upgradeSuite('redis', {
  url: redis.url,
  async restore(commands) {
    const client = await createClient({ url: redis.url }).connect();
    for (const command of [['FLUSHALL'], ...commands]) await client.sendCommand(command);
    client.destroy();
  },
});
