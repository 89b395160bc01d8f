import { describe, expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { CreateMessageRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { startCommandGateway, valueOf } from './world.js';

const echo = (value, delay) =>
  rpc('tools/call', { name: 'echo', arguments: { value, delay }, _meta: { progressToken: 7 } }, 7);
const cancel = (requestId) => ({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId } });
const notify = (caller, method, params) =>
  caller.call('notify', { method: `notifications/${method}`, params });
const methodsOf = ({ messages }) => messages.map(({ method }) => method.replace('notifications/', ''));

describe('in a shared process', () => {
  test('calls with the same id and progress token each get their own messages', async () => {
    const { alice, bob } = await startCommandGateway({ process: { per: 'gateway' } });
    const hers = await alice.inSession();
    const callers = [hers, hers, await bob.inSession()];
    const answers = await Promise.all(
      callers.map((caller, at) => caller.post(echo(`call ${at}`, 90 - 30 * at))),
    );
    for (const [at, answer] of answers.entries()) {
      expect(answer.messages.map(({ id, params }) => id ?? params)).toEqual([
        { progressToken: 7, progress: 1, message: `call ${at}` },
        7,
      ]);
      expect(valueOf(answer)).toBe(`call ${at}`);
    }
  });

  test("a cancellation or a hang-up calls off the caller's own request, and no other", async () => {
    const { alice, bob, root, server } = await startCommandGateway({ process: { per: 'gateway' } });
    const sessions = await Promise.all([alice, bob, root].map((person) => person.inSession()));
    const calls = [];
    for (const [at, session] of sessions.entries())
      calls.push(await session.open('POST', echo(`call ${at}`, at === 1 ? 300 : 60_000)));
    await sessions[0].post(cancel(7));
    calls[2].hangUp();
    expect(valueOf(await calls[1].finished)).toBe('call 1');
    expect((await calls[0].finished).messages).toHaveLength(1);
    const ids = server.received('tools/call').map(({ id }) => id);
    await expect
      .poll(() => server.received('notifications/cancelled').map(({ params }) => params.requestId))
      .toEqual([ids[0], ids[2]]);
  });

  test('a later initialize or server/discover is answered without the process, which has no roots', async () => {
    const { alice, server } = await startCommandGateway();
    const capabilities = { roots: {}, sampling: {} };
    for (const protocolVersion of ['2025-11-25', '2025-03-26']) {
      const { json } = await alice.ask('initialize', { protocolVersion, capabilities });
      expect(json.result).toMatchObject({ protocolVersion, serverInfo: { name: 'scripted' } });
    }
    expect((await alice.askStateless('server/discover')).json.result.supportedVersions).toEqual([
      '2026-07-28',
    ]);
    await (await alice.inSession()).ask('server/discover');
    expect(valueOf(await alice.call('whoami')).declared).toEqual({});
    expect(server.received().map(({ method }) => method)).toEqual([
      'server/discover',
      'initialize',
      'notifications/initialized',
      'tools/call',
    ]);
  });

  test('list changes reach all, updates reach their subscribers, and logs reach nobody', async () => {
    const { alice, bob, server } = await startCommandGateway({ process: { per: 'gateway' } });
    const [hers, his] = [await alice.inSession(), await bob.inSession()];
    const streams = [await hers.open('GET'), await his.open('GET')];
    const uri = 'note://a';
    for (const session of [hers, his]) await session.ask('resources/subscribe', { uri });
    await his.ask('resources/unsubscribe', { uri });
    expect(server.received('resources/unsubscribe')).toEqual([]);
    await his.call('crash');
    await notify(his, 'message', { level: 'info', data: 'of some call' });
    await notify(his, 'resources/updated', { uri });
    await notify(his, 'tools/list_changed');
    await expect
      .poll(() => streams.map(methodsOf))
      .toEqual([['resources/updated', 'tools/list_changed'], ['tools/list_changed']]);
    // The third is for the process that followed the crash.
    expect(server.received('resources/subscribe')).toHaveLength(3);
  });
});

test.for([
  ['session', { result: { model: 'small' } }, { sampling: {} }],
  ['principal', { error: { message: expect.stringContaining('set process.per to session') } }, {}],
])('per %s, a server that asks for sampling', async ([per, outcome, declared]) => {
  const { alice } = await startCommandGateway({ process: { per } });
  const sampled = { model: 'small', role: 'assistant', content: { type: 'text', text: 'hi' } };
  const client = await connect(SDK_1, alice, {
    capabilities: { sampling: {}, roots: {} },
    prepare: (each) => each.setRequestHandler(CreateMessageRequestSchema, () => sampled),
  });
  expect(
    valueOf(await client.callTool({ name: 'ask', arguments: { method: 'sampling/createMessage' } })),
  ).toMatchObject(outcome);
  expect(valueOf(await client.callTool({ name: 'whoami' })).declared).toEqual(declared);
});

describe('lines', () => {
  test('that are not messages are skipped and counted', async () => {
    const { alice, metrics } = await startCommandGateway({
      env: { BANNER: 'Ready!\n{"level":"info"}\n[1]\n{' },
    });
    expect(valueOf(await alice.call('whoami')).count).toBe(1);
    expect(await metrics()).toContain('gatehouse_skipped_lines_total{upstream="cases"} 4');
  });

  test('keep every byte but the id, in both directions, even split inside a character', async () => {
    const { alice, server } = await startCommandGateway();
    const result = '{"content":[], "n":9007199254740993,"x":1.50,"s":"é\\u00e9"}';
    const line = Buffer.from(`{"id":$ID,"jsonrpc":"2.0","result":${result}}\r\n`).toString('latin1');
    const args = JSON.stringify({ encoding: 'latin1', pieces: line.split(/(?<=\xC3)/) });
    const answer = await alice.post(
      `{"jsonrpc":"2.0",\n"id":"a","method":"tools/call","params":{"name":"raw",\r\n"arguments":${args}}}`,
    );
    expect(answer.text).toBe(`{"id":"a","jsonrpc":"2.0","result":${result}}`);
    await alice.post(
      '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami","arguments":{"n":9007199254740993}}}',
    );
    expect(server.recorded()).toContain('{"n":9007199254740993}');
  });

  test('that are too long or broken fail their own call at once, and no other', async () => {
    const { alice } = await startCommandGateway({}, { limits: { answerSize: '100KiB' } });
    const slow = alice.call('echo', { value: 'fine', delay: 200 });
    const lines = [
      `{"result":{"a":"${'x'.repeat(200_000)}"},"jsonrpc":"2.0","id":$ID}\n`,
      '{"jsonrpc":"2.0","id":$ID,"result":{\n',
    ];
    const answers = await Promise.all([
      alice.call('large', { size: 200_000 }),
      ...lines.map((line) => alice.call('raw', { pieces: [line] })),
    ]);
    expect(answers.map(reasonOf)).toEqual(Array(3).fill('upstream_invalid_answer'));
    expect(valueOf(await slow)).toBe('fine');
  });

  test('of 20 MB are delivered', async () => {
    const { alice } = await startCommandGateway();
    expect(valueOf(await alice.call('large', { size: 20e6 }))).toHaveLength(20e6);
  });

  test('on stderr are drained, and logged at a bounded rate', async () => {
    let now = Date.now();
    const { alice, logs } = await startCommandGateway({}, {}, { clock: () => now });
    const logged = () => logs.filter(({ line }) => line).map(({ line }) => line);
    expect(valueOf(await alice.call('stderr', { line: 'noise', times: 1e6 }))).toBe('written');
    expect(logged()).toEqual(Array(100).fill('noise'));
    now += 10_000;
    await alice.call('stderr', { line: 'later', times: 2 });
    await expect.poll(() => logs.find(({ bytes }) => bytes)?.bytes).toBeGreaterThan(5e6);
  });
});

test('an answer that takes long becomes a stream, which is kept alive', async () => {
  let now = Date.now();
  const { alice, server } = await startCommandGateway(
    { process: { idle: '50ms' } },
    {},
    { clock: () => now },
  );
  const opening = alice.open('POST', rpc('tools/call', { name: 'hang' }));
  await expect.poll(() => server.received('tools/call')).toHaveLength(1);
  now += 6000;
  expect((await opening).headers['content-type']).toBe('text/event-stream');
  expect(server.running()).toHaveLength(1);
});

test("a command's secret variables are masked in its answers and in the log", async () => {
  const secret = 'a-secret-of-some-length';
  const { alice, logs } = await startCommandGateway({ env: { API_TOKEN: secret } });
  expect(valueOf(await alice.call('place')).env.API_TOKEN).toMatch(/^\[redacted:credential:/);
  await alice.call('crash', { words: `rejected ${secret}` });
  expect(logs.find(({ line }) => line).line).toMatch(/^rejected \[redacted/);
  expect(JSON.stringify(logs)).not.toContain(secret);
});

test('a large request keeps its own id and progress token', async () => {
  const { alice } = await startCommandGateway();
  const value = 'x'.repeat(300_000);
  const answer = await alice.post(echo(value));
  expect(answer.messages.map(({ id, params }) => id ?? params.progressToken)).toEqual([7, 7]);
  expect(valueOf(answer)).toBe(value);
});
