import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startRedis } from '../support/redis.js';
import { scratchFolder } from '../support/servers.js';
import { callerWith, registered, startServer, statusWith } from './client.js';
import { raceTests } from './races.js';

let redis;
beforeAll(async () => (redis = await startRedis()));
afterAll(() => redis.close());

async function startReplicas(changes, options) {
  await redis.command('FLUSHALL');
  const one = await startServer({ store: { redis: redis.url }, secret: randomUUID(), ...changes }, options);
  return [one, await one.start({ listen: { port: 0 }, dataDir: scratchFolder() })];
}

raceTests(startReplicas);

test('a replica that cannot hear of revocations refuses the tokens that it had cached, until it can', async () => {
  const [one] = await startReplicas();
  const tokens = await (await registered(one)).signIn('bob');
  const ping = async () => (await callerWith(one, tokens).ask('ping')).status;
  expect(await ping()).toBe(200);
  await redis.kill();
  await expect.poll(ping).toBe(503);
  await redis.start();
  await expect.poll(() => statusWith(one, tokens)).toBe(200);
});
