import { dirname, resolve } from 'node:path';
import { Option } from 'commander';
import type { Command } from 'commander';
import { z } from 'zod';
import { interpolate } from '../../config/interpolate.ts';
import { validate } from '../../config/zod-problems.ts';
import { connectionShape, serverProblems } from '../../upstream/options.ts';
import type { ServerOptions } from '../../upstream/options.ts';
import type { CommonOptions } from '../command.ts';
import { SnapshotFailed, takeSnapshot } from '../pin/snapshot.ts';
import type { Snapshot } from '../pin/snapshot.ts';
import { print } from '../terminal.ts';
import { readToken } from '../token-input.ts';
import { commandAsWritten, nameForCommand } from './command-flags.ts';
import type { ServerAnswers } from './config-text.ts';
import { checkVariable, headerEnvFlag, nameFor, redirectedUrl, resolveUpstream } from './flags.ts';

export interface ServerFlags extends CommonOptions {
  readonly name?: string;
  readonly upstream?: string;
  readonly bearerEnv?: string;
  readonly headerEnv?: [string, string][];
  readonly token?: string;
  readonly env?: string[];
  readonly link?: boolean;
  readonly linkClient?: string;
  readonly linkSecretEnv?: string;
  readonly linkIssuer?: string;
}

/** A server as the file is to have it, and as it is reached now. */
export interface NewServer {
  readonly answers: ServerAnswers;
  readonly options: ServerOptions;
}

const CREDENTIAL_HINT =
  'Give it a credential that it accepts: --bearer-env VARIABLE, --header-env HEADER=VARIABLE or --token FILE. For OAuth, give --link.';

const linkFlag = (flags: string, description: string) =>
  new Option(flags, description).implies({ link: true });

/** What `init` and `add` take to name a server. */
export function withServerFlags(command: Command): Command {
  return command
    .argument('[command...]', 'after --: the command of a server that speaks stdio')
    .option('--upstream <url>', "in place of a command: the server's Streamable HTTP endpoint")
    .option('--bearer-env <variable>', "the environment variable that holds the server's bearer token")
    .option(
      '--header-env <header=variable>',
      'a header for the server, and the variable that holds it',
      headerEnvFlag,
    )
    .addOption(
      new Option('--link', 'each person links their own account at the server; you sign in now, to list it'),
    )
    .addOption(linkFlag('--link-client <id>', "an app of your own at the server's provider"))
    .addOption(
      linkFlag('--link-secret-env <variable>', "the environment variable that holds that app's secret"),
    )
    .addOption(
      linkFlag('--link-issuer <url>', "the server's provider, if it is private or your app has a secret"),
    )
    .addOption(
      new Option('--token <file>', 'a bearer token for this listing only (- for stdin)').conflicts(
        'bearerEnv',
      ),
    )
    .addOption(
      new Option(
        '--env <name[=value]>',
        "a variable for the command; without a value, it gets the gateway's own",
      )
        .argParser((written, earlier?: string[]) => [...(earlier ?? []), written])
        .conflicts('upstream'),
    );
}

/** Exits with a usage error unless the flags name one server in full. `dataDir` is absolute. */
export async function serverOf(
  words: readonly string[],
  flags: ServerFlags,
  dataDir: string,
  cli: Command,
): Promise<NewServer> {
  if (words.length > 0 === (flags.upstream !== undefined))
    cli.error('error: give either --upstream URL or, after --, a command.');
  const server =
    flags.upstream === undefined
      ? commandServer(words, flags, dataDir)
      : await urlServer(flags.upstream.trim(), flags);
  return typeof server === 'string' ? cli.error(`error: ${server}.`) : server;
}

/** Lists the server. If it redirects to another path of its own, that is listed and written. */
export async function listServer(
  { answers, options }: NewServer,
  publicUrl: string,
  folder: string,
): Promise<[ServerAnswers, Snapshot]> {
  const setting = { publicUrl, folder: resolve(folder), credentialHint: CREDENTIAL_HINT, signIn: true };
  try {
    return [answers, await takeSnapshot(answers.name, options, setting)];
  } catch (error) {
    const redirect = error instanceof SnapshotFailed ? error.redirect : undefined;
    const upstream = redirect && redirectedUrl(answers.upstream ?? '', redirect);
    if (!upstream) throw error;
    const address = redirect.target.origin + redirect.target.pathname;
    print(`The server redirects to ${address}, so that URL is used.`);
    const url = address + new URL(options.url ?? '').search;
    return [{ ...answers, upstream }, await takeSnapshot(answers.name, { ...options, url }, setting)];
  }
}

async function urlServer(
  upstream: string,
  { name, config, bearerEnv, headerEnv = [], token, ...flags }: ServerFlags,
): Promise<NewServer | string> {
  const resolved = resolveUpstream(upstream, dirname(config));
  if ('fault' in resolved) return resolved.fault;
  const { linkClient: clientId, linkSecretEnv: secretEnv, linkIssuer: issuer } = flags;
  const fault = [
    secretEnv === undefined ? undefined : checkVariable(secretEnv, '--link-secret-env'),
    bearerEnv === undefined ? undefined : checkVariable(bearerEnv, '--bearer-env'),
    ...headerEnv.map(([, variable]) => checkVariable(variable, '--header-env HEADER=VARIABLE')),
  ].find(Boolean);
  if (fault) return fault;
  const auth = {
    link: flags.link && { clientId, issuer, clientSecret: secretEnv && process.env[secretEnv] },
    bearer: token === undefined ? bearerEnv && process.env[bearerEnv] : await readToken(token),
    headers: Object.fromEntries(headerEnv.map(([header, variable]) => [header, process.env[variable]])),
  };
  const { data: options, problems } = validate(z.object(connectionShape), { url: resolved.url, auth });
  if (!options) return `the credential cannot be used: ${problems[0]?.message}`;
  return {
    options,
    answers: {
      name: name ?? nameFor(resolved.url),
      upstream,
      bearerEnv,
      headerEnv,
      link: flags.link ? { clientId, secretEnv, issuer } : undefined,
    },
  };
}

function commandServer(words: readonly string[], flags: ServerFlags, dataDir: string): NewServer | string {
  if (flags.bearerEnv ?? flags.headerEnv ?? flags.token ?? flags.link)
    return 'a command takes its credentials with --env';
  const written = commandAsWritten(words, flags.env ?? []);
  if ('fault' in written) return written.fault;
  const name = flags.name ?? nameForCommand(words);
  const files = { folder: resolve(dirname(flags.config)), config: resolve(flags.config), dataDir };
  const filled = interpolate(written, files.folder);
  const { data: options, problems } = validate(z.object(connectionShape), filled.value);
  const misplaced = options ? serverProblems(name, { ...options, roots: false }, files) : [];
  const [problem] = [...filled.problems, ...problems, ...misplaced];
  if (options && !problem) return { options, answers: { name, headerEnv: [], ...written } };
  const [key, at] = problem?.path ?? [];
  const where =
    key === 'command' && typeof at === 'number' ? `word ${at + 1} of the command` : problem?.path.join('.');
  return `${where}: ${problem?.message}${problem?.fix ? `. ${problem.fix.replace(/\.$/, '')}` : ''}`;
}
