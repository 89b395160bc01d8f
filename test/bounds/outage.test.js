import { DatabaseSync } from 'node:sqlite';
import { test } from 'vitest';
import { sqlitePath } from '../../src/store/sqlite.ts';
import { rideOut, UPDATE_BUDGET } from './outage.js';
import { startBounded } from './world.js';

test('while another program locks SQLite, only calls that need it get 503, and service resumes', async () => {
  const gateway = await startBounded({ ...UPDATE_BUDGET, store: { timeout: '100ms' } });
  await rideOut(gateway, (work) => {
    const other = new DatabaseSync(sqlitePath(gateway.dataDir));
    other.exec('BEGIN IMMEDIATE');
    return work().finally(() => other.close());
  });
});
