import { once } from 'node:events';
import { request } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { atEnd, freePort } from '../support/servers.js';
import { answerPlainly, notification, resultOf, sseEvent } from '../support/upstream.js';

const CALL = rpc('tools/call', { name: 'list_cases' }, 1);
const PROGRESS = notification('notifications/progress', { progress: 1 });
const streaming = { answer: (exchange) => exchange.stream() };

/** A gateway whose clock the test can put forward. */
async function startInTime(changes, options) {
  let ahead = 0;
  const gateway = await startGateway(changes, { ...options, clock: () => Date.now() + ahead });
  return { ...gateway, pass: (ms) => (ahead += ms) };
}

test('any framing, split at every byte, gives the same events', async () => {
  const { bob, upstream } = await startGateway({}, streaming);
  const answer = await bob.open('POST', CALL);
  const framed = `\uFEFFretry: 250\r\rid:first\r\n\r\n:note\ndata:{"jsonrpc":"2.0",\r\ndata: "method":"é"}\rid: second\n\ndata: ${JSON.stringify(resultOf(1, {}))}\r\r`;
  for (const byte of Buffer.from(framed)) {
    upstream.last.response.write(Buffer.of(byte));
    await nextTurn();
  }
  await expect.poll(() => answer.messages).toEqual([{ jsonrpc: '2.0', method: 'é' }, resultOf(1, {})]);
  expect(answer.text).toContain('retry: 250\n');

  for (const [index, [, id]] of [...answer.text.matchAll(/^id: (.*)$/gm)].entries()) {
    await bob.open('GET', undefined, { 'last-event-id': id });
    expect(upstream.last.headers['last-event-id']).toBe(['first', 'second'][index]);
  }
  expect(upstream.received).toHaveLength(3);
});

test('an event arrives at once, ahead of a slow result', async () => {
  const { bob, upstream } = await startGateway({}, streaming);
  const answer = await bob.open('POST', CALL);
  expect(answer.headers['x-accel-buffering']).toBe('no');
  upstream.last.event(PROGRESS);
  await expect.poll(() => answer.messages).toEqual([PROGRESS]);
});

test('a silent stream stays open, with keep-alive comments', async () => {
  const { bob, upstream, pass } = await startInTime({}, streaming);
  const [listening, calling] = [await bob.open('GET'), await bob.open('POST', CALL)];
  pass(6 * 60_000);
  await expect.poll(() => [listening.text, calling.text]).toEqual([':\n\n', ':\n\n']);
  upstream.last.event(resultOf(1, {}));
  await expect.poll(() => calling.messages).toEqual([resultOf(1, {})]);
  expect(listening.ended).toBe(false);
});

test('a 5 MiB event is delivered, and one beyond the limit ends the stream with an error', async () => {
  const { bob, upstream } = await startGateway({ limits: { answerSize: '6MiB' } });
  const answerWith = (size) => (exchange) =>
    exchange
      .stream()
      .event(resultOf(exchange.message.id, { text: 'x'.repeat(size) }))
      .response.end();
  upstream.answer = answerWith(5 * 2 ** 20);
  expect((await bob.call('list_cases')).json.result.text).toHaveLength(5 * 2 ** 20);
  upstream.answer = answerWith(7 * 2 ** 20);
  expect(reasonOf(await bob.call('list_cases'))).toBe('upstream_invalid_answer');
  upstream.answer = (exchange) => exchange.result({ text: 'x'.repeat(7 * 2 ** 20) });
  expect((await bob.call('list_cases')).status).toBe(502);
});

describe('an upstream that fails', () => {
  test.each(['destroy', 'end'])('mid-stream (%s) leaves an error event for the request', async (how) => {
    const { bob, upstream, records } = await startGateway({}, streaming);
    const answer = await bob.open('POST', CALL);
    upstream.last.response[how]();
    expect((await answer.finished).json).toMatchObject({ id: 1, error: { code: -31502 } });
    await expect.poll(() => records('failure')).toHaveLength(1);
  });

  test('mid-stream lets the official client resume, and the call still gets its outcome', async () => {
    const { bob, upstream, records } = await startGateway();
    let id;
    upstream.answer = (exchange) => {
      if (exchange.headers['last-event-id'] === 'primed')
        return exchange.stream().event(resultOf(id, { content: [] }), 'last');
      if (exchange.message?.method !== 'tools/call') return answerPlainly(exchange);
      id = exchange.message.id;
      exchange
        .stream()
        .response.write('id: primed\nretry: 10\ndata: \n\n', () => exchange.response.destroy());
    };
    expect(await (await connect(SDK_1, bob)).callTool({ name: 'list_cases' })).toEqual({ content: [] });
    await expect
      .poll(() => records('attempt', 'success', 'failure').map(({ event }) => event))
      .toEqual(['attempt', 'success']);
  });

  test('to connect, to accept the credentials or to make sense gives 502, with no retry', async () => {
    const down = await startGateway({}, { upstream: { url: `http://127.0.0.1:${await freePort()}/mcp` } });
    expect(await down.bob.post(CALL)).toMatchObject({ status: 502, json: { id: 1 } });

    const { bob, upstream } = await startGateway();
    const faults = [
      ({ response }) => response.destroy(),
      ({ response }) => response.writeHead(401, { 'www-authenticate': 'Bearer realm="inner"' }).end(),
      ({ response }) => response.writeHead(500).end('<html>stack trace</html>'),
      ({ response }) => response.end(),
      (exchange) => exchange.json(resultOf('another id', {})),
    ];
    for (const fault of faults) {
      upstream.answer = fault;
      const { status, headers, text } = await bob.post(CALL);
      expect([status, headers['www-authenticate']]).toEqual([502, undefined]);
      expect(text).not.toContain('stack trace');
    }
    expect(upstream.received).toHaveLength(faults.length);
  });

  test.each([
    ['hangs', () => {}, 504],
    ['trickles', ({ response }) => response.write('{"jsonrpc":'), 504],
    ['never ends', (exchange) => exchange.stream().event(PROGRESS), 200],
  ])('and %s is timed out', async (_, answer, status) => {
    const { bob, upstream, pass } = await startInTime({ limits: { callTimeout: '6m' } }, { answer });
    const pending = bob.post(CALL);
    await expect.poll(() => upstream.received).toHaveLength(1);
    pass(7 * 60_000);
    expect(await pending).toMatchObject({ status, json: { id: 1, error: { code: -31504 } } });
    await expect.poll(() => upstream.last.closed).toBe(true);
  });
});

test("an upstream's 404 and 400 are passed on, so that clients start again or fall back", async () => {
  const { bob, upstream } = await startGateway();
  const inSession = await bob.inSession();
  upstream.answer = ({ response }) => response.writeHead(404).end('Session not found');
  expect((await inSession.send('GET')).status).toBe(404);
  expect((await inSession.call('list_cases')).status).toBe(404);
  expect(upstream.calls).toHaveLength(1);

  upstream.answer = ({ response }) => response.writeHead(429, { 'retry-after': '7' }).end('Slow down');
  expect(await bob.ask('ping')).toMatchObject({ status: 429, headers: { 'retry-after': '7' } });

  const error = { jsonrpc: '2.0', id: null, error: { code: -32000, message: 'No valid session ID' } };
  upstream.answer = (exchange) => exchange.json(error, {}, 400);
  expect(await bob.askStateless('server/discover')).toMatchObject({ status: 400, json: error });
});

test('a client that hangs up ends the upstream request', async () => {
  const { bob, upstream, records } = await startGateway({}, streaming);
  (await bob.open('POST', CALL)).hangUp();
  await expect.poll(() => upstream.last.closed).toBe(true);
  await expect.poll(() => records('failure')).toMatchObject([{ reason: 'disconnected' }]);
});

test('a cancelled call that nobody closes is ended, and recorded as cancelled', async () => {
  const { bob, upstream, records, pass } = await startInTime();
  const inSession = await bob.inSession();
  upstream.answer = (exchange) => (exchange.message.id ? exchange.stream() : answerPlainly(exchange));
  const calling = await inSession.open('POST', CALL);
  await inSession.post(notification('notifications/cancelled', { requestId: CALL.id }));
  await expect.poll(() => (pass(1000), calling.ended)).toBe(true);
  expect(calling.messages).toEqual([]);
  await expect.poll(() => records('failure')).toMatchObject([{ reason: 'cancelled' }]);
});

test('a stream is filtered by what its token says now', async () => {
  const rules = [
    { match: { sub: 'bob' }, role: 'reader' },
    { match: { domain: 'acme.test' }, role: 'editor' },
  ];
  const { bob, upstream, issuer, reload } = await startGateway({ rules });
  const stream = await bob.open('GET');
  await reload({ rules, issuers: [{ issuer: issuer.url, claims: { domain: 'tenant' } }] });
  await expect.poll(() => stream.text).toContain('list_changed');
  for (const uri of ['case://secret', 'case://1'])
    upstream.last.event(notification('notifications/resources/updated', { uri }));
  await expect.poll(() => stream.text).toContain('case://1');
  expect(stream.text).not.toContain('case://secret');
});

describe('a client that does not read', () => {
  const EVENT = sseEvent(notification('notifications/message', { data: 'x'.repeat(60_000) }));

  /** Writes until the upstream's socket has stayed full for a while, and gives the count of events. */
  async function flood({ response }) {
    for (let sent = 1; sent < 5000; sent++) {
      if (response.write(EVENT)) continue;
      const drained = await once(response, 'drain', { signal: AbortSignal.timeout(400) }).catch(
        () => undefined,
      );
      if (!drained) return sent;
    }
    return Infinity;
  }

  async function openUnread({ url, token }) {
    const pending = request(url, { headers: { authorization: `Bearer ${token}` } }).end();
    atEnd(() => pending.destroy());
    return (await once(pending, 'response'))[0].on('error', () => {});
  }

  test('slows the upstream down, and misses nothing', async () => {
    const { bob, upstream } = await startGateway();
    const response = await openUnread(bob);
    const sent = await flood(upstream.last);
    expect(sent).toBeLessThan(1000);
    upstream.last.response.end();
    let size = 0;
    for await (const chunk of response) size += chunk.length;
    expect(size).toBe(sent * EVENT.length);
  });

  test('is dropped in the end', async () => {
    const { bob, upstream } = await startGateway({ limits: { readTimeout: '200ms' } });
    await openUnread(bob);
    await flood(upstream.last);
    await expect.poll(() => upstream.last.closed).toBe(true);
  });
});

test('a stream ends when its token expires, but a call in flight may finish', async () => {
  const { as, upstream, pass } = await startInTime({}, streaming);
  const bob = await as({ ...PEOPLE.bob, exp: Math.floor(Date.now() / 1000) + 60 });
  const [listening, calling] = [await bob.open('GET'), await bob.open('POST', CALL)];
  pass(70_000);
  await listening.finished;
  upstream.last.event(resultOf(1, {})).response.end();
  expect((await calling.finished).json).toEqual(resultOf(1, {}));
});

test('a stream ends when its principal loses access', async () => {
  const { alice, bob, reload, upstream } = await startGateway();
  const [hers, his] = [await alice.open('GET'), await bob.open('GET')];
  await reload({ rules: [{ match: { sub: 'alice' }, role: 'editor' }] });
  await his.finished;
  await expect.poll(() => upstream.received.map(({ closed }) => closed)).toEqual([false, true]);
  expect([hers.ended, hers.messages]).toEqual([false, []]);
});

test('a stream ends when its audience is no longer taken', async () => {
  const { bob, reload } = await startGateway();
  const stream = await bob.open('GET');
  await reload({ cases: { audiences: 'another' } });
  expect((await stream.finished).ended).toBe(true);
});

test('streams do not starve calls', async () => {
  const { bob, metrics } = await startGateway();
  await Promise.all(Array.from({ length: 200 }, () => bob.open('GET')));
  expect((await bob.call('list_cases')).status).toBe(200);
  expect(await metrics()).toContain('gatehouse_open_streams{upstream="cases"} 200');
});
