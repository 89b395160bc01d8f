import { pipeline } from 'node:stream/promises';
import { InvalidArgumentError, Option } from 'commander';
import type { Command } from 'commander';
import { OUTCOMES, searchCalls } from '../../audit/search/calls.ts';
import type { CallQuery } from '../../audit/search/calls.ts';
import { loadConfigFile } from '../../config/load.ts';
import { auditPaths, cannotRead } from '../audit-paths.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { EXIT, plural, printError, showProgress } from '../terminal.ts';
import { FORMATS } from './formats.ts';
import { timeFlag } from './time-flag.ts';

interface SearchFlags extends CommonOptions, CallQuery {
  readonly dataDir?: string;
  readonly format: keyof typeof FORMATS;
}

const PROGRESS_STEP = 32 * 2 ** 20;

function trimmed(written: string): string {
  if (!written.trim()) throw new InvalidArgumentError('Expected a value.');
  return written.trim();
}

export function registerSearch(audit: Command): void {
  defineCommand(audit, {
    name: 'search',
    summary: 'list calls, each with its outcome, in the order of their start',
    examples: [
      'gatehouse audit search --email alice@acme.com --since 2027-01-05 --until 2027-01-05 --format csv',
      "gatehouse audit search replicas/*/*.jsonl --capability 'delete_*' --since 24h",
    ],
  })
    .argument('[files...]', 'audit files of any replicas, in any order (default: those in dataDir)')
    .option('--data-dir <folder>', "a folder such as a wrap's, in place of a config")
    .option('--email <address>', 'in any letter case', trimmed)
    .option('--sub <subject>', "a person's subject, or a key's name", trimmed)
    .option('--client <id>', 'the OAuth client', trimmed)
    .option('--token-id <id>', "a token's jti, or the tokenId of a record", trimmed)
    .option('--upstream <name>', 'the upstream', trimmed)
    .option(
      '--capability <pattern>',
      "a tool, prompt:NAME or resource:URI, by its own name or an endpoint's, with * as a wildcard",
      trimmed,
    )
    .addOption(new Option('--outcome <outcomes...>', 'how the call ended').choices(OUTCOMES))
    .option(
      '--since <time>',
      'a date in UTC, a time with a zone, or a time ago such as 24h',
      timeFlag('start'),
    )
    .option('--until <time>', 'likewise; a date includes its whole day', timeFlag('end'))
    .addOption(
      new Option('--format <format>', 'how to print the calls')
        .choices(Object.keys(FORMATS))
        .default('table'),
    )
    .action(search);
}

async function search(
  given: string[],
  { config, dataDir, format, ...query }: SearchFlags,
  command: Command,
): Promise<void> {
  if ((query.since ?? -Infinity) > (query.until ?? Infinity))
    command.error('error: --since is after --until');
  const paths = given.length > 0 ? given : auditPaths([], dataDir ?? loadConfigFile(config).config.dataDir);
  const layout = FORMATS[format];
  const damaged = new Set<string>();
  let [reading, bytes, calls] = ['', 0, 0];
  const hooks = {
    onFile: (path: string) => void (reading = path),
    onBadLine: (path: string) => void damaged.add(path),
    onBytes(count: number) {
      if ((bytes += count) % PROGRESS_STEP < count)
        showProgress(`Read ${Math.round(bytes / 2 ** 20)} MiB, found ${plural(calls, 'call')}`);
    },
  };
  async function* text() {
    yield layout.header;
    try {
      for await (const rows of searchCalls(paths, query, hooks)) {
        calls += rows.length;
        if (process.stdout.isTTY) showProgress('');
        yield rows.map((row) => layout.line(row)).join('');
      }
    } catch (error) {
      throw cannotRead(reading, error);
    }
  }
  // A reader such as `head` may leave early.
  await pipeline(text, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
  showProgress('');
  if (format === 'table') printError(plural(calls, 'call'));
  for (const path of damaged)
    printError(`${path} has lines that are not records. Run "gatehouse audit verify".`);
  if (damaged.size > 0) process.exitCode = EXIT.findings;
}
