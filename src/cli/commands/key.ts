import type { Command } from 'commander';
import { generateKey } from '../../identity/keys/keys.ts';
import { keyName } from '../../identity/options.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { print, printJson } from '../terminal.ts';

export function register(program: Command): void {
  defineCommand(program, {
    name: 'key',
    summary: 'make a key for an agent that nobody signs in, and print its entry for the config',
    examples: ['gatehouse key ci-bot', 'gatehouse key ci-bot --json'],
    reports: true,
  })
    .argument('<name>', "the agent's name in rules, guards and the audit trail")
    .action(run);
}

function run(name: string, { config, json }: CommonOptions, command: Command): void {
  const problem = keyName.safeParse(name).error?.issues[0];
  if (problem) command.error(`error: ${problem.message}.`);
  const { key, sha256 } = generateKey();
  if (json) return printJson({ key, sha256 });
  print(`Give this key to the agent as its bearer token. It is stored nowhere, and is not shown again:

  ${key}

Add this to ${config}, with one of your roles in place of ROLE:

keys:
  '${name}': { sha256: '${sha256}', role: ROLE }`);
}
