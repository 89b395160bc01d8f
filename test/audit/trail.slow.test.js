import {
  appendFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { callerOf, reasonOf } from '../support/caller.js';
import { runCli, serveGateway, writeConfig } from '../support/cli.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly } from '../support/upstream.js';

const CALL_EVENTS = ['attempt', 'success', 'failure', 'denied'];
const filesOf = ({ dataDir }) =>
  readdirSync(join(dataDir, 'audit'))
    .sort()
    .map((name) => join(dataDir, 'audit', name));
const textOf = (gateway) =>
  filesOf(gateway)
    .map((file) => readFileSync(file, 'utf8'))
    .join('');
const verify = ({ config }, ...args) => runCli(['audit', 'verify', '--config', writeConfig(config), ...args]);

test('the attempt is on disk before the upstream hears of the call, and one outcome follows', async () => {
  const gateway = await startGateway();
  let seenByThen;
  gateway.upstream.answer = (exchange) => {
    seenByThen = gateway.records(...CALL_EVENTS);
    answerPlainly(exchange);
  };
  await gateway.alice.call('update_case', { id: 'C-7', note: 'a private note' });
  await gateway.close();

  const [attempt, outcome] = gateway.records(...CALL_EVENTS);
  expect(seenByThen).toEqual([attempt]);
  const text = expect.any(String);
  expect(attempt).toEqual({
    v: 1,
    chain: text,
    seq: expect.any(Number),
    at: expect.stringMatching(/^\d{4}-.*Z$/),
    event: 'attempt',
    callId: text,
    run: text,
    issuer: gateway.issuer.url,
    sub: 'alice',
    email: 'alice@acme.test',
    domain: 'acme.test',
    client: 'agent',
    roles: ['editor', 'reader'],
    tokenId: text,
    upstream: 'cases',
    kind: 'tool',
    capability: 'update_case',
    permission: 'cases:write',
    resource: 'case:C-7',
    argumentsDigest: text,
    mac: text,
  });
  expect(outcome).toMatchObject({
    event: 'success',
    callId: attempt.callId,
    resource: 'case:C-7',
    durationMs: expect.any(Number),
  });
  expect(textOf(gateway)).not.toMatch(new RegExp(`private note|${gateway.alice.token}`));
  for (const file of [...filesOf(gateway), join(gateway.dataDir, 'secret')])
    expect(statSync(file).mode & 0o077).toBe(0);
});

test("an outcome repeats its attempt, also where a caller's text looks like a member", async () => {
  const gateway = await startGateway();
  const { alice, upstream, records } = gateway;
  upstream.answer = (exchange) => exchange.result({ isError: true });
  const id = '","event":"attempt","$&\u2028';
  await alice.call('update_case', { id });
  await expect.poll(() => records('failure')).toHaveLength(1);
  const [attempt, outcome] = records(...CALL_EVENTS);
  expect(attempt.resource).toBe(`case:${id}`);
  expect(textOf(gateway)).not.toContain('\u2028');
  expect(outcome).toEqual({
    ...attempt,
    event: 'failure',
    reason: 'tool_error',
    durationMs: expect.any(Number),
    seq: attempt.seq + 1,
    at: expect.any(String),
    mac: expect.any(String),
  });
});

test('prompts, resources and failures are recorded too', async () => {
  const { bob, upstream, records } = await startGateway();
  upstream.answer = (exchange) => exchange.result({ isError: true });
  await bob.call('list_cases');
  upstream.answer = ({ json, message }) =>
    json({ jsonrpc: '2.0', id: message.id, error: { code: -1, message: 'no' } });
  await bob.ask('prompts/get', { name: 'summarise' });
  await bob.read('cases://all');
  await expect
    .poll(() => records('failure').map(({ capability, reason }) => [capability, reason]))
    .toEqual([
      ['list_cases', 'tool_error'],
      ['prompt:summarise', 'upstream_error'],
      ['resource:cases://all', 'upstream_error'],
    ]);
});

test('arguments are recorded only as far as asked, with every digit, and stay on their line', async () => {
  const tools = {
    digest: 'cases:read',
    none: { permission: 'cases:read', auditArguments: 'none' },
    full: { permission: 'cases:read', auditArguments: 'full' },
  };
  const gateway = await startGateway({ cases: { tools } });
  const call = (name, args) =>
    gateway.bob.post(
      `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`,
    );
  for (const args of [
    '{"a":1,"b":12345678901234567890}',
    '{"b":12345678901234567890,"a":1.0}',
    '{"a":1,"b":12345678901234567891}',
  ])
    await call('digest', args);
  await call('none', '{"a":1}');
  await call('full', '{"n":12345678901234567890,"s":"\\n\\u2028\\u009b","mac":"x"}');

  const [first, reordered, changed, none] = gateway.records('attempt');
  expect(reordered.argumentsDigest).toBe(first.argumentsDigest);
  expect(changed.argumentsDigest).not.toBe(first.argumentsDigest);
  expect([first.arguments, none.argumentsDigest]).toEqual([undefined, undefined]);
  expect(textOf(gateway)).toContain(
    '"arguments":{"mac":"x","n":12345678901234567890,"s":"\\n\\u2028\\u009b"}',
  );
  expect((await verify(gateway)).code).toBe(0);
});

test('an argument that a server could take for the audited one refuses the call', async () => {
  const { alice, upstream } = await startGateway();
  expect(reasonOf(await alice.call('update_case', { id: 'harmless', ID: 'C-1' }))).toBe('argument_denied');
  expect(upstream.received).toEqual([]);
});

test('bad tokens, and denials beyond the rate, are recorded as counts', async () => {
  const gateway = await startGateway({ limits: { denialsPerMinute: 3 } });
  for (let round = 0; round < 20; round++) {
    await callerOf(gateway.bob.url, `forged-${round}`).call('list_cases');
    await gateway.bob.call('x'.repeat(100_000));
  }
  await gateway.close();
  const total = (reason) =>
    gateway
      .records('denied')
      .filter((each) => each.reason === reason)
      .reduce((sum, { count = 1 }) => sum + count, 0);
  expect([total('invalid_token'), total('unsafe_name')]).toEqual([20, 20]);
  expect(textOf(gateway).length).toBeLessThan(8000);
  expect(textOf(gateway)).not.toContain('forged');
});

test('while the trail cannot be written, results are delivered, new calls get 503, and nothing is lost', async () => {
  const gateway = await startGateway({
    audit: { rotateAt: '1B' },
    guards: [{ budgets: [{ calls: 2, per: 'session' }] }],
  });
  const { bob, upstream, dataDir, opsUrl } = gateway;
  const [folder, aside] = [join(dataDir, 'audit'), join(dataDir, 'aside')];
  upstream.answer = (exchange) => {
    renameSync(folder, aside);
    writeFileSync(folder, 'a file where the folder should be');
    upstream.answer = answerPlainly;
    answerPlainly(exchange);
  };
  expect((await bob.call('list_cases')).status).toBe(200);
  for (let tries = 0; tries < 3; tries++)
    expect(await bob.call('list_cases')).toMatchObject({
      status: 503,
      json: { error: { data: { reason: 'audit_unavailable' } } },
    });
  expect(upstream.calls).toHaveLength(1);
  expect((await fetch(`${opsUrl}/readyz`)).status).toBe(503);
  expect(await gateway.metrics()).toMatch(/gatehouse_audit_failures_total [1-9]/);

  rmSync(folder);
  renameSync(aside, folder);
  await expect.poll(async () => (await fetch(`${opsUrl}/readyz`)).status).toBe(200);
  expect(reasonOf(await bob.call('list_cases'))).toBeUndefined();
  await gateway.close();
  expect(gateway.records('attempt', 'success').map(({ event }) => event)).toEqual([
    'attempt',
    'success',
    'attempt',
    'success',
  ]);
  expect((await verify(gateway)).code).toBe(0);
});

test('records go on in a new file when the open one is deleted', async () => {
  const gateway = await startGateway();
  await gateway.bob.call('delete_case');
  rmSync(join(gateway.dataDir, 'audit'), { recursive: true });
  await gateway.bob.call('list_cases');
  expect(gateway.records('attempt')).toHaveLength(1);
});

test.each(['64MiB', '1B'])(
  'an attempt that a crash left open is closed at the next start (files of %s)',
  async (rotateAt) => {
    const changes = { audit: { rotateAt } };
    const first = await serveGateway(changes, {
      answer: (exchange) =>
        exchange.message.params.name === 'list_slow' ? exchange.stream() : answerPlainly(exchange),
    });
    await first.bob.open('POST', {
      jsonrpc: '2.0',
      id: 1,
      method: 'tools/call',
      params: { name: 'list_slow' },
    });
    await first.bob.call('list_cases');
    await first.bob.call('delete_case');
    await first.running.stop('SIGKILL');
    appendFileSync(filesOf(first).at(-1), '{"v":1,"chain":"torn');

    await (await startGateway(changes, first)).close();
    await (await startGateway(changes, first)).close();
    expect(first.records('failure')).toMatchObject([
      { capability: 'list_slow', reason: 'interrupted', callId: first.records('attempt')[0].callId },
    ]);
    expect(await verify(first)).toMatchObject({ code: 0, stdout: expect.stringContaining('intact') });
  },
);

test('with sink: stdout, the records are all that stdout holds, and they verify', async () => {
  const gateway = await serveGateway({ audit: { sink: 'stdout' } });
  await gateway.bob.call('list_cases');
  const { stdout, code } = await gateway.running.stop();
  expect(code).toBe(0);
  expect(
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).event),
  ).toEqual(expect.arrayContaining(['attempt', 'success']));
  const collected = join(gateway.dataDir, 'collected.jsonl');
  writeFileSync(collected, stdout.replaceAll('\n', '\r\n'));
  expect((await verify(gateway, collected)).code).toBe(0);
});

test('with sink: stdout, a reader that goes away stops the calls', async () => {
  const gateway = await serveGateway({ audit: { sink: 'stdout' } });
  gateway.running.child.stdout.destroy();
  expect((await gateway.bob.call('list_cases')).status).toBe(503);
  expect(gateway.upstream.received).toEqual([]);
});

describe('audit verify', () => {
  async function writeTrail(changes) {
    const gateway = await startGateway({ audit: { rotateAt: '1500B' }, ...changes });
    for (let round = 0; round < 16; round++) await gateway.bob.call('delete_case');
    await gateway.close();
    return { ...gateway, files: filesOf(gateway) };
  }
  const rewrite = (file, change) =>
    writeFileSync(file, `${change(readFileSync(file, 'utf8').trim().split('\n')).join('\n')}\n`);

  test.each([
    [
      'an edited record',
      ({ files }) => rewrite(files[1], (lines) => lines.with(1, lines[1].replace('"bob"', '"eve"'))),
      /:2: record \d+ was changed/,
    ],
    [
      'a member added after the MAC',
      ({ files }) => rewrite(files[1], (lines) => lines.with(0, lines[0].replace(/\}$/, ',"sub":"eve"}'))),
      /was changed/,
    ],
    [
      'a removed record',
      ({ files }) => rewrite(files[1], (lines) => lines.toSpliced(1, 1)),
      /record \d+ is missing/,
    ],
    ['reordered records', ({ files }) => rewrite(files[1], (lines) => lines.toReversed()), /out of order/],
    ['a missing file', ({ files }) => rmSync(files[1]), /records \d+ to \d+ are missing/],
    ['a missing first file', ({ files }) => rmSync(files[0]), /records 1 to \d+ are missing/],
    ['a missing last file', ({ files }) => rmSync(files.at(-1)), /tail is missing/],
  ])('finds %s', async (_, tamper, finding) => {
    const trail = await writeTrail();
    tamper(trail);
    expect(await verify(trail)).toMatchObject({ code: 1, stdout: expect.stringMatching(finding) });
  });

  test('finds a tail that was cut along with its checkpoint, given an earlier last record', async () => {
    const trail = await writeTrail();
    const [, anchor] = /last record: (\S+)/.exec((await verify(trail)).stdout);
    for (const file of [trail.files.at(-1), join(trail.dataDir, 'audit-head.json')]) rmSync(file);
    expect((await verify(trail)).code).toBe(0);
    expect((await verify(trail, '--expect', anchor)).code).toBe(1);
  });

  test('follows a rotated secret, and an archived start when told of it', async () => {
    const [old, fresh] = ['a', 'b'].map((letter) => letter.repeat(32));
    const trail = await writeTrail({ secret: old });
    const later = await startGateway({ secret: [fresh, old] }, trail);
    await later.bob.call('delete_case');
    await later.close();
    rmSync(trail.files[0]);
    expect(JSON.parse((await verify(later, '--partial', '--json')).stdout)).toMatchObject({
      ok: true,
      findings: [],
    });
    expect((await verify({ config: { ...later.config, secret: fresh } }, '--partial')).code).toBe(1);
  });
});
