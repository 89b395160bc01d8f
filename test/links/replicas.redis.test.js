import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { startRedis } from '../support/redis.js';
import { scratchFolder } from '../support/servers.js';
import { callTool, startLinking, whoami } from './world.js';

let redis;
beforeAll(async () => (redis = await startRedis()));
afterAll(() => redis.close());

test('fifty calls on two replicas cause one refresh at a provider that revokes on reuse, and an unlink reaches both', async () => {
  const one = await startLinking({ store: { redis: redis.url }, secret: randomUUID() });
  const two = await one.start({ listen: { port: 0 }, dataDir: scratchFolder() });
  await one.link('alice');
  const callers = [await one.person('alice'), await two.person('alice')];
  for (const refreshes of [1, 2]) {
    one.clock.advance(601_000);
    const seen = await Promise.all(Array.from({ length: 50 }, (_, index) => whoami(callers[index % 2])));
    expect([new Set(seen), one.hosted.refreshes()]).toEqual([new Set(['a-cat']), refreshes]);
  }
  await (await one.browser().openAs('alice', one.address)).press('Unlink');
  one.clock.advance(1000);
  expect(reasonOf(await callTool(callers[1]))).toBe('link_required');
});
