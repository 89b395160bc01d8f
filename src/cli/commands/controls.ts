import { existsSync } from 'node:fs';
import { userInfo } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { auditFiles } from '../../audit/files.ts';
import { AuditTrail } from '../../audit/trail.ts';
import { loadConfigFileWithoutLock } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { keyringOf } from '../../config/secret.ts';
import { didYouMean } from '../../core/problem.ts';
import { tryLockDataDir } from '../../store/data-lock.ts';
import { openStore } from '../../store/open.ts';
import { Journal } from '../../store/recovery/journal.ts';
import { sqlitePath } from '../../store/sqlite.ts';
import type { Store } from '../../store/store.ts';
import * as records from '../../supervision/controls/control-records.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { NO_LOG, plural, print, printJson } from '../terminal.ts';

/** A running gateway polls the store four times a second. */
const AUDIT_WAIT_MS = 2000;

export function register(program: Command): void {
  const controls = program
    .command('controls')
    .description('work with the controls in the store, without the admin API');
  defineCommand(controls, {
    name: 'list',
    summary: 'show the pauses, stops and other controls that are in force',
    examples: ['gatehouse controls list'],
    reports: true,
  }).action(list);
  defineCommand(controls, {
    name: 'delete',
    summary: 'lift a control, as when it has shut out the operators',
    examples: ['gatehouse controls delete leaked-token'],
  })
    .argument('<name>', 'as "controls list" shows it')
    .action(remove);
}

async function list({ config: file, json }: CommonOptions): Promise<void> {
  await using state = await openState(file);
  const controls = [...(await state.read()).controls.values()].sort((one, other) => one.at - other.at);
  if (json)
    return printJson({ controls: controls.map((control) => ({ ...control, at: new Date(control.at) })) });
  print(
    ...controls.flatMap(({ name, guard, by, at }) => [
      name,
      `  ${JSON.stringify(guard)}`,
      `  set by ${by.email ?? by.sub} at ${new Date(at).toISOString()}`,
    ]),
    `${plural(controls.length, 'control')} in force`,
  );
}

async function remove(typed: string, { config: file }: CommonOptions): Promise<void> {
  const name = typed.trim();
  await using state = await openState(file);
  const { store, config } = state;
  const entry = {
    event: 'admin',
    issuer: 'gatehouse:cli',
    sub: userName(),
    action: 'control.delete',
    target: name,
  } as const;
  for (let failed = true; failed;) {
    const { controls, unchanged } = await state.read();
    const [control, now] = [controls.get(name), Date.now()];
    if (!control) {
      throw new Error(
        `There is no such control. ${didYouMean(name, [...controls.keys()]) ?? 'See "gatehouse controls list".'}`,
      );
    }
    const deletion = records.toApply([{ name, at: Math.max(now, control.at + 1) }], now);
    failed = (await store.transact([unchanged, ...deletion, records.toAuditLater(entry, now)])) !== undefined;
  }
  print(`Deleted ${name}.`);
  const isAudited = await audit(store, config);
  print(
    isAudited ? 'The audit trail has the record.' : 'The next gateway to run will write the audit record.',
  );
}

/** Opens the store beside any gateway that is using it. */
async function openState(file: string) {
  const { config } = loadConfigFileWithoutLock(file);
  const { dataDir, store: options } = config;
  // The journal is read first, so that it cannot be ahead of the store of a gateway that is serving.
  const journal = new Journal(dataDir, Date.now, options.timeout);
  const path = sqlitePath(dataDir);
  if (options.redis === undefined && !existsSync(path))
    throw new Error(`There is no state at ${path}. Run this where the gateway runs, once it has started.`);
  const store = await openStore(options, { dataDir, clock: Date.now, log: NO_LOG });
  return {
    config,
    store,
    /** The controls in the store, and those that the store has lost and a gateway would restore. */
    async read() {
      const [value, changes] = await Promise.all([store.get(records.VERSION), records.readChanges(store)]);
      for (const change of records.journaledChanges(journal))
        if (records.isNewer(change, changes.get(change.name))) changes.set(change.name, change);
      const controls = new Map(
        changes
          .values()
          .filter(records.isControl)
          .map((control) => [control.name, control]),
      );
      return { controls, unchanged: { op: 'expect', key: records.VERSION, value } as const };
    },
    [Symbol.asyncDispose]: () => store.close(),
  };
}

/** A trail has one writer: the gateway if one is running on this `dataDir`, and otherwise this command. */
async function audit(store: Store, config: Config): Promise<boolean> {
  const { dataDir } = config;
  const hasTrail = config.audit.sink === 'file' && auditFiles(dataDir).length > 0;
  using lock = hasTrail ? tryLockDataDir(dataDir) : undefined;
  if (lock) {
    const services = {
      keyring: keyringOf(config),
      clock: Date.now,
      log: NO_LOG,
      meter: { auditFailure() {}, auditDropped() {} },
    };
    const trail = await AuditTrail.open(dataDir, config.audit, services);
    await records.auditWaiting(store, (entry) => trail.require(entry)).finally(() => trail.close());
  }
  const deadline = performance.now() + AUDIT_WAIT_MS;
  while (await records.hasUnaudited(store)) {
    if (performance.now() > deadline) return false;
    await sleep(50);
  }
  return true;
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container often runs under a uid that has no name.
    return `uid ${process.getuid?.()}`;
  }
}
