import { dirname } from 'node:path';
import { createInterface } from 'node:readline';
import { Option } from 'commander';
import type { Command } from 'commander';
import { ConfigError, loadConfigFileWithoutLock } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { isUpToDate, writeLock } from '../../config/lock-write.ts';
import { lockFileIn, readLock } from '../../config/lock.ts';
import type { Lock, Pinned } from '../../config/lock.ts';
import { keyringOf } from '../../config/secret.ts';
import { httpUrl } from '../../core/options.ts';
import { SKILL_FILE } from '../../mcp/skills.ts';
import { defineCommand, requireUpstream } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { flag } from '../init/flags.ts';
import { changesOf, describeChange, isAbsence } from '../pin/changes.ts';
import type { PinChange } from '../pin/changes.ts';
import { withToken, withUrl } from '../pin/connection.ts';
import { merge } from '../pin/merge.ts';
import type { MergeOptions } from '../pin/merge.ts';
import { describeProposal, proposalsOf } from '../pin/proposals.ts';
import type { Proposed } from '../pin/proposals.ts';
import { summaryOf, takeSnapshot } from '../pin/snapshot.ts';
import { EXIT, plural, print, printError, printJson } from '../terminal.ts';
import { readToken } from '../token-input.ts';

interface PinOptions extends CommonOptions, MergeOptions {
  readonly check?: boolean;
  readonly yes?: boolean;
  readonly from?: string;
  readonly token?: string;
  readonly signIn?: boolean;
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
    examples: [
      'gatehouse pin',
      'gatehouse pin --check',
      'gatehouse pin cases --also --from http://cases-next.internal:3000/mcp',
      'gatehouse pin cases --token - < token.txt',
    ],
    reports: true,
  })
    .argument('[upstreams...]', 'default: all of them')
    .addOption(
      new Option('--check', 'write nothing; print what differs, and exit 1 if it would be refused').conflicts(
        ['also', 'keep', 'reset'],
      ),
    )
    .option('--also', 'add what the server offers now and keep the rest, so that an upgrade has no gap')
    .option('--from <url>', 'with --also or --check: list the server at this URL', flag(httpUrl))
    .option('-y, --yes', 'write without asking on a terminal')
    .option('--token <file>', "list with this bearer token instead of the config's credential (- for stdin)")
    .option('--sign-in', 'sign in at servers with auth.link, as it does by itself on a terminal')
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
  if (options.from !== undefined && (chosen.length > 1 || !(options.also || options.check)))
    command.error('error: --from adds to the pins of one upstream: gatehouse pin NAME --also --from URL');
  const token = options.token === undefined ? undefined : await readToken(options.token);

  const results: Result[] = [];
  for (const upstream of chosen) results.push(await compare(loaded, lock, upstream, options, token));
  const dropped =
    asked.length > 0 || options.check || options.also
      ? []
      : [...lock.keys()].filter((name) => !all.includes(name));
  const next: Lock = new Map([
    ...[...lock].filter(([name]) => !dropped.includes(name)),
    ...results.map(({ upstream, pinned }) => [upstream, pinned] as const),
  ]);
  const report = [
    ...results.map((result) => describe(result).join('\n')),
    ...dropped.map((name) => `${name}: no longer in the config, so its pins are dropped`),
  ].join('\n');
  const stale = !options.check && !isUpToDate(file, next);
  const asks = stale && !options.yes && process.stdin.isTTY && process.stdout.isTTY;
  if (!options.json) print(report);
  else if (asks) printError(report);
  const written = stale && (!asks || (await confirm(`Write ${file}?`)));
  if (written) writeLock(file, next);

  const ok =
    written === stale &&
    results.every((result) => (options.check ? matches(result) : !result.changes.some(isAmbiguous)));
  if (!ok) process.exitCode = EXIT.findings;
  if (options.json) {
    const upstreams = results.map((result) => ({ ...result, pinned: undefined }));
    return printJson({ ok, file, written, dropped, upstreams });
  }
  const accept = `gatehouse pin${options.from ? ` ${chosen[0]?.[0]} --also --from URL` : ''}`;
  if (options.check)
    print(ok ? `Nothing has drifted from ${file}.` : `To accept what is shown here, run: ${accept}`);
  else if (written !== stale) print('Nothing was written.');
  else if (written) print(`Wrote ${file}. Review it and commit it; a running gateway reloads it by itself.`);
  else print(`${file} is up to date. If a gateway still reports drift, run: gatehouse pin --reset`);
}

const isAmbiguous = ({ change }: PinChange) => change === 'ambiguous';
const matches = ({ wasPinned, changes }: Result) => wasPinned && changes.every(isAbsence);

function describe({ upstream, wasPinned, changes, proposals, pinned }: Result): string[] {
  const state = changes.length > 0 ? plural(changes.length, 'difference') : 'as pinned';
  const shown = wasPinned ? changes : changes.filter(isAmbiguous);
  return [
    `${upstream}: ${wasPinned ? state : 'had no pins'} (${summaryOf(pinned)})`,
    ...shown.flatMap(describeChange),
    ...proposals.map(describeProposal),
  ];
}

async function compare(
  { config, folder, policy }: Loaded,
  lock: Lock,
  [upstream, configured]: [string, Loaded['config']['upstreams'][string]],
  options: PinOptions,
  token: string | undefined,
): Promise<Result> {
  const before = lock.get(upstream);
  const connection = options.from ? withUrl(configured, options.from) : configured;
  const locked =
    before?.definitions.flatMap(({ capability }) => (capability.skill ? capability.name : [])) ?? [];
  // An entry such as `skill://refunds/*` may be the only sign of a skill that the server does not list.
  const declared = Object.keys(configured.resources).map((key) =>
    key.replace(/\/(\*|\{\+\w+\})$/, SKILL_FILE),
  );
  const snapshot = await takeSnapshot(upstream, token ? withToken(connection, token) : connection, {
    publicUrl: config.publicUrl,
    folder,
    keyring: connection.identity ? keyringOf(config) : undefined,
    skills: [...locked, ...declared.filter((uri) => !/[*{]/.test(uri))],
    signIn: options.signIn ?? process.stdin.isTTY,
    credentialHint: connection.auth.link
      ? `Sign in to it: "gatehouse pin ${upstream} --sign-in".`
      : options.from
        ? "Give it a credential with --token FILE. The config's goes only to the origin of the upstream's url."
        : `Give it a credential that it accepts: auth in the config, or "gatehouse pin ${upstream} --token FILE".`,
  });
  const isKept = (each: PinChange) =>
    options.also ? isAbsence(each) : options.keep && each.change === 'absent';
  const changes = changesOf(before, snapshot).filter((each) => !isKept(each));
  const proposals = proposalsOf(snapshot, changes, upstream, policy);
  return { upstream, wasPinned: !!before, changes, proposals, pinned: merge(before, snapshot, options) };
}

/** Only a yes accepts. The end of the input does not. */
async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  using lines = createInterface({ input: process.stdin });
  for await (const line of lines) return /^y(es)?$/i.test(line.trim());
  return false;
}
