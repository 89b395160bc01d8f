import { join } from 'node:path';
import { expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { CLIENT_2_STATELESS, connect } from '../support/clients.js';
import { PEOPLE } from '../support/gateway.js';
import { childrenOf, isRunning } from './processes.js';
import { scripted, startCommandGateway, valueOf } from './world.js';

const [PRINCIPALS, SESSIONS_EACH, MAX, AT_ONCE] = [50, 40, 8, 6];

test(
  '2,000 sessions with hang-ups and crashes leave at most max processes, and none after shutdown',
  { timeout: 180_000 },
  async () => {
    const server = scripted();
    const gateway = await serveGateway({ cases: server.settings({ process: { max: MAX } }) });
    const { pid } = gateway.running.child;
    let most = 0;
    using _sampler = setInterval(() => (most = Math.max(most, childrenOf(pid).length)), 10);

    async function work(index) {
      const person = await gateway.as({ ...PEOPLE.bob, sub: `person-${index}` });
      const counts = new Map();
      for (let round = 0; round < SESSIONS_EACH; round++) {
        const session = await person.inSession();
        const seen = valueOf(await session.call('whoami'));
        // A process has counted this person's calls, in all their sessions, and nobody else's.
        counts.set(seen.pid, (counts.get(seen.pid) ?? 0) + 1);
        expect(seen.count).toBe(counts.get(seen.pid));
        const slow = { name: 'echo', arguments: { delay: 60_000 }, _meta: { progressToken: 1 } };
        if (round % 2) (await session.open('POST', rpc('tools/call', slow))).hangUp();
        if (round === index % SESSIONS_EACH)
          expect(reasonOf(await session.call('crash'))).toBe('upstream_unreachable');
      }
    }
    const people = Array(PRINCIPALS).keys();
    await Promise.all(
      Array.from({ length: AT_ONCE }, async () => {
        for (const index of people) await work(index);
      }),
    );

    expect(most).toBe(MAX);
    expect(server.pids().length).toBeGreaterThan(PRINCIPALS);
    expect((await gateway.running.stop()).code).toBe(0);
    expect(server.pids().filter(isRunning)).toEqual([]);
  },
);

test('a server that leaves the probe for its era unanswered is taken for a legacy one', async () => {
  const { alice } = await startCommandGateway({ env: { PROBE: 'ignore' } });
  expect(valueOf(await alice.call('whoami')).count).toBe(1);
});

test('a server of both eras that is slow to start still speaks the modern one', async () => {
  const command = [process.execPath, join(import.meta.dirname, 'sdk-server.js')];
  const { alice } = await startCommandGateway({ command, env: { START_DELAY: 3200 } });
  expect(valueOf(await (await connect(CLIENT_2_STATELESS, alice)).callTool({ name: 'era' }))).toBe('modern');
});
