import { InvalidArgumentError } from 'commander';
import type { Command } from 'commander';
import { linesOf } from '../../audit/files.ts';
import { FORMAT_VERSION, parseRecord } from '../../audit/record.ts';
import { loadConfigFile } from '../../config/load.ts';
import { duration } from '../../core/options.ts';
import { auditPaths, cannotRead } from '../audit-paths.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { guardsText, suggestGuards } from '../suggest/guards.ts';
import { TrailUsage } from '../suggest/usage.ts';
import { plural, print, printJson, showProgress } from '../terminal.ts';

interface SuggestOptions extends CommonOptions {
  readonly client?: string;
  readonly since?: number;
  readonly headroom: number;
}

const PROGRESS_EVERY = 20_000;

export function register(program: Command): void {
  defineCommand(program, {
    name: 'suggest',
    summary: 'print a guard for each client, from what it used and the size of its runs',
    examples: ['gatehouse suggest', 'gatehouse suggest --client review-bot --since 14d --headroom 3'],
    reports: true,
  })
    .argument('[files...]', 'audit files (default: those in dataDir)')
    .option('--client <id>', 'only this client')
    .option('--since <duration>', 'only calls this recent, such as 14d', span)
    .option('--headroom <factor>', 'a budget is this many times the usual', factor, 2)
    .action(suggest);
}

async function suggest(given: string[], options: SuggestOptions): Promise<void> {
  const { config, policy } = loadConfigFile(options.config);
  const paths = auditPaths(given, config.dataDir);
  const { usage, records, unreadable } = await readUsage(paths, options);
  if (records === 0 && unreadable > 0) throw new Error(`There is no audit record in ${paths.join(', ')}.`);
  const report = suggestGuards(usage, options.headroom, policy);
  if (unreadable > 0) report.notes.push(`${plural(unreadable, 'line')} held no audit record.`);
  if (options.json) return printJson({ records, ...report });
  const advice =
    policy.guards.length > 0 ? 'add them to the guards that the config has' : 'paste them into the config';
  print(
    [
      `# From ${plural(records, 'audit record')}. Review these guards, then ${advice}.`,
      '# They only observe. Once the console shows nothing that they would wrongly refuse, remove each mode.',
      ...guardsText(report),
    ].join('\n'),
  );
}

async function readUsage(paths: readonly string[], { client, since }: SuggestOptions) {
  const start = since === undefined ? undefined : Date.now() - since;
  const usage = new TrailUsage();
  let records = 0;
  let unreadable = 0;
  for (const [index, path] of paths.entries()) {
    try {
      for await (const line of linesOf(path)) {
        // Trimming also drops the mark that an editor may have put at the start of the file.
        const record = parseRecord(line.trim());
        if (record?.v !== FORMAT_VERSION) {
          if (line.trim() !== '') unreadable++;
          continue;
        }
        if (records++ % PROGRESS_EVERY === 0)
          showProgress(`Reading file ${index + 1} of ${paths.length}: ${plural(records, 'record')}`);
        const wanted =
          (client === undefined || record.client === client) &&
          (start === undefined || Date.parse(record.at) >= start);
        if (wanted) usage.add(record);
      }
    } catch (error) {
      throw cannotRead(path, error);
    }
  }
  showProgress('');
  usage.end();
  return { usage, records, unreadable };
}

function span(written: string): number {
  const { data } = duration.safeParse(written);
  if (data === undefined) throw new InvalidArgumentError('Expected a duration such as 8h or 14d.');
  return data;
}

function factor(written: string): number {
  const value = Number(written);
  if (!(value >= 1 && value <= 1000))
    throw new InvalidArgumentError('Expected a number from 1 to 1000, such as 1.5.');
  return value;
}
