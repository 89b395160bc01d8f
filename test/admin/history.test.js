import { expect, test } from 'vitest';
import { createPlace } from '../store/place.js';
import { alice, bob, createFleet } from '../supervision/fleet.js';

test("one person's refusals outlast minutes of another's, and the gap in the rest is marked", async () => {
  const place = createPlace();
  const supervisor = await createFleet(place, {}, { consoleUrl: 'https://mcp.acme.test/admin' }).start();
  const { operator } = supervisor;
  async function refuse({ identity }) {
    supervisor.recordCaller(identity);
    supervisor.recordCall({ event: 'denied', ...identity, upstream: 'cases', reason: 'tool_denied' });
    await supervisor.flush();
    place.now += 1000;
  }
  for (const who of [bob, bob, bob]) await refuse(who);
  expect((await operator.listDecisions()).completeSince).toBeUndefined();
  const floodBegan = place.now;
  for (let count = 0; count < 320; count++) await refuse(alice);
  const { items, completeSince } = await operator.listDecisions({ search: 'BOB@' });
  expect(items.map(({ sub }) => sub)).toEqual(['bob', 'bob', 'bob']);
  expect(completeSince).toBe(floodBegan + 20_000);
});
