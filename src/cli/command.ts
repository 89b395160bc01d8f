import type { Command } from 'commander';
import { DEFAULT_FILE } from '../config/load.ts';
import { didYouMean } from '../core/problem.ts';

export interface CommonOptions {
  readonly config: string;
  readonly json?: boolean;
}

interface CommandDefinition {
  readonly name: string;
  readonly summary: string;
  readonly examples: readonly string[];
  /** It reports something, so it takes `--json`. */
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
    .addHelpText(
      'after',
      `\nExample${examples.length > 1 ? 's' : ''}:\n${examples.map((line) => `  ${line}`).join('\n')}`,
    );
  return reports ? command.option('--json', 'print the report as JSON') : command;
}

/** A flag that may be repeated, and whose names stand between commas or spaces. */
export const namesFlag = (written: string, earlier: string[] = []) => [
  ...earlier,
  ...written.split(/[\s,]+/).filter(Boolean),
];

/** An unknown name is wrong usage. It is not repeated, since it may be a token in the wrong place. */
export function requireUpstream(command: Command, name: string, all: readonly string[]): void {
  if (all.includes(name)) return;
  command.error(
    `error: there is no such upstream. ${didYouMean(name, all) ?? `Use one of: ${all.join(', ')}.`}`,
  );
}
