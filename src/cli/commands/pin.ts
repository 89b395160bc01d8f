import { dirname } from 'node:path';
import { Option } from 'commander';
import type { Command } from 'commander';
import { ConfigError, loadConfigFileWithoutLock } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { writeLock } from '../../config/lock-write.ts';
import { lockFileIn, readLock } from '../../config/lock.ts';
import type { Lock, Pinned } from '../../config/lock.ts';
import { keyringOf } from '../../config/secret.ts';
import { connectionShape } from '../../upstream/options.ts';
import type { ConnectionOptions } from '../../upstream/options.ts';
import { defineCommand, requireUpstream } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { changesOf, describeChange } from '../pin/changes.ts';
import type { PinChange } from '../pin/changes.ts';
import { describeProposal, proposalsOf } from '../pin/proposals.ts';
import type { Proposed } from '../pin/proposals.ts';
import { identityOf, summaryOf, takeSnapshot } from '../pin/snapshot.ts';
import type { Snapshot } from '../pin/snapshot.ts';
import { EXIT, plural, print, printJson } from '../terminal.ts';
import { readToken } from '../token-input.ts';

interface PinOptions extends CommonOptions {
  readonly check?: boolean;
  readonly keep?: boolean;
  readonly reset?: boolean;
  readonly token?: string;
}

interface Result {
  readonly upstream: string;
  readonly wasPinned: boolean;
  readonly changes: readonly PinChange[];
  readonly proposals: readonly Proposed[];
  readonly pinned: Pinned;
}

export function register(program: Command): void {
  defineCommand(program, {
    name: 'pin',
    summary: "record the upstreams' definitions in gatehouse.lock, so that changes to them are refused",
    examples: ['gatehouse pin', 'gatehouse pin --check', 'gatehouse pin cases --token - < token.txt'],
    reports: true,
  })
    .argument('[upstreams...]', 'default: all of them')
    .addOption(
      new Option('--check', 'write nothing; print what differs, and exit 1 if it would be refused').conflicts(
        ['keep', 'reset'],
      ),
    )
    .option('--token <file>', "list with this bearer token instead of the config's credential (- for stdin)")
    .option('--keep', 'keep the pins of what the server does not offer now')
    .option('--reset', 'make running gateways forget the drift that they have seen')
    .action(pin);
}

async function pin(asked: string[], options: PinOptions, command: Command): Promise<void> {
  const loaded = loadConfigFileWithoutLock(options.config);
  const file = lockFileIn(dirname(options.config));
  const { lock, faults } = readLock(file);
  if (faults.length > 0) throw new ConfigError(faults);

  const all = Object.keys(loaded.config.upstreams);
  for (const name of asked) requireUpstream(command, name, all);
  const chosen = Object.entries(loaded.config.upstreams).filter(
    ([name]) => asked.length === 0 || asked.includes(name),
  );
  if (options.token !== undefined && chosen.length > 1)
    command.error('error: a token is for one server, so name its upstream: gatehouse pin NAME --token FILE');
  const token = options.token === undefined ? undefined : await readToken(options.token);

  const results: Result[] = [];
  for (const [upstream, connection] of chosen) {
    const before = lock.get(upstream);
    const snapshot = await snapshotOf(loaded, upstream, token ? withToken(connection, token) : connection);
    const changes = changesOf(before, snapshot).filter(({ change }) => !options.keep || change !== 'absent');
    const proposals = proposalsOf(snapshot, changes, upstream, loaded.policy);
    const pinned = merge(before, snapshot, options);
    results.push({ upstream, wasPinned: !!before, changes, proposals, pinned });
  }
  const dropped =
    asked.length > 0 || options.check ? [] : [...lock.keys()].filter((name) => !all.includes(name));
  const next: Lock = new Map([
    ...[...lock].filter(([name]) => !dropped.includes(name)),
    ...results.map(({ upstream, pinned }) => [upstream, pinned] as const),
  ]);
  const written = !options.check && writeLock(file, next);

  const ok = results.every((result) => (options.check ? matches(result) : !result.changes.some(isAmbiguous)));
  if (!ok) process.exitCode = EXIT.findings;
  if (options.json) {
    const upstreams = results.map((result) => ({ ...result, pinned: undefined }));
    return printJson({ ok, file, written, dropped, upstreams });
  }
  for (const result of results) print(describe(result).join('\n'));
  for (const name of dropped) print(`${name}: no longer in the config, so its pins are dropped`);
  if (options.check)
    print(ok ? `Nothing has drifted from ${file}.` : 'To accept what is shown here, run: gatehouse pin');
  else if (written) print(`Wrote ${file}. Review it and commit it; a running gateway reloads it by itself.`);
  else print(`${file} is up to date. If a gateway still reports drift, run: gatehouse pin --reset`);
}

const isAmbiguous = ({ change }: PinChange) => change === 'ambiguous';
const matches = ({ wasPinned, changes }: Result) =>
  wasPinned && changes.every(({ change }) => change === 'absent');

function describe({ upstream, wasPinned, changes, proposals, pinned }: Result): string[] {
  const state = changes.length > 0 ? plural(changes.length, 'difference') : 'as pinned';
  const shown = wasPinned ? changes : changes.filter(isAmbiguous);
  return [
    `${upstream}: ${wasPinned ? state : 'had no pins'} (${summaryOf(pinned)})`,
    ...shown.flatMap(describeChange),
    ...proposals.map(describeProposal),
  ];
}

function snapshotOf({ config, folder }: Loaded, name: string, connection: ConnectionOptions) {
  return takeSnapshot(name, connection, {
    publicUrl: config.publicUrl,
    folder,
    keyring: connection.identity ? keyringOf(config) : undefined,
    credentialHint: `Give it a credential that it accepts: auth in the config, or "gatehouse pin ${name} --token FILE".`,
  });
}

function withToken(connection: ConnectionOptions, bearer: string): ConnectionOptions {
  const headers = Object.entries(connection.auth.headers).filter(
    ([name]) => name.toLowerCase() !== 'authorization',
  );
  const auth = connectionShape.auth.parse({ bearer, headers: Object.fromEntries(headers) });
  return { ...connection, auth };
}

function merge(before: Pinned | undefined, live: Snapshot, { keep, reset }: PinOptions): Pinned {
  const offered = new Set(
    [...live.ambiguous, ...live.definitions.map(({ capability }) => capability)].map(identityOf),
  );
  const kept = keep ? before : undefined;
  return {
    resets: reset ? (before?.resets ?? 0) + 1 : before?.resets,
    instructions: live.instructions ?? kept?.instructions,
    definitions: [
      ...live.definitions,
      ...(kept?.definitions.filter(({ capability }) => !offered.has(identityOf(capability))) ?? []),
    ],
  };
}
