import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { writeConfig } from '../support/cli.js';
import { CLIENT_2_STATELESS } from '../support/clients.js';
import { freePort, listen } from '../support/servers.js';
import { desktop, isRunning, MODERN, reasonOf, textOf } from './desktop.js';
import { LAPTOP, reporting, underRemoteControl, UPSTREAM } from './remote.js';

const pidOf = async (wrap) => JSON.parse(textOf((await wrap.call('linger')).result));
const untilCall = (wrap, name, reason) =>
  expect.poll(async () => reasonOf(await wrap.call(name)), { interval: 100 }).toBe(reason);

test('a wrap that is killed with SIGKILL leaves no server running, and its run closes in the console', async () => {
  const { start, runs, untilRuns } = await underRemoteControl();
  const [killed, other] = [start(), start()];
  const pid = await pidOf(killed);
  await other.call('echo');
  await untilRuns(['open', 'open']);

  killed.child.kill('SIGKILL');
  await expect.poll(() => isRunning(pid)).toBe(false);
  const states = async () => (await runs()).map(({ state }) => state).sort();
  await expect.poll(states, { timeout: 20_000, interval: 250 }).toEqual(['closed', 'open']);
});

test('an operator narrows, pauses and stops a wrap, and nothing that they send widens it', async () => {
  const { gateway, machine, start, runs, untilRuns } = await underRemoteControl();
  const { otto } = gateway.admin;
  const wrap = start('--deny-tools', 'crash');
  await wrap.initialize();
  const pid = await pidOf(wrap);

  await otto.control('narrow', { upstreams: UPSTREAM, allowTools: ['echo', 'crash'] });
  await expect
    .poll(() => wrap.messages.map(({ method }) => method))
    .toContain('notifications/tools/list_changed');
  expect((await wrap.ask('tools/list')).result.tools.map(({ name }) => name)).toEqual(['echo']);
  expect([await wrap.call('send_mail'), await wrap.call('crash')].map(reasonOf)).toEqual([
    'tool_denied',
    'tool_denied',
  ]);
  expect(machine.calls()).toEqual(['linger']);

  await otto.control('everyone', { paused: true });
  await untilCall(wrap, 'echo', 'paused');
  await otto.lift('everyone');
  await untilCall(wrap, 'echo', undefined);
  await otto.lift('narrow');
  await untilCall(wrap, 'send_mail', undefined);

  const unanswered = wrap.call('say', { lines: [] });
  await expect.poll(() => machine.calls()).toContain('say');
  const { control } = (await otto.stop((await runs())[0])).json;
  expect(reasonOf(await unanswered)).toBe('stopped');
  expect([await wrap.exited, isRunning(pid)]).toEqual([1, false]);
  await untilRuns(['stopped']);

  const before = machine.receivedLines();
  const again = start();
  again.send({ id: 1, method: 'tools/call', params: { name: 'echo' } });
  expect([await again.exited, again.stderr]).toEqual([1, expect.stringContaining('an operator has stopped')]);
  expect(machine.receivedLines()).toEqual(before);
  await otto.lift(control);
  expect(reasonOf(await start().call('echo'))).toBeUndefined();
});

test('while the gateway is away its last controls hold, through a restart too, and held calls are refused', async () => {
  const changes = { listen: { port: await freePort() } };
  const { gateway, machine, start } = await underRemoteControl(changes);
  await gateway.admin.otto.control('narrow', { denyTools: 'large', requireApproval: 'send_mail' });
  const wrap = start();
  const held = wrap.call('send_mail');
  await gateway.admin.lena.held();
  await gateway.close();
  expect(reasonOf(await held)).toMatch(/^approval_(pending|denied)$/);

  for (const each of [wrap, start()]) {
    const answers = await Promise.all(['echo', 'large', 'send_mail'].map((name) => each.call(name)));
    expect(answers.map(reasonOf)).toEqual([undefined, 'tool_denied', 'approval_denied']);
    await expect.poll(() => each.stderr).toContain('the gateway is away');
  }
  expect(machine.calls()).toEqual(['echo', 'echo']);

  const back = await startWithAdmin(reporting(changes), gateway);
  await expect
    .poll(async () => (await back.admin.vera.items('/runs')).map(({ calls }) => calls))
    .toEqual([3, 4]);
});

test('a key that is cut off pauses its wraps, and starts no more', async () => {
  const { gateway, start } = await underRemoteControl();
  const wrap = start();
  await wrap.call('echo');
  await gateway.admin.otto.control('leak', { match: { sub: 'laptop' }, deny: true });
  await untilCall(wrap, 'echo', 'paused');
  const again = start();
  expect([await again.exited, again.stderr]).toEqual([1, expect.stringContaining('refuses GATEHOUSE_KEY')]);
  await gateway.admin.otto.lift('leak');
  await untilCall(wrap, 'echo', undefined);
});

test('a held call does not run if it was cancelled, or if a mark or a control came meanwhile', async () => {
  const { gateway, machine, start } = await underRemoteControl();
  const { lena, otto } = gateway.admin;
  const tools = { whereabouts: { marks: 'private' }, send_mail: { refuseAfter: 'private', approval: true } };
  const wrap = start(
    '--policy',
    writeConfig({ upstreams: { 'Repo files': { tools } } }),
    '--require-approval',
    'echo',
  );

  wrap.send({ id: 'gone', method: 'tools/call', params: { name: 'echo', arguments: { n: 1 } } });
  const cancelled = await lena.held();
  wrap.send({ method: 'notifications/cancelled', params: { requestId: 'gone' } });
  await wrap.ask('ping');
  await lena.approve(cancelled);

  const marked = wrap.call('send_mail');
  const first = await lena.held();
  await wrap.call('whereabouts');
  await lena.approve(first);
  expect(reasonOf(await marked)).toBe('flow_denied');

  const narrowed = wrap.call('echo', { n: 2 });
  const second = await lena.held();
  await otto.control('late', { denyTools: 'echo' });
  await lena.approve(second);
  expect(reasonOf(await narrowed)).toBe('tool_denied');
  expect(machine.calls()).toEqual(['whereabouts']);
  expect(wrap.messages.map(({ id }) => id)).not.toContain('gone');
});

test("the user's own file cannot make them the approver that a control asks for", async () => {
  const { gateway, machine, start } = await underRemoteControl();
  await gateway.admin.otto.control('watch', { requireApproval: 'echo' });
  const wrap = start(
    '--policy',
    writeConfig({ upstreams: { 'Repo files': { tools: { echo: { approvers: 'self' } } } } }),
  );
  expect(reasonOf(await wrap.call('echo', { text: 'x'.repeat(2 ** 20) }))).toBe('argument_denied');
  wrap.send({ id: 'held', method: 'tools/call', params: { name: 'echo' } });
  expect((await gateway.admin.alice.approve(await gateway.admin.alice.held())).status).toBe(403);
  expect(machine.calls()).toEqual([]);
});

test('a call that asks for input is approved and counted once', async () => {
  const { gateway, machine, flags } = await underRemoteControl();
  const args = [...flags, '--require-approval', 'greet', '--max-tool-calls', '1', '--', ...MODERN];
  const client = await machine.connect(CLIENT_2_STATELESS, args, {
    capabilities: { elicitation: { form: {} } },
    prepare: (each) =>
      each.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'Ada' } })),
  });
  const greet = async () => textOf(await client.callTool({ name: 'greet', arguments: {} }));
  const greeting = greet();
  await gateway.admin.lena.approve(await gateway.admin.lena.held());
  expect(await greeting).toBe('Hello, Ada');
  expect(await greet()).toMatch(/^budget_exhausted/);
  expect(await gateway.admin.lena.items('/approvals')).toEqual([]);
});

test('a control that a wrap cannot read in full pauses it', async () => {
  const answer = {
    handle: 'aGFuZGxl',
    open: true,
    version: '1',
    controls: [{ name: 'new', denyOnSundays: true }],
  };
  const url = await listen(createServer((_, response) => response.end(JSON.stringify(answer))));
  const machine = desktop({ GATEHOUSE_KEY: LAPTOP.key });
  expect(reasonOf(await machine.start(['--remote-control', url]).call('echo'))).toBe('paused');
  expect(machine.calls()).toEqual([]);
});

test.each([
  ['not a URL', 'good', LAPTOP.key, /takes the gateway's URL/],
  ['http://127.0.0.1:1', 'missing', '', /needs a key/],
])('--remote-control %j with a key that is %s is wrong usage', async (url, _, key, message) => {
  const wrap = desktop({ GATEHOUSE_KEY: key }).start(['--remote-control', url]);
  expect([await wrap.exited, wrap.stderr]).toEqual([2, expect.stringMatching(message)]);
});
