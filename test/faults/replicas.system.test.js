import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { callerOf, reasonOf } from '../support/caller.js';
import { addressesOf, serveGateway, start, startCli } from '../support/cli.js';
import { startRedis } from '../support/redis.js';
import { atEnd, freePort, scratchFolder } from '../support/servers.js';
import { expectSoundTrail, startLoad, update } from './load.js';

const SESSION_BUDGET = 12;

/** Round robin. nginx tries the other replica only for a request that it has not sent yet. */
async function startNginx(replicas) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const file = join(folder, 'nginx.conf');
  writeFileSync(
    file,
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`).join(' ')}
      upstream replicas { ${replicas.map(({ url }) => `server ${new URL(url).host};`).join(' ')} }
      server { listen 127.0.0.1:${port}; location / { proxy_pass http://replicas; proxy_http_version 1.1; } }
    }`,
  );
  start('nginx', ['-e', 'stderr', '-p', folder, '-c', file]);
  const url = `http://127.0.0.1:${port}`;
  await expect.poll(async () => (await fetch(url)).status).toBe(404);
  return url;
}

test.each([
  ['its own path', {}],
  ['an endpoint', { cases: { path: false, prefix: '' }, endpoints: { all: { path: '/mcp' } } }],
])('on %s, a session and its budget outlive one of two replicas behind nginx', async (_, settings) => {
  const redis = await startRedis();
  atEnd(redis.close);
  const shared = {
    ...settings,
    secret: 's'.repeat(32),
    store: { redis: redis.url },
    guards: [
      { name: 'counted', match: { sub: 'root' }, budgets: [{ calls: SESSION_BUDGET, per: 'session' }] },
    ],
  };
  const lost = await serveGateway(shared);
  const kept = await serveGateway(shared, { issuer: lost.issuer, upstream: lost.upstream });
  const url = await startNginx([lost, kept]);
  const root = await callerOf(`${url}/mcp`, lost.root.token).inSession();
  const spend = async (calls) => {
    for (let made = 0; made < calls; made++)
      expect((await root.ask('tools/call', update())).json.result.content[0].text).toBe('done');
  };
  await spend(SESSION_BUDGET / 2);
  expect([lost, kept].map((replica) => replica.records('attempt').length)).toEqual([3, 3]);

  const load = startLoad({ ...lost, url });
  await load.sees('done', 20);
  await lost.running.stop('SIGKILL');
  await spend(SESSION_BUDGET / 2);
  expect(reasonOf(await root.ask('tools/call', update({ forbidden: true })))).toBe('budget_exhausted');
  expect((await root.open('GET')).status).toBe(200);
  await load.sees('done', 20);
  await load.stop();
  const sessions = lost.upstream.calls.map(({ headers }) => headers['mcp-session-id']).filter(Boolean);
  expect(sessions).toEqual(Array(SESSION_BUDGET).fill(sessions[0]));

  lost.running = startCli(['serve', '--config', lost.file]);
  await addressesOf(lost.running);
  for (const { running } of [lost, kept]) expect((await running.stop()).code).toBe(0);
  await expectSoundTrail(lost, kept);
});
