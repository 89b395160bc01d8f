import { DatabaseSync } from 'node:sqlite';
import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/clock.ts';
import { sqlitePath } from '../../src/store/sqlite.ts';
import { atEnd } from '../support/servers.js';
import { aliceThrough, startBounded, stoppedClock, tally, times } from './world.js';

test('a session for every call escapes no window budget and no mark, and leaves nothing in the store', async () => {
  const time = stoppedClock();
  const budgets = [
    { calls: 5, per: 'session' },
    { calls: 20, per: '1h', tools: 'list_*' },
  ];
  const gateway = await startBounded({ guards: [{ budgets }] }, time);
  const callsAnew = (caller, count, tool) =>
    times(count, async (index) => {
      const session = await caller.inSession();
      const answer = await session.call(tool);
      if (index % 2) await session.send('DELETE');
      return answer;
    });
  expect(tally(await callsAnew(gateway.alice, 1, 'export_cases'))).toEqual({ ran: 1 });
  expect(tally(await callsAnew(gateway.alice, 50, 'list_cases'))).toEqual({ ran: 20, budget_exhausted: 30 });
  const mailer = await aliceThrough(gateway, 'agent', '/mail/mcp');
  expect(tally(await callsAnew(mailer, 9, 'post_public'))).toEqual({ flow_denied: 9 });
  expect([gateway.upstream.calls.length, gateway.mail.calls.length]).toEqual([21, 0]);

  const state = new DatabaseSync(sqlitePath(gateway.dataDir));
  atEnd(() => state.close());
  const stored = () =>
    state
      .prepare('SELECT key FROM records')
      .all()
      .map(({ key }) => key);
  time.now += HOUR;
  await expect.poll(() => gateway.records('run.closed')).toHaveLength(60);
  expect(stored().length).toBeGreaterThan(60);
  time.now += 8 * DAY;
  await expect.poll(stored).toEqual([expect.stringMatching(/^replica\//)]);
});
