import { expect, test } from 'vitest';
import { rpc } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { answerPlainly } from '../support/upstream.js';
import { expectCleanEnd, startLoad, update } from './load.js';
import { dial, headOf, wireCall } from './raw-client.js';

const IN_FLIGHT = 20;
const answer = (call) => (call.message.params.arguments.hang ? undefined : answerPlainly(call));
const hanging = ({ upstream }) =>
  upstream.calls.filter(({ message, closed }) => message.params.arguments.hang && !closed);

/** Nothing of what has gone still counts against the caller, who can have as many calls under way as ever. */
async function expectFullShare(gateway, caller) {
  await expect.poll(() => hanging(gateway).length).toBe(0);
  const answers = Array.from({ length: IN_FLIGHT }, () => caller.ask('tools/call', update({ hang: true })));
  await expect.poll(() => hanging(gateway).length).toBe(IN_FLIGHT);
  for (const call of hanging(gateway)) answerPlainly(call);
  await Promise.all(answers);
}

test('slow and vanishing clients run nothing by halves, keep nothing and hold nobody up', async () => {
  const limits = { headersTimeout: '500ms', requestTimeout: '1s', requestsInFlight: IN_FLIGHT };
  const gateway = await serveGateway({ limits }, { answer });
  const { root } = gateway;
  const load = startLoad(gateway, { workers: 2 });
  // Whole as JSON, but shorter than it was said to be.
  const unfinished = headOf(root, 10_000) + JSON.stringify(rpc('tools/call', update({ forbidden: true })));

  const slow = [
    dial(gateway, ''),
    dial(gateway, 'POST /mcp HTTP/1.1\r\nx-slow: ').drip('a'),
    dial(gateway, unfinished).drip(' '),
    dial(gateway, headOf(root)).drip('1\r\n \r\n'),
    dial(gateway, headOf({ token: 'bad' }, 10_000)).drip(' '),
  ];
  const [halfClosed, reset] = [dial(gateway, unfinished), dial(gateway, unfinished)];
  const waiting = [1, 2].map(() => dial(gateway, wireCall(root, update({ hang: true }))));
  await expect.poll(() => hanging(gateway).length).toBe(2);
  for (const { socket } of [halfClosed, waiting[0]]) socket.end();
  for (const { socket } of [reset, waiting[1]]) socket.resetAndDestroy();

  await expect.poll(() => [...slow, halfClosed, ...waiting].map(({ closed }) => closed)).not.toContain(false);
  await expectFullShare(gateway, root);
  await load.stop();
  expect(Object.keys(load.allowed)).toEqual(['done']);
  await expectCleanEnd(gateway);
});

test('pipelined requests are each judged, and answered in order', async () => {
  const gateway = await serveGateway();
  const { alice, bob } = gateway;
  const forbidden = (caller) => wireCall(caller, update({ forbidden: true }));
  const calls = [
    wireCall(alice, update()),
    forbidden(bob),
    forbidden({ token: 'bad' }),
    wireCall(alice, update()),
  ];
  const client = dial(gateway, calls.join(''));
  await expect.poll(client.statuses).toEqual([200, 403, 401, 200]);
  await expectCleanEnd(gateway);
});

test('pipelined requests whose client vanishes are ended, and give their share back', async () => {
  const gateway = await serveGateway({ limits: { requestsInFlight: IN_FLIGHT } }, { answer });
  const calls = [true, true, false, false].map((hang) => wireCall(gateway.root, update({ hang })));
  const client = dial(gateway, calls.join(''));
  await expect.poll(() => hanging(gateway).length).toBeGreaterThan(0);
  client.socket.resetAndDestroy();
  await expectFullShare(gateway, gateway.root);
  await expectCleanEnd(gateway);
});
