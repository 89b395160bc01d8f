import { hash } from 'node:crypto';
import { existsSync, renameSync } from 'node:fs';
import { DAY } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { APPLIED, FULL } from '../engine.ts';
import type { Engine } from '../engine.ts';
import { SqliteEngine, sqlitePath } from '../sqlite.ts';
import type { Step } from '../store.ts';
import type { Journal } from './journal.ts';
import type { LossServices } from './loss.ts';

const RECORDS_PER_TRANSACTION = 200;
const COUNTER = /^\d+$/;
const MARKER_LIFETIME = 30 * DAY;
/** Tells a Redis that this release has begun to fill, in another replica or an interrupted start, from one of 0.1.0. */
const BEGAN_EMPTY = 'carried/began-empty';

/** Moves the state that `dataDir` holds in SQLite into Redis, and renames the database so that it happens once. */
export async function carryOver(
  dataDir: string,
  redis: Engine,
  journal: Journal,
  { audit, clock, log }: LossServices,
): Promise<void> {
  const path = sqlitePath(dataDir);
  if (!existsSync(path)) {
    // A replica with nothing to carry starts though Redis is down.
    await noteIfEmpty(redis, clock()).catch(() => {});
    return;
  }
  const kept = `${path}.old`;
  try {
    const beganEmpty = await noteIfEmpty(redis, clock());
    // 0.1.0 had no journal, and left the database behind when it moved to Redis. That state is outdated.
    const isOutdated = journal.isNew && !beganEmpty;
    const count = await copy(path, isOutdated ? undefined : redis, clock());
    renameSync(path, kept);
    if (isOutdated)
      return log.warn({ kept }, 'Redis was in use already, so the state in SQLite was not carried over');
    log.info({ records: count, kept }, 'the state was carried over from SQLite to Redis');
    await audit.append({ event: 'store', reason: 'carried_over', detail: `${count} records` });
  } catch (error) {
    throw new Error(
      `The state in ${path} could not be carried over to Redis (${describeError(error)}). Start again once that is fixed, or move the file away to do without it.`,
    );
  }
}

/** Whether Redis is empty, or was when a replica first reached it. */
async function noteIfEmpty(redis: Engine, now: number): Promise<boolean> {
  const [count, marker] = await redis.run(
    [
      { op: 'count', prefix: '' },
      { op: 'get', key: BEGAN_EMPTY },
    ],
    now,
  );
  if (count !== 0) return Boolean(marker);
  const note = { op: 'put', key: BEGAN_EMPTY, value: 'true', expiresAt: now + MARKER_LIFETIME } as const;
  await redis.run([{ op: 'transact', steps: [note] }], now);
  return true;
}

/** Closing the database also folds its write-ahead log into the one file. */
async function copy(path: string, target: Engine | undefined, now: number): Promise<number> {
  using source = new SqliteEngine(path, 0);
  let count = 0;
  for (const rows of target ? source.export(RECORDS_PER_TRANSACTION) : []) {
    const live = rows.filter(({ expiresAt }) => (expiresAt ?? Infinity) > now);
    // Counters add up over replicas, so a marker keeps a start that was interrupted from adding them twice.
    const marker = `carried/${hash('sha256', JSON.stringify(rows), 'base64url')}`;
    const steps: Step[] = [
      { op: 'expect', key: marker, value: undefined },
      { op: 'put', key: marker, value: 'true', expiresAt: now + MARKER_LIFETIME },
      ...live.map(({ key, value, expiresAt }): Step =>
        COUNTER.test(value)
          ? { op: 'add', key, by: Number(value), expiresAt }
          : { op: 'put', key, value, expiresAt, keepLonger: true },
      ),
    ];
    const [reply] = (await target?.run([{ op: 'transact', steps }], now)) ?? [];
    if (reply === FULL) throw new Error('Redis is full');
    if (reply === APPLIED) count += live.length;
  }
  return count;
}
