import { expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf, rpc } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { answerPlainly, resultOf } from '../support/upstream.js';
import { expectSoundTrail, readiness, startLoad, update } from './load.js';
import { dial, headOf, wireCall } from './raw-client.js';

const LARGE = 16 * 2 ** 20;
const resultWith = (text) => ({ content: [{ type: 'text', text }] });
const partOf = ({ message }) => message?.params?.arguments?.part;
const answer = (call) => (partOf(call) ? undefined : answerPlainly(call));

async function arrival({ upstream }, part) {
  const find = () => upstream.calls.find((call) => partOf(call) === part);
  await expect.poll(() => Boolean(find())).toBe(true);
  return find();
}

test('SIGTERM drops readiness, lets all that is under way end well, and exits with 0', async () => {
  const guards = [{ name: 'careful', requireApproval: ['delete_case'] }];
  const gateway = await startWithAdmin(
    { guards, limits: { shutdownTimeout: '25s' } },
    { start: serveGateway, answer },
  );
  const load = startLoad(gateway, { workers: 2 });
  const alice = await gateway.alice.inSession();
  const stream = await alice.open('GET');
  const held = alice.call('delete_case', { forbidden: true });
  const plain = alice.ask('tools/call', update({ part: 'plain' }));
  const opening = alice.open('POST', rpc('tools/call', update({ part: 'sampling' })));
  const sampler = (await arrival(gateway, 'sampling')).stream();
  const sampling = await opening;
  const slow = dial(gateway, wireCall(alice, update({ part: 'large' })), { reading: false });
  (await arrival(gateway, 'large')).result(resultWith('x'.repeat(LARGE)));
  await Promise.all([arrival(gateway, 'plain'), gateway.admin.lena.held(), load.sees('done')]);

  const exited = gateway.running.stop();
  await expect.poll(() => readiness(gateway)).toBe(503);
  await load.sees('shutting_down');
  expect(reasonOf(await held)).toMatch(/approval_pending|shutting_down/);

  (await arrival(gateway, 'plain')).result(resultWith('late'));
  expect((await plain).json.result).toEqual(resultWith('late'));

  sampler.event(rpc('sampling/createMessage', { messages: [], maxTokens: 1 }, 'ask'));
  await expect.poll(() => sampling.messages.length).toBe(1);
  expect((await alice.post(resultOf(sampling.messages[0].id, { model: 'm' }))).status).toBe(202);
  expect(gateway.upstream.last.message).toEqual(resultOf('ask', { model: 'm' }));
  sampler.event(resultOf(sampler.message.id, resultWith('sampled'))).response.end();
  expect((await sampling.finished).json.result).toEqual(resultWith('sampled'));

  // A little at a time, so that the process ends while the last of the answer is still in the kernel.
  const reader = setInterval(() => slow.socket.read(2 ** 18) ?? slow.socket.read(), 2);
  await expect
    .poll(() => slow.closed, { timeout: 20_000 })
    .toBe(true)
    .finally(() => clearInterval(reader));
  expect(JSON.parse(slow.text.split('\r\n\r\n')[1]).result.content[0].text.length).toBe(LARGE);

  expect((await exited).code).toBe(0);
  expect((await stream.finished).ended).toBe(true);
  await load.stop();
  expect(gateway.records('failure')).toEqual([]);
  await expectSoundTrail(gateway);
});

test('service goes on for shutdownDelay, and nothing holds the process beyond shutdownTimeout', async () => {
  const gateway = await serveGateway(
    { limits: { shutdownDelay: '1s', shutdownTimeout: '300ms' } },
    { answer },
  );
  const { alice } = gateway;
  const calls = ['silent', 'streaming'].map((part) => alice.ask('tools/call', update({ part })));
  dial(gateway, wireCall(alice, update({ part: 'unread' })), { reading: false });
  dial(gateway, headOf(alice, 10_000)).drip(' ');
  dial(gateway, 'POST /mcp HTTP/1.1\r\n');
  await arrival(gateway, 'silent');
  (await arrival(gateway, 'streaming')).stream();
  (await arrival(gateway, 'unread')).result(resultWith('x'.repeat(LARGE)));
  await expect.poll(() => gateway.records('success').length).toBe(1);

  const exited = gateway.running.stop();
  await expect.poll(() => readiness(gateway)).toBe(503);
  expect((await alice.ask('tools/call', update())).status).toBe(200);
  expect((await Promise.all(calls)).map(reasonOf)).toEqual(['shutting_down', 'shutting_down']);
  expect((await exited).code).toBe(0);
  expect(gateway.records('failure').map(({ reason }) => reason)).toEqual(['shutting_down', 'shutting_down']);
  await expectSoundTrail(gateway);
});
