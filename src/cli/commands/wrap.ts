import { basename } from 'node:path';
import type { Command } from 'commander';
import type { Log } from '../../core/log.ts';
import { WRAP_NAME, WRAP_NAME_RULE } from '../../core/wrap-names.ts';
import { saveMemory } from '../../wrap/save-memory.ts';
import { addGuardFlags, examplesText, guardOf } from '../flags.ts';
import type { GuardFlags } from '../flags.ts';
import { serverNameIn } from '../server-name.ts';
import { untilStopped } from '../signals.ts';
import { NO_LOG, printError } from '../terminal.ts';

interface WrapFlags extends GuardFlags {
  readonly name?: string;
  readonly policy?: string;
  readonly remoteControl?: string;
}

const EXAMPLES = [
  `gatehouse wrap --name "Repo files" --allow-tools 'read_*,list_*' -- npx -y @modelcontextprotocol/server-filesystem /srv/repo`,
  'gatehouse wrap --name mail --policy /home/me/agents.yaml -- uvx mail-server',
];

export function register(program: Command): void {
  const command = program
    .command('wrap')
    .description("put the gate in front of a local server, on stdin and stdout, in a desktop client's config")
    .usage('[options] -- <command...>')
    .showHelpAfterError(
      "The wrap's flags go before --, and the server's command after it. Add --help to see the usage.",
    )
    .argument('<command...>', 'the server and its arguments')
    .option(
      '--name <name>',
      "the server's name in the policy file and the audit trail (default: from the command)",
    );
  addGuardFlags(command)
    .option('--policy <file>', 'a file of guards and rules that narrow further')
    .option(
      '--remote-control <url>',
      "make the session a run in this gateway's console, with the key in GATEHOUSE_KEY",
    )
    .addHelpText('after', examplesText(EXAMPLES))
    .action(wrap);
}

async function wrap(command: string[], flags: WrapFlags, self: Command): Promise<void> {
  saveMemory();
  // Controls, approvals and rules go by the name, so two servers must not both be `npx`.
  const name = (flags.name ?? (serverNameIn(command) || basename(command[0] ?? ''))).trim().normalize();
  if (!WRAP_NAME.test(name)) self.error(`error: give a --name of ${WRAP_NAME_RULE}`);
  const remote = flags.remoteControl === undefined ? undefined : await remoteOf(flags.remoteControl, self);
  const { runWrap } = await import('../../wrap/wrap.ts');
  const options = { command, name, guard: guardOf(flags), policyFile: flags.policy, remote };
  process.exitCode = await runWrap(options, untilStopped(), PLAIN_LOG);
}

async function remoteOf(written: string, self: Command) {
  const { data: url } = (await import('../../core/options.ts')).trustedUrl.safeParse(written);
  if (!url)
    self.error("error: --remote-control takes the gateway's URL, which is https unless it is on loopback.");
  const key = process.env.GATEHOUSE_KEY?.trim() ?? '';
  if (!/^[\w-]+$/.test(key))
    self.error('error: --remote-control needs a key of that gateway, without quotes, in GATEHOUSE_KEY.');
  return { url, key };
}

/** Desktop clients show a server's stderr as it is, so these are plain lines. */
function write(fields: object, message: string): void {
  const details = Object.entries(fields).flatMap(([key, value]) =>
    value === undefined ? [] : ` (${key}: ${String(value)})`,
  );
  printError(`gatehouse: ${message}${details.join('')}`);
}

const PLAIN_LOG: Log = { ...NO_LOG, info: write, warn: write, error: write };
