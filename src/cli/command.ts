import type { Command } from 'commander';
import { DEFAULT_FILE } from '../config/load.ts';
import { didYouMean } from '../core/problem.ts';
import { examplesText } from './flags.ts';

export interface CommonOptions {
  readonly config: string;
  readonly json?: boolean;
}

interface CommandDefinition {
  readonly name: string;
  readonly summary: string;
  readonly examples: readonly string[];
  /** Whether the command prints a report, and so takes `--json`. */
  readonly reports?: boolean;
}

/** A command with what all of them have: `--config`, and examples in `--help`. */
export function defineCommand(
  parent: Command,
  { name, summary, examples, reports }: CommandDefinition,
): Command {
  const command = parent
    .command(name)
    .description(summary)
    .option('-c, --config <file>', 'the config file', DEFAULT_FILE)
    .addHelpText('after', examplesText(examples));
  return reports ? command.option('--json', 'print the report as JSON') : command;
}

/** Exits with a usage error for an unknown upstream. The name is not echoed, since it may be a misplaced token. */
export function requireUpstream(command: Command, name: string, all: readonly string[]): void {
  if (all.includes(name)) return;
  command.error(
    `error: there is no such upstream. ${didYouMean(name, all) ?? `Use one of: ${all.join(', ')}.`}`,
  );
}
