import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import { ConfigError, loadConfigFile } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { formatProblem } from '../../yaml/file.ts';
import type { LocatedProblem } from '../../yaml/file.ts';
import { mayBeConcealed } from '../../core/reasons.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { reportCall, reportIdentity, where } from '../explain/report.ts';
import type { CallReport } from '../explain/report.ts';
import { callText, oneLine, verdictText } from '../explain/text.ts';
import { EXIT, plural, print, printJson } from '../terminal.ts';
import { readTable } from '../test/table.ts';
import type { Row } from '../test/table.ts';

const TABLE = `
A table:
  identities:
    alice: { email: alice@acme.com, email_verified: true }
  tests:
    - { as: alice, call: update_case, args: { id: 7 }, expect: allowed }
    - { as: alice, call: delete_case, expect: refused }`;

export function register(program: Command): void {
  defineCommand(program, {
    name: 'test',
    summary: 'check a table of callers, calls and expected outcomes against the policy',
    examples: ['gatehouse test', 'gatehouse test policy-tests/*.yaml --json'],
    reports: true,
  })
    .argument('[tables...]', 'YAML or JSON files (default: gatehouse.test.yaml beside the config)')
    .addHelpText('after', TABLE)
    .action(test);
}

function test(given: string[], { config, json }: CommonOptions): void {
  const files = given.length > 0 ? given : [join(dirname(config), 'gatehouse.test.yaml')];
  const { results, problems } = runAll(config, files);
  const failures = results.filter(({ passed }) => !passed);
  const errors = problems.filter(({ warning }) => !warning).length;
  const ok = failures.length + errors === 0;
  const passed = results.length - failures.length;
  if (!ok) process.exitCode = EXIT.findings;
  if (json) return printJson({ ok, passed, failed: failures.length, problems, results });
  const lines = failures.flatMap((failure) => [
    `${where(failure)}: failed: ${failure.name}: expected ${failure.expected}, but it is ${verdictText(failure.call)}`,
    ...callText(failure.call).slice(1),
    `  Roles: ${failure.roles.join(', ') || 'none'}`,
    ...(failure.rules ?? []).map(
      (rule) => `  ${where(rule)}  ${rule.match}: ${rule.deny ? 'denied' : rule.roles.join(', ')}`,
    ),
  ]);
  const summary = `${plural(results.length, 'test')}: ${passed} passed, ${failures.length} failed`;
  print(
    [
      ...problems.map(formatProblem),
      ...lines.map(oneLine),
      errors > 0 ? `${summary}; ${plural(errors, 'error')}` : summary,
    ].join('\n'),
  );
}

function runAll(config: string, files: readonly string[]) {
  const problems: (readonly LocatedProblem[])[] = [];
  const attempt = <Value>(read: () => Value): Value | undefined => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      return void problems.push(error.problems);
    }
  };
  const loaded = attempt(() => loadConfigFile(config));
  const results = (loaded ? files : []).flatMap((file) => {
    const table = loaded && attempt(() => readTable(file, loaded));
    if (!table) return [];
    const ran = table.rows.map((row) => run(row, loaded));
    problems.push(table.warnings, ran.flatMap(passesByAccident));
    return ran;
  });
  return { results, problems: problems.flat() };
}

function run({ identity, question, expect, ...row }: Row, loaded: Loaded) {
  const call = reportCall(loaded, identity, question);
  const passed = meets(call, expect);
  const { roles } = loaded.policy.resolve(identity).principal;
  const rules = passed ? undefined : reportIdentity(loaded, identity).rules;
  return { ...row, passed, expected: expect, call, roles, rules };
}

/** A concealed reason is `policy_denied` to the caller, so it is that to a test too. */
function meets({ outcome, reason, result }: CallReport, expected: Row['expect']): boolean {
  if (result?.outcome === 'redacted') return expected === 'redacted';
  if (result?.outcome === 'withheld') return expected === 'content_denied' || expected === 'refused';
  if (expected === outcome || expected === reason) return true;
  return expected === 'policy_denied' && mayBeConcealed(reason);
}

/** Warns of a test that passes only through an unknown name. That is refused to everyone, so it proves nothing. */
function passesByAccident(result: ReturnType<typeof run>): LocatedProblem[] {
  const { file, line, column, passed, expected, call } = result;
  const { reason, capability, fix = `If that is the point, expect ${reason}.` } = call;
  const unknown = reason === 'undeclared_capability' || reason === 'definition_changed';
  if (!passed || !unknown || expected === reason) return [];
  const message = `this passes only because ${capability} is not ${reason === 'definition_changed' ? 'pinned' : 'declared'}`;
  return [{ file, line, column, path: [], message, fix, warning: true }];
}
