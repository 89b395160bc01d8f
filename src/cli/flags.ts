import { InvalidArgumentError } from 'commander';
import type { Command } from 'commander';
import { URI_SEPARATOR } from '../mcp/uri.ts';
import type { ListKey } from '../policy/compile/guard-lists.ts';
import type { GuardInput } from '../policy/options.ts';

export interface GuardFlags extends Partial<Record<ListKey | 'requireApproval', string[]>> {
  readonly maxToolCalls?: number;
}

export const examplesText = (examples: readonly string[]) =>
  `\nExample${examples.length > 1 ? 's' : ''}:\n${examples.map((line) => `  ${line}`).join('\n')}`;

/** Parses a repeatable flag whose value is a list of names, separated by commas or spaces. */
export const namesFlag = (written: string, earlier: string[] = []) => [
  ...earlier,
  ...written.split(/[\s,]+/).filter(Boolean),
];

/** The flags that make one more guard, for `serve` and `wrap`. */
export function addGuardFlags(command: Command): Command {
  return command
    .option('--allow-tools <patterns>', 'allow these tools (comma-separated, * as a wildcard)', patterns)
    .option('--allow-prompts <patterns>', 'allow these prompts', patterns)
    .option('--allow-resources <uris>', 'allow these resources; any --allow flag takes all else away', uris)
    .option('--deny-tools <patterns>', 'take these tools away', patterns)
    .option('--deny-prompts <patterns>', 'take these prompts away', patterns)
    .option('--deny-resources <uris>', 'take these resources away', uris)
    .option('--require-approval <patterns>', 'hold calls to these tools for a person', patterns)
    .option(
      '--max-tool-calls <count>',
      'the budget of each run, for tools, prompts and reads together',
      count,
    );
}

export function guardOf(flags: GuardFlags): GuardInput {
  const { allowTools, allowPrompts, allowResources, denyTools, denyPrompts, denyResources } = flags;
  const lists = { allowTools, allowPrompts, allowResources, denyTools, denyPrompts, denyResources };
  const { maxToolCalls, requireApproval } = flags;
  const budgets = maxToolCalls === undefined ? [] : [{ calls: maxToolCalls, per: 'session' }];
  return { name: 'flags', ...lists, requireApproval, budgets };
}

const uris = (written: string, earlier: string[] = []) => [...earlier, ...written.split(URI_SEPARATOR)];

function patterns(written: string, earlier: string[] = []): string[] {
  const names = namesFlag(written);
  if (names.length === 0) throw new InvalidArgumentError('Give at least one name or pattern.');
  return [...earlier, ...names];
}

function count(written: string): number {
  if (!/^\d{1,15}$/.test(written.trim())) throw new InvalidArgumentError('Expected a whole number.');
  return Number(written);
}
