import type { Command } from 'commander';
import { loadConfigFile } from '../../config/load.ts';
import { defineCommand, requireUpstream } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { diagnose } from '../doctor/diagnose.ts';
import { tryLogin } from '../doctor/real-login.ts';
import { countOf, formatReport } from '../doctor/report.ts';
import { EXIT, print, printJson, showProgress } from '../terminal.ts';
import { readToken } from '../token-input.ts';

interface DoctorOptions extends CommonOptions {
  readonly login?: true;
  readonly token?: string;
  readonly upstream?: string;
}

export function register(program: Command): void {
  defineCommand(program, {
    name: 'doctor',
    summary: 'try the issuers, the public URL, the upstreams and the store, and say why a token fails',
    examples: ['gatehouse doctor', 'pbpaste | gatehouse doctor --token - --upstream cases'],
    reports: true,
  })
    .option('--token <file>', 'an access token to check, or - for stdin')
    .option('--login', 'log in at the provider, and show the claims and roles that it gives')
    .option('--upstream <name>', 'only this upstream (default: all)')
    .action(doctor);
}

async function doctor(options: DoctorOptions, command: Command): Promise<void> {
  const loaded = loadConfigFile(options.config);
  if (options.upstream !== undefined)
    requireUpstream(command, options.upstream, Object.keys(loaded.config.upstreams));
  const token = options.token === undefined ? undefined : await readToken(options.token);

  if (!options.login) showProgress('Checking');
  const report = await (options.login ? tryLogin(loaded) : diagnose(loaded, token, options.upstream));
  showProgress('');

  const ok = countOf(report, 'fail') === 0;
  if (!ok) process.exitCode = EXIT.findings;
  if (options.json) printJson({ ok, ...report });
  else print(formatReport(report));
}
