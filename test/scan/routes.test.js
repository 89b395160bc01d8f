import { expect, test } from 'vitest';
import { startPair, textOf } from '../endpoint/world.js';
import { reasonOf, rpc } from '../support/caller.js';
import { writeConfig } from '../support/cli.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly, notification, resultOf } from '../support/upstream.js';
import { desktop } from '../wrap/desktop.js';
import { CARD, TOKEN } from './samples.js';

const MARKER = /\[redacted:secrets:[\da-f]{8}\]/;
const scanning = (...scan) => ({ guards: [{ name: 'dlp', scan }] });
const SCOPED = scanning({ find: 'secrets', tools: 'update_case' });
const said = (text) => ({ content: [{ type: 'text', text }] });
const call = (name, id) => rpc('tools/call', { name }, id);

test("a reused id cannot move a result out of its tool's scan", async () => {
  const { alice, upstream } = await startGateway(SCOPED);
  const session = await alice.inSession();
  // As the official servers do, it answers on the stream that used the id last.
  upstream.answer = (exchange) =>
    exchange.message.params.name === 'update_case' ? exchange.stream() : exchange.result(said(TOKEN));
  (await session.open('POST', call('update_case', 7))).hangUp();
  await expect.poll(() => upstream.last.closed).toBe(true);
  for (const id of [7, '7'])
    expect(reasonOf(await session.post(call('list_cases', id)))).toBe('invalid_request');
  expect(upstream.calls).toHaveLength(1);

  upstream.answer = answerPlainly;
  for (const caller of [session, session, await alice.inSession()])
    expect(textOf(await caller.post(call('list_cases', caller === session ? 8 : 7)))).toBe('done');
});

test("a rule with tools scans whatever comes on a session's own stream", async () => {
  const { alice, upstream } = await startGateway(SCOPED);
  const session = await alice.inSession();
  upstream.answer = (exchange) =>
    exchange
      .stream()
      .event(resultOf(1, said(TOKEN)))
      .event(notification('notifications/message', { data: TOKEN }))
      .response.end();
  const { events } = await session.send('GET');
  expect(events.map(({ data }) => MARKER.test(data))).toEqual([true, true]);
});

test("through an endpoint, a rule goes by the member's own name for a tool", async () => {
  const { alice, a } = await startPair(
    scanning({ find: 'secrets', tools: 'read' }, { find: 'cards', in: 'arguments' }),
  );
  a.on['tools/call'] = (exchange) => exchange.result(said(TOKEN));
  const session = await alice.inSession();
  expect(textOf(await session.call('a_read'))).toMatch(MARKER);
  expect(textOf(await session.call('a_write'))).toBe(TOKEN);
  expect(reasonOf(await session.call('a_write', { card: CARD }))).toBe('content_denied');
  expect(a.calls).toHaveLength(2);
});

test('a wrap redacts, sets the mark, and refuses its marker and a finding in arguments', async () => {
  const machine = desktop({ LEAKED: TOKEN });
  const policy = writeConfig({
    ...scanning({ find: 'secrets', marks: 'private' }, { find: 'cards', in: 'arguments' }),
    upstreams: { scripted: { tools: { send_mail: { refuseAfter: 'private' } } } },
  });
  const wrap = machine.start(['--name', 'scripted', '--policy', policy]);
  const { LEAKED } = JSON.parse(textOf((await wrap.call('whereabouts')).result)).env;
  expect(LEAKED).toMatch(MARKER);
  expect(reasonOf({ json: await wrap.call('send_mail') })).toBe('flow_denied');
  for (const text of [LEAKED, CARD])
    expect(reasonOf({ json: await wrap.call('echo', { text }) })).toBe('content_denied');
  expect(machine.calls()).toEqual(['whereabouts']);
});

test('a credential is masked in the recorded arguments of a large call and of a refused one', async () => {
  const bearer = 'a-credential-of-the-gateway';
  const { bob, records, close } = await startGateway({
    audit: { arguments: 'full' },
    cases: { auth: { bearer } },
  });
  await bob.call('list_cases', { bearer, rows: Array.from({ length: 20_000 }, (_, row) => `row ${row}`) });
  await bob.call('update_case', { bearer });
  await close();
  const masked = { arguments: { bearer: expect.stringMatching(/^\[redacted:credential:/) } };
  expect(records('attempt', 'denied')).toMatchObject([masked, masked]);
});

test('a finding stays out of the record of a call that another rule has refused', async () => {
  const { bob, records, close } = await startGateway({
    ...scanning({ find: 'secrets', in: 'arguments' }),
    audit: { arguments: 'full' },
  });
  await bob.call('update_case', { id: TOKEN });
  await bob.read(`other://${TOKEN}`);
  await bob.read(TOKEN);
  await bob.call('update_case', { id: 'plain' });
  await close();
  expect(JSON.stringify(records())).not.toContain(TOKEN);
  const found = { found: { secrets: expect.any(Number) } };
  expect(records('denied')).toMatchObject([found, found, found, { arguments: { id: 'plain' } }]);
});
