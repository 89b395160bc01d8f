import * as zlib from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { asText, notification, resultOf, sseEvent } from '../support/upstream.js';

const CALL = rpc('tools/call', { name: 'list_cases' }, 7);
const DONE = resultOf(7, { content: [] });
const PROGRESS = notification('notifications/progress', { progress: 1 });
const STREAM = { 'content-type': 'text/event-stream' };

/** Makes one call, which the upstream answers with these bytes. */
async function answeredWith(
  body,
  headers = { 'content-type': 'application/json' },
  { status = 200, limits } = {},
) {
  const gateway = await startGateway(
    { limits },
    { answer: ({ response }) => response.writeHead(status, headers).end(body) },
  );
  const answer = await gateway.bob.post(CALL);
  await expect.poll(() => gateway.records('success', 'failure')).toHaveLength(1);
  const [{ event, reason = event }] = gateway.records('success', 'failure');
  const logged = gateway.logs.filter(({ msg }) => msg === 'an upstream gave an invalid answer');
  return { ...gateway, answer, outcome: reason, logged };
}

test.each([
  ['the id as text', '{"jsonrpc":"2.0","id":"7","result":{"content":[]}}', 'success'],
  [
    'a repeated type',
    '{"jsonrpc":"2.0","id":7,"result":{"content":[{"type":"text","type":"text","text":"a"}]}}',
    'success',
  ],
  ['a null error', '{"jsonrpc":"2.0","id":7,"result":{"content":[]},"error":null}', 'success'],
  [
    'a null result',
    '{"jsonrpc":"2.0","id":7,"result":null,"error":{"code":1,"message":"no"}}',
    'upstream_error',
  ],
])('an answer with %s is delivered as it is', async (_, body, expected) => {
  const { answer, outcome } = await answeredWith(body);
  expect([answer.status, answer.text, outcome]).toEqual([200, body, expected]);
});

test('events that are no messages are dropped and logged, and the call goes on', async () => {
  const beats = 'data: keep-alive\n\nevent: ping\ndata: {"at":"secret"}\n\ndata: {"type":"heartbeat"}\n\n';
  const { answer, outcome, logged } = await answeredWith(beats + sseEvent(DONE), STREAM);
  expect([answer.messages, outcome]).toEqual([[DONE], 'success']);
  expect(logged.map(({ fault }) => fault)).toEqual([
    'an event that is not JSON was dropped.',
    'an event that is not JSON-RPC was dropped.',
  ]);
});

test.each([
  ['an event', sseEvent([PROGRESS, DONE]), STREAM],
  ['a body', asText([PROGRESS, DONE]), undefined],
])('a batch in %s arrives message by message', async (_, body, headers) => {
  const { answer, outcome } = await answeredWith(body, headers);
  expect([answer.messages, outcome]).toEqual([[PROGRESS, DONE], 'success']);
});

test('null members get no answer past a filter', async () => {
  const inputRequests = {
    link: { method: 'elicitation/create', params: { mode: 'url', url: 'https://secret.test' } },
  };
  const result = { resultType: 'input_required', inputRequests };
  const { answer } = await answeredWith(asText({ ...resultOf(7, result), method: null }));
  expect(reasonOf(answer)).toBe('url_elicitation_denied');
  expect(answer.text).not.toContain('secret');

  const list = { ...resultOf(7, { tools: [{ name: 'delete_case' }] }), method: null, error: null };
  expect((await answeredWith(asText(list))).answer.json.result).toEqual({ tools: [] });
});

test('a notification with a null id is delivered', async () => {
  const { answer } = await answeredWith(sseEvent({ ...PROGRESS, id: null }) + sseEvent(DONE), STREAM);
  expect(answer.messages).toEqual([{ ...PROGRESS, id: null }, DONE]);
});

test.each([
  ['<html>the secret page</html>', 'is not JSON'],
  ['{"the":"secret"}', 'is not JSON-RPC'],
  ['{"jsonrpc":"2.0","id":7,"result":{"tools":["secret"],"tools":[]}}', 'is ambiguous'],
  ['{"jsonrpc":"2.0","id":"secret","result":{}}', 'does not answer this request'],
])('the log says what is wrong with %s, without its content', async (body, fault) => {
  const { answer, logged, logs } = await answeredWith(body);
  expect([answer.status, reasonOf(answer)]).toEqual([502, 'upstream_invalid_answer']);
  expect(logged).toMatchObject([{ upstream: 'cases', fault: `the server's answer ${fault}.` }]);
  expect(JSON.stringify(logs.filter(({ upstream }) => upstream)) + answer.text).not.toContain('secret');
});

test('a redirect is not followed, and only the log names its target', async () => {
  const { answer, logged, upstream } = await answeredWith(
    '',
    { location: '/mcp/?key=secret' },
    { status: 307 },
  );
  expect([answer.status, upstream.received.length]).toEqual([502, 1]);
  expect(answer.text).not.toContain('/mcp/');
  expect(logged).toMatchObject([{ fault: expect.stringContaining('redirect'), detail: 'it leads to /mcp/' }]);
});

describe.each([
  ['gzip', zlib.gzipSync, zlib.createGzip],
  ['deflate', zlib.deflateSync, zlib.createDeflate],
  [
    'br',
    (text) => zlib.brotliCompressSync(text, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } }),
    zlib.createBrotliCompress,
  ],
  ['zstd', zlib.zstdCompressSync, zlib.createZstdCompress],
])('an answer in %s, though none was asked for,', (coding, compress, createCompressor) => {
  const headers = { 'content-encoding': coding };

  test('is delivered, up to the limit on what it unpacks to', async () => {
    const text = Buffer.from(crypto.getRandomValues(new Uint8Array(65_000)))
      .toString('hex')
      .repeat(4);
    const whole = resultOf(7, { text });
    expect((await answeredWith(compress(asText(whole)), headers)).answer.json).toEqual(whole);
    const { answer } = await answeredWith(compress(asText(whole)), headers, {
      limits: { answerSize: '400KiB' },
    });
    expect(answer.json.error.message).toBe("upstream_invalid_answer: the server's answer is too large.");
  });

  test('is streamed event by event', async () => {
    const compressor = createCompressor();
    const answer = (exchange) => compressor.pipe(exchange.stream(headers).response);
    const calling = await (await startGateway({}, { answer })).bob.open('POST', CALL);
    compressor.write(sseEvent(PROGRESS));
    compressor.flush();
    await expect.poll(() => calling.messages).toEqual([PROGRESS]);
    compressor.end(sseEvent(DONE));
    expect((await calling.finished).messages).toEqual([PROGRESS, DONE]);
  });

  test('may be empty', async () => {
    const { bob } = await startGateway(
      {},
      { answer: ({ response }) => response.writeHead(202, headers).end() },
    );
    expect((await bob.post(notification('notifications/initialized'))).status).toBe(202);
  });

  test('is refused if it is damaged', async () => {
    const { answer, outcome } = await answeredWith(asText(DONE), headers);
    expect([answer.status, outcome]).toEqual([502, 'upstream_invalid_answer']);
  });
});
