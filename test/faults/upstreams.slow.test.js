import { expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { answerPlainly, notification, sseEvent } from '../support/upstream.js';
import { expectCleanEnd, startLoad, update } from './load.js';
import { dial, wireCall } from './raw-client.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const CHATTER = sseEvent(notification('notifications/message', { data: 'x'.repeat(2 ** 15) }));

function trickle(response, piece) {
  const timer = setInterval(() => response.write(piece), 20);
  response.on('close', () => clearInterval(timer));
}

function pour(response, piece) {
  const more = () => {
    while (!response.destroyed && response.write(piece));
  };
  response.on('drain', more);
  more();
}

/** What the upstream does, and the reason that the client is then given. */
const FAULTS = {
  resets: [({ response }) => response.socket.resetAndDestroy(), 'upstream_unreachable'],
  'resets mid-body': [
    ({ response }) => response.writeHead(200, JSON_TYPE).write('{', () => response.socket?.resetAndDestroy()),
    'upstream_unreachable',
  ],
  'is not HTTP': [({ response }) => response.socket.end('+OK\r\n'), 'upstream_unreachable'],
  hangs: [() => {}, 'upstream_timeout'],
  'trickles JSON': [({ response }) => trickle(response.writeHead(200, JSON_TYPE), ' '), 'upstream_timeout'],
  'trickles a stream': [(call) => trickle(call.stream().response, ': wait\n\n'), 'upstream_timeout'],
  'never ends its JSON': [
    ({ response }) => pour(response.writeHead(200, JSON_TYPE), ' '.repeat(2 ** 16)),
    'upstream_invalid_answer',
  ],
  'never ends an event': [
    (call) => pour(call.stream().response, `data: ${'x'.repeat(2 ** 16)}\n`),
    'upstream_invalid_answer',
  ],
};

test('an upstream that resets, hangs, trickles or never ends fails only its own calls', async () => {
  const answer = (call) => (FAULTS[call.message.params.arguments.fault]?.[0] ?? answerPlainly)(call);
  const limits = { upstreamTimeout: '1500ms', callTimeout: '1500ms', answerSize: '256KiB' };
  const gateway = await serveGateway({ limits }, { answer });
  const load = startLoad(gateway, { workers: 2 });
  await load.sees('done');

  const faults = Object.keys(FAULTS).flatMap((fault) => [fault, fault, fault]);
  const answers = await Promise.all(
    faults.map((fault) => gateway.alice.ask('tools/call', update({ fault }))),
  );
  expect(answers.map((each, at) => [faults[at], reasonOf(each)])).toEqual(
    faults.map((fault) => [fault, FAULTS[fault][1]]),
  );
  await load.sees('done');
  await load.stop();
  expect(Object.keys(load.allowed)).toEqual(['done']);
  await expect.poll(() => gateway.upstream.calls.filter(({ closed }) => !closed).length).toBe(0);
  await expectCleanEnd(gateway);
});

const FRAMINGS = {
  chunked: '200 OK\r\ntransfer-encoding: chunked',
  'with a length': '200 OK\r\ncontent-length: 1000000000',
  'with a length, not kept alive': '200 OK\r\nconnection: close\r\ncontent-length: 1000000000',
  'until the close': '200 OK\r\nconnection: close',
};
const DEATHS = ['end', 'destroy', 'resetAndDestroy'];

test('an upstream that dies while its client is not reading leaves that client an error event', async () => {
  const sockets = [];
  const answer = (call) => {
    const { framing, death } = call.message.params.arguments;
    if (!framing) return answerPlainly(call);
    const { socket } = call.response;
    const entry = { socket, death, flowedAt: performance.now() };
    const piece = framing === 'chunked' ? `${CHATTER.length.toString(16)}\r\n${CHATTER}\r\n` : CHATTER;
    const more = () => {
      entry.flowedAt = performance.now();
      while (socket.writable && socket.write(piece));
    };
    socket
      .on('drain', more)
      .write(`HTTP/1.1 ${FRAMINGS[framing]}\r\ncontent-type: text/event-stream\r\n\r\n`);
    more();
    sockets.push(entry);
  };
  const gateway = await serveGateway({}, { answer });
  const clients = Object.keys(FRAMINGS).flatMap((framing) =>
    DEATHS.map((death) =>
      dial(gateway, wireCall(gateway.alice, update({ framing, death })), { reading: false }),
    ),
  );
  const stalled = () => sockets.filter(({ flowedAt }) => performance.now() - flowedAt > 300);
  await expect.poll(() => stalled().length).toBe(clients.length);
  for (const { socket, death } of sockets) socket[death]();
  expect((await gateway.alice.post(rpc('tools/call', update()))).status).toBe(200);

  for (const { socket } of clients) socket.resume();
  await expect.poll(() => clients.filter(({ text }) => !text.endsWith('\r\n0\r\n\r\n')).length).toBe(0);
  for (const { text } of clients) expect(text.slice(-400)).toContain('"reason":"upstream_');
  await expectCleanEnd(gateway);
});
