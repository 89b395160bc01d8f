// Makes the fixtures of the upgrade tests, by running a built checkout of a release and killing it:
//   RELEASE=../gatehouse-0.1.0 npx vitest run --config test/upgrade/record.config.js
import { globSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createClient } from '@redis/client';
import { expect, test } from 'vitest';
import { outcomeOf } from '../bounds/world.js';
import { addressesOf, start } from '../support/cli.js';
import { PEOPLE } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { atEnd } from '../support/servers.js';
import { createDeployment, pack } from './deployment.js';

const release = resolve(process.env.RELEASE);
const { version } = JSON.parse(readFileSync(join(release, 'package.json'), 'utf8'));

test.each(['sqlite', 'redis'])('records what the release leaves in %s', async (store) => {
  const redis = store === 'redis' ? await startRedis() : undefined;
  atEnd(() => redis?.close());
  const { folder, file, upstream, connect } = await createDeployment({ redis: redis?.url });
  const run = (command) =>
    start(process.execPath, [join(release, 'dist/cli/main.js'), command, '--config', file]);
  const pinned = await run('pin').exited;
  expect(pinned.code, pinned.stderr).toBe(0);
  const serving = run('serve');
  const gateway = await connect(await addressesOf(serving));
  const { admin } = gateway;

  const stopped = await (await gateway.as({ ...PEOPLE.bob, client_id: 'runaway' })).inSession();
  await admin.otto.stop((await admin.otto.waitFor('/runs'))[0]);
  await admin.otto.control('pause-batch', { match: { client: 'batch' }, paused: true });
  await admin.otto.control('no-exports', { match: { sub: 'bob' }, denyTools: ['export_*'] });

  const alice = await gateway.alice.inSession();
  for (const tool of ['list_cases', 'list_cases', 'update_case', 'export_cases'])
    expect(outcomeOf(await alice.call(tool))).toBe('ran');
  const upstreamSession = upstream.calls.at(-1).headers['mcp-session-id'];
  const hold = async (id) => {
    await alice.call('delete_case', { id });
    return admin.lena.held();
  };
  await admin.lena.approve(await hold('used'));
  expect(outcomeOf(await alice.call('delete_case', { id: 'used' }))).toBe('ran');
  await admin.lena.approve(await hold('approved'));
  await admin.lena.deny(await hold('denied'), 'Not that one.');
  await hold('pending');
  await expect.poll(() => admin.otto.items('/runs')).toMatchObject([{ calls: 10 }, { state: 'stopped' }]);

  upstream.answer = () => {};
  alice.call('wait').catch(() => {});
  await expect.poll(() => upstream.calls.at(-1).message.params.name).toBe('wait');
  await serving.stop('SIGKILL');

  const client = { killedAt: Date.now(), session: alice.session, upstreamSession, stopped: stopped.session };
  writeFileSync(join(folder, 'client.json'), JSON.stringify(client));
  if (redis) writeFileSync(join(folder, 'redis.json'), JSON.stringify(await dump(redis.url)));
  const left = globSync(['dataDir/**', '*.json', 'gatehouse.lock'], { cwd: folder });
  const fixture = join(import.meta.dirname, version, store);
  rmSync(fixture, { recursive: true, force: true });
  pack(
    folder,
    fixture,
    left.filter((name) => statSync(join(folder, name)).isFile()),
  );
});

/** Every key, as the command that makes it again. Unlike an RDB file, any Redis or Valkey takes these. */
async function dump(url) {
  const client = await createClient({ url, RESP: 2 }).connect();
  atEnd(() => client.destroy());
  const commands = {
    string: async (key) => ['SET', key, await client.get(key)],
    hash: async (key) => ['HSET', key, ...Object.entries(await client.hGetAll(key)).flat()],
    zset: async (key) => [
      'ZADD',
      key,
      ...(await client.zRangeWithScores(key, 0, -1)).flatMap(({ score, value }) => [String(score), value]),
    ],
  };
  return Promise.all((await client.keys('*')).map(async (key) => commands[await client.type(key)](key)));
}
