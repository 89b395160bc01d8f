import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { upstreamName } from '../../config/schema.ts';
import { indexOfServer, serverNameIn } from '../server-name.ts';
import { checkVariable } from './flags.ts';

const SECRET_NAME = /(key|token|secret|password|\bpat|_pat|authorization|cookie)$/i;

const isWrittenSecret = (name: string, value: string | undefined) =>
  SECRET_NAME.test(name) && value !== undefined && !/^(\$\{|\{dir\}|-)/.test(value);

/** The command and its variables as they go into the file, or what is wrong with them. No fault repeats a value. */
export function commandAsWritten(
  typed: readonly string[],
  envFlags: readonly string[],
): { command: string[]; env: Record<string, string> } | { fault: string } {
  for (const [at, word] of typed.entries()) {
    const [, option, value = typed[at + 1]] = /^(--?[\w-]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (option && isWrittenSecret(option, value))
      return {
        fault: `${option} seems to take a secret, which does not belong in the file. Put it in a variable, and give '\${VARIABLE}' with the quotes`,
      };
  }
  const env: Record<string, string> = {};
  for (const written of envFlags) {
    const [name = '', value] = written.split(/=(.*)/s);
    const fault = value === undefined ? checkVariable(name, '--env') : undefined;
    if (fault) return { fault };
    if (isWrittenSecret(name, value))
      return {
        fault: `${name} seems to be a secret, which does not belong in the file. Set the variable, and give only --env ${name}`,
      };
    env[name] = value ?? `\${${name}}`;
  }
  return { command: typed.map((word, at) => (isLocalPath(word, at, typed) ? resolve(word) : word)), env };
}

/** A process runs in its owner's folder, where a path that starts at this one would lead nowhere. */
function isLocalPath(word: string, at: number, command: readonly string[]): boolean {
  if (!existsSync(word)) return false;
  if (at === 0) return basename(word) !== word;
  // A plain word before or at the server's name is a package, a module or a subcommand, whatever lies here.
  return /[./\\]/.test(word) || at > indexOfServer(command);
}

/** An upstream's default name. */
export function nameForCommand(command: readonly string[]): string {
  const name = serverNameIn(command);
  return upstreamName.safeParse(name).success ? name : 'server';
}
