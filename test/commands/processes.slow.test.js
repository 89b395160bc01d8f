import { existsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf, rpc } from '../support/caller.js';
import { isRunning } from './processes.js';
import { scripted, SCRIPTED, startCommandGateway, valueOf } from './world.js';

const whoami = async (caller) => valueOf(await caller.call('whoami'));
const untilCalled = (server, times = 1) =>
  expect.poll(() => server.received('tools/call').length).toBe(times);
const hang = (caller) =>
  caller.open('POST', rpc('tools/call', { name: 'hang', _meta: { progressToken: 1 } }));

describe('who shares a process', () => {
  test.for([
    ['principal', [1, 2, 1]],
    ['session', [1, 1, 1]],
    ['gateway', [1, 2, 3]],
  ])('per %s', async ([per, counts]) => {
    const { alice, bob, server, close } = await startCommandGateway({ process: { per } });
    const seen = [];
    for (const person of [alice, alice, bob]) seen.push((await whoami(await person.inSession())).count);
    expect(seen).toEqual(counts);
    expect(server.received('initialize')).toHaveLength(counts.filter((count) => count === 1).length);
    await close();
    expect(server.running()).toEqual([]);
  });

  test("the end of a session ends its own process, and leaves a person's", async () => {
    for (const [per, running, status] of [
      ['session', 0, 404],
      ['principal', 1, 404],
    ]) {
      const { alice, server } = await startCommandGateway({ process: { per } });
      const session = await alice.inSession();
      expect((await session.send('DELETE')).status).toBe(200);
      await expect.poll(() => server.running().length).toBe(running);
      expect((await session.call('whoami')).status).toBe(status);
    }
  });
});

test("an operator's stop ends the session's call and its process", async () => {
  const server = scripted();
  const { alice, admin } = await startWithAdmin({ cases: server.settings({ process: { per: 'session' } }) });
  const call = (await alice.inSession()).call('hang');
  await untilCalled(server);
  await admin.otto.stop((await admin.otto.waitFor('/runs'))[0]);
  expect(reasonOf(await call)).toBe('stopped');
  await expect.poll(server.running).toEqual([]);
});

describe('the place of a process', () => {
  test("has none of the gateway's variables, and lasting folders of its owner's own", async () => {
    vi.stubEnv('GATEHOUSE_SECRET', 'for the gateway alone');
    vi.stubEnv('HTTPS_PROXY', 'http://127.0.0.1:1');
    const settings = { command: [...SCRIPTED, '{dir}/a', '$HOME', 8080], env: { STATE: '{dir}/state' } };
    const { alice, bob } = await startCommandGateway(settings);
    const [hers, his] = [valueOf(await alice.call('place')), valueOf(await bob.call('place'))];
    vi.unstubAllEnvs();
    const dir = dirname(hers.env.STATE);
    expect(hers.args).toEqual([`${dir}/a`, '$HOME', '8080']);
    expect(JSON.stringify(hers)).not.toContain('for the gateway alone');
    expect(hers.env).toMatchObject({
      PATH: process.env.PATH,
      HTTPS_PROXY: 'http://127.0.0.1:1',
      HOME: hers.cwd,
    });
    for (const name of ['STATE', 'HOME', 'TMPDIR']) expect(hers.env[name]).not.toBe(his.env[name]);
    expect(hers.env.npm_config_cache).toBe(his.env.npm_config_cache);
    expect([statSync(dir).mode & 0o777, existsSync(hers.env.TMPDIR)]).toEqual([0o700, true]);
    // Otherwise a caller who may write files could leave code for the next process to run.
    expect([hers.cwd, hers.env.HOME].filter((path) => path.startsWith(dir))).toEqual([]);
  });

  test('follows a reload, which ends idle processes and lets a call finish', async () => {
    const { alice, bob, server, reload } = await startCommandGateway({ env: { COLOUR: 'red' } });
    const session = await alice.inSession();
    const stream = await session.open('GET');
    const slow = bob.call('echo', { value: 'late', delay: 300 });
    await untilCalled(server);
    const old = server.pids();
    await reload({ cases: server.settings({ env: { COLOUR: 'blue' } }) });
    expect(valueOf(await session.call('place')).env.COLOUR).toBe('blue');
    expect(valueOf(await slow)).toBe('late');
    await stream.finished;
    await expect.poll(() => old.filter(isRunning)).toEqual([]);
  });

  test('outlasts a reload that changes only the policy', async () => {
    const { alice, server, reload } = await startCommandGateway();
    await whoami(alice);
    await reload({ cases: server.settings({ tools: { whoami: 'cases:read' } }) });
    expect((await whoami(alice)).count).toBe(2);
    expect((await alice.call('crash')).status).toBe(403);
    expect(server.received('tools/call')).toHaveLength(2);
  });
});

describe('limits', () => {
  test('at max, an idle process makes room, and else the caller is told to try again', async () => {
    const { alice, bob, root, server, metrics } = await startCommandGateway({ process: { max: 1 } });
    const { pid } = await whoami(alice);
    await whoami(bob);
    expect(isRunning(pid)).toBe(false);
    void hang(bob).catch(() => {});
    await untilCalled(server, 3);
    const refused = await root.call('whoami');
    expect([refused.status, reasonOf(refused), refused.headers['retry-after']]).toEqual([
      503,
      'overloaded',
      '1',
    ]);
    expect(server.received('tools/call')).toHaveLength(3);
    expect(await metrics()).toContain('gatehouse_processes{upstream="cases"} 1');
    expect(await metrics()).toContain('gatehouse_process_events_total{upstream="cases",event="evicted"} 1');
  });

  test('an idle process is ended with all that it started, and the session goes on', async () => {
    const { alice, server } = await startCommandGateway({ process: { idle: '100ms' } });
    const session = await alice.inSession();
    const orphan = valueOf(await session.call('orphan'));
    await expect.poll(() => [orphan, ...server.pids()].filter(isRunning)).toEqual([]);
    expect((await whoami(session)).count).toBe(1);
  });

  test('a session that has lost its own process is told so', async () => {
    const { alice, server } = await startCommandGateway({ process: { per: 'session', idle: '100ms' } });
    const session = await alice.inSession();
    await expect.poll(server.running).toEqual([]);
    await expect
      .poll(
        async () =>
          (await session.send('POST', { jsonrpc: '2.0', method: 'notifications/initialized' })).status,
      )
      .toBe(404);
  });
});

describe('failures', () => {
  test('a crash fails the calls in flight, which are not sent again, and the next call has a new process', async () => {
    const { alice, server, logs } = await startCommandGateway();
    const hanging = alice.call('hang');
    await untilCalled(server);
    const answers = [await alice.call('crash'), await hanging];
    expect(answers.map(reasonOf)).toEqual(['upstream_unreachable', 'upstream_unreachable']);
    expect(answers[0].text).not.toContain('it broke');
    expect((await whoami(alice)).count).toBe(1);
    expect(server.received('tools/call').map(({ params }) => params.name)).toEqual([
      'hang',
      'crash',
      'whoami',
    ]);
    expect(logs.find(({ level }) => level === 'warn').error).toMatch(/exited with code 3.*\nit broke$/);
  });

  test.for([
    ['is missing', ['no-such-program'], /no-such-program could not be started: there is no such program/],
    [
      'exits at once',
      [process.execPath, '-e', 'throw new Error("no API key")'],
      /exited with code 1[^]*Error: no API key/,
    ],
    [
      'never answers',
      [process.execPath, '-e', 'console.error("waiting"); process.stdin.resume()'],
      /did not answer within 1s[^]*waiting/,
    ],
  ])('a command that %s tells the operator why, and is not started in a loop', async ([, command, why]) => {
    const now = Date.now();
    const { alice, logs } = await startCommandGateway(
      { command, process: { startTimeout: '1s' } },
      {},
      { clock: () => now },
    );
    for (let times = 0; times < 10; times++)
      expect(reasonOf(await alice.call('whoami'))).toBe('upstream_unreachable');
    expect(logs.filter(({ level }) => level === 'error').map(({ error }) => error)).toEqual([
      expect.stringMatching(why),
    ]);
  });

  test('a server that dies of the probe for its era is started again, and not probed from then on', async () => {
    const { alice, bob, server } = await startCommandGateway({ env: { PROBE: 'exit' } });
    expect([(await whoami(alice)).count, (await whoami(bob)).count]).toEqual([1, 1]);
    expect(server.received('server/discover')).toHaveLength(1);
  });
});
