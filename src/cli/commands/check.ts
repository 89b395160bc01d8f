import type { Command } from 'commander';
import { ConfigError, loadConfigFile } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { formatProblem, locateAll } from '../../yaml/file.ts';
import type { LocatedProblem } from '../../yaml/file.ts';
import { reviewPolicy } from '../../policy/analysis/review.ts';
import { offersOf } from '../check/offers.ts';
import type { Basis } from '../check/offers.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { EXIT, plural, print, printJson } from '../terminal.ts';

interface CheckOptions extends CommonOptions {
  readonly live?: boolean;
  readonly strict?: boolean;
}

interface CheckReport {
  readonly problems: readonly LocatedProblem[];
  readonly notes: readonly LocatedProblem[];
  /** What each upstream's part of the policy was compared with. */
  readonly upstreams: Readonly<Record<string, Basis>>;
}

/** The groups of problems, the gravest first. */
const GROUPS = ['Errors', 'Warnings that may leave something open', 'Other warnings'];
const rankOf = ({ warning, exposes }: LocatedProblem) => (warning ? (exposes ? 1 : 2) : 0);
const section = (title: string, lines: readonly string[]) => (lines.length > 0 ? [title, ...lines, ''] : []);

export function register(program: Command): void {
  defineCommand(program, {
    name: 'check',
    summary: 'report all that is wrong with the config, and what in it matches nothing on the servers',
    examples: ['gatehouse check --config gatehouse.yaml', 'gatehouse check --live --strict'],
    reports: true,
  })
    .option('--live', 'ask the servers what they offer, in place of reading gatehouse.lock')
    .option('--strict', 'exit with 1 on warnings too')
    .action(check);
}

async function check({ config, json, live = false, strict }: CheckOptions): Promise<void> {
  const report = await reportOn(config, live);
  const { problems, notes, upstreams } = report;
  const errors = problems.filter((problem) => !problem.warning).length;
  const ok = (strict ? problems.length : errors) === 0;
  if (!ok) process.exitCode = EXIT.findings;
  if (json) return printJson({ ok, ...report });

  const unseen = Object.keys(upstreams).filter((name) => upstreams[name] === 'nothing');
  const lines = [
    ...GROUPS.flatMap((title, rank) =>
      section(title, problems.filter((each) => rankOf(each) === rank).map(formatProblem)),
    ),
    ...section(
      'Notes',
      notes.map(({ file, line, column, message }) => `${file}:${line}:${column}: note: ${message}`),
    ),
  ];
  if (unseen.length > 0 && !live)
    lines.push(
      `The names in ${unseen.join(', ')} were not compared with the server's. Run "gatehouse pin", or add --live.`,
    );
  lines.push(`${config}: ${plural(errors, 'error')}, ${plural(problems.length - errors, 'warning')}`);
  print(lines.join('\n'));
}

async function reportOn(file: string, live: boolean): Promise<CheckReport> {
  let loaded: Loaded;
  try {
    loaded = loadConfigFile(file);
  } catch (error) {
    if (error instanceof ConfigError) return { problems: error.problems, notes: [], upstreams: {} };
    throw error;
  }
  const { offered, bases, problems: unlisted } = await offersOf(loaded, live);
  const { problems, notes } = reviewPolicy(loaded.policy, offered);
  return {
    problems: locateAll([...loaded.warnings, ...unlisted, ...problems], loaded.locate).sort(
      (a, b) => rankOf(a) - rankOf(b),
    ),
    notes: locateAll(notes, loaded.locate),
    upstreams: bases,
  };
}
