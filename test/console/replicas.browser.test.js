import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { makeCertificate } from '../support/certificates.js';
import { startRedis } from '../support/redis.js';
import { atEnd } from '../support/servers.js';
import { HOLDING, link, press, seen, useBrowser, visit } from './browser.js';

const open = useBrowser();

/** Two replicas on one Redis, behind an https proxy that sends each request to the other one. */
async function startReplicas() {
  const redis = await startRedis();
  atEnd(() => redis.close());
  const replicas = [];
  let turn = 0;
  const proxy = createServer(makeCertificate('console'), (incoming, response) => {
    const { method, headers, url } = incoming;
    const forwarded = request(replicas[turn++ % 2].url + url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forwarded.on('error', () => response.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  atEnd(() => proxy.close().closeAllConnections());
  const publicUrl = `https://127.0.0.1:${proxy.address().port}`;
  const config = {
    publicUrl,
    cases: HOLDING,
    secret: randomBytes(32).toString('hex'),
    store: { redis: redis.url },
  };
  const one = await startWithAdmin(config);
  replicas.push(one, await startWithAdmin(config, { issuer: one.issuer, upstream: one.upstream }));
  return replicas;
}

test('approving, pausing and signing out hold on two replicas over https', async () => {
  const [one, two] = await startReplicas();
  const page = await open(`${one.config.publicUrl}/admin#token=${one.admin.root.token}`, {
    ignoreHTTPSErrors: true,
  });
  const call = two.alice.call('delete_case');
  await seen(page, 'The agent is waiting.');
  expect(one.upstream.calls).toEqual([]);
  await press(page, 'Approve');
  expect(reasonOf(await call)).toBeUndefined();
  await seen(page, 'Approved by root@acme.test, and the call went to the server.');

  const statusOn = (each) => each.admin.vera.items('/runs').then(([{ status }]) => status);
  const everywhere = async (status, reason) => {
    await expect.poll(() => Promise.all([one, two].map(statusOn))).toEqual([status, status]);
    for (const each of [one, two]) expect(reasonOf(await each.alice.call('list_cases'))).toBe(reason);
  };
  await visit(page, 'runs');
  await link(page, 'alice@acme.test').click();
  await press(page, 'Pause');
  await everywhere('paused', 'paused');
  expect(one.upstream.calls).toHaveLength(1);
  await press(page, 'Resume', 'Resume agent');
  await everywhere('open', undefined);

  const cookie = (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join('; ');
  const statuses = () =>
    Promise.all(
      [one, two].map(
        async ({ url }) =>
          (await fetch(`${url}/admin/api/me`, { headers: { cookie, 'gatehouse-console': '1' } })).status,
      ),
    );
  expect(await statuses()).toEqual([200, 200]);
  await press(page, 'Sign out');
  await seen(page, 'Sign in to Gatehouse');
  expect(await statuses()).toEqual([401, 401]);
});
