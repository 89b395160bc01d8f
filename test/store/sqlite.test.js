import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { describe, expect, it, onTestFinished } from 'vitest';
import { checkStore } from '../../src/store/check.ts';
import { lockDataDir } from '../../src/store/data-lock.ts';
import { storeOptions } from '../../src/store/options.ts';
import { sqliteFault } from '../../src/store/sqlite-file.ts';
import { startGateway } from '../support/gateway.js';
import { storeContract } from './contract.js';
import { createPlace } from './place.js';

describe('the SQLite store', () => {
  storeContract(() => createPlace());

  it('keeps its files from other users', async () => {
    const place = createPlace();
    await (await place.open()).transact([{ op: 'put', key: 'a', value: '1' }]);
    onTestFinished(lockDataDir(place.dataDir));
    const files = ['.', ...readdirSync(place.dataDir)];
    expect(files).toContain('state.db-wal');
    expect(files.filter((file) => statSync(join(place.dataDir, file)).mode & 0o077)).toEqual([]);
  });

  it('refuses a newer format', async () => {
    const place = createPlace();
    await (await place.open()).close();
    new DatabaseSync(join(place.dataDir, 'state.db')).exec('PRAGMA user_version = 2');
    await expect(place.open()).rejects.toThrow(/format 2.*newer version/);
    expect((await checkStore(place.options, place.dataDir)).problem).toMatch('format 2');
  });

  it('gives up on a database that stays locked, and carries on afterwards', async () => {
    const place = createPlace({ timeout: '20ms' });
    const store = await place.open();
    const other = new DatabaseSync(join(place.dataDir, 'state.db'));
    const spend = () => store.transact([{ op: 'add', key: 'n', by: 1 }]);
    other.exec('BEGIN IMMEDIATE');
    await expect(spend()).rejects.toMatchObject({ name: 'StoreError' });
    other.exec('ROLLBACK');
    await spend();
    expect(await store.get('n')).toBe('1');
  });

  it('rolls back a batch that fails halfway, and carries on', async () => {
    const store = await createPlace().open();
    const put = (key, value) => ({ op: 'put', key, value });
    await expect(store.transact([put('a', '1'), put('b', null)])).rejects.toThrow('NOT NULL');
    await store.transact([put('c', '1')]);
    expect(await store.list({ prefix: '', limit: 9 })).toEqual([{ key: 'c', value: '1' }]);
  });

  it.each(['lock', 'state.db', 'state.db-wal'])('names dataDir when %s cannot be opened', async (name) => {
    const { dataDir } = createPlace();
    mkdirSync(join(dataDir, name), { recursive: true });
    await expect(startGateway({}, { dataDir })).rejects.toThrow(`dataDir ${dataDir} cannot be written`);
  });

  it.each([
    ['PRAGMA max_page_count = 1', 'disk'],
    ['PRAGMA query_only = ON', 'disk'],
    ['CREATE TABLE t (a)', undefined],
  ])('tells a disk fault from a mistake, after %s', (setup, kind) => {
    const db = new DatabaseSync(':memory:');
    const write = () => db.exec(`${setup}; CREATE TABLE t (a)`);
    expect(write).toThrow(expect.toSatisfy((error) => sqliteFault(error) === kind));
  });

  it('is checked without making anything', async () => {
    const { options, dataDir } = createPlace();
    expect(await checkStore(options, dataDir)).not.toHaveProperty('problem');
    expect(existsSync(dataDir)).toBe(false);
  });
});

describe('the lock on dataDir', () => {
  it('admits one instance at a time', () => {
    const { dataDir } = createPlace();
    const release = lockDataDir(dataDir);
    expect(() => lockDataDir(dataDir)).toThrow(`Another Gatehouse is using ${dataDir}`);
    release();
    lockDataDir(dataDir)();
  });

  it('lets a check in, and goes with kill -9 while the state stays', async () => {
    const place = createPlace();
    const contents = `
      import { lockDataDir } from './src/store/data-lock.ts';
      import { SqliteEngine, sqlitePath } from './src/store/sqlite.ts';
      lockDataDir(process.argv[1]);
      const engine = new SqliteEngine(sqlitePath(process.argv[1]), 1000);
      engine.run([{ op: 'transact', steps: [{ op: 'add', key: 'n', by: 3 }] }], 0);
      console.log('written');
      process.stdin.on('data', () => engine[Symbol.dispose]());`;
    const child = spawn(process.execPath, ['-e', contents, place.dataDir]);
    onTestFinished(() => child.kill('SIGKILL'));
    await once(child.stdout, 'data');

    expect(() => lockDataDir(place.dataDir)).toThrow('Another Gatehouse');
    expect(await checkStore(place.options, place.dataDir)).not.toHaveProperty('problem');
    child.kill('SIGKILL');
    await once(child, 'exit');
    lockDataDir(place.dataDir)();
    expect(await (await place.open()).list({ prefix: '', limit: 9 })).toEqual([{ key: 'n', value: '3' }]);
  });
});

describe('store options', () => {
  it('mean SQLite when absent', () => {
    expect(storeOptions.parse(undefined)).toEqual({ prefix: 'gatehouse:', timeout: 2000 });
  });

  it.each([
    [{ redis: 'localhost:6379' }, 'redis://'],
    [{ redis: 'redis://:100%@localhost' }, 'percent-encoded'],
    [{ redis: 'redis://localhost/db' }, 'redis://'],
    [{ redis: 'redis://localhost', tls: {} }, 'rediss://'],
    [{ redis: 'rediss://localhost', tls: { ca: 'ca.pem' } }, '${file:path}'],
  ])('refuse %j', (given, hint) => {
    expect(storeOptions.safeParse(given).error.issues[0].message).toContain(hint);
  });
});
