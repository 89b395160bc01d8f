import { existsSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Option } from 'commander';
import type { Command } from 'commander';
import { z } from 'zod';
import { jsonSchemaText, SCHEMA_NAME } from '../../config/json-schema.ts';
import { loadConfigFile } from '../../config/load.ts';
import { lockText } from '../../config/lock-write.ts';
import { lockFileIn } from '../../config/lock.ts';
import { upstreamName } from '../../config/schema.ts';
import { validate } from '../../config/zod-problems.ts';
import { trustedUrl } from '../../core/options.ts';
import { origin } from '../../gate/options.ts';
import { connectionShape } from '../../upstream/options.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { configText } from '../init/config-text.ts';
import type { Answers } from '../init/config-text.ts';
import {
  checkVariable,
  flag,
  groupFlag,
  headerEnvFlag,
  matchFlag,
  nameFor,
  redirectedUrl,
  resolveUpstream,
} from '../init/flags.ts';
import { propose } from '../init/proposal.ts';
import { SnapshotFailed, summaryOf, takeSnapshot } from '../pin/snapshot.ts';
import { print } from '../terminal.ts';
import { readToken } from '../token-input.ts';

type Given = 'upstream' | 'issuer' | 'publicUrl';
type InitOptions = CommonOptions & Pick<Answers, Given> & Partial<Answers> & { readonly token?: string };

const INSTALLED_SCHEMA = `./node_modules/mcp-gatehouse/dist/${SCHEMA_NAME}`;

export function register(program: Command): void {
  defineCommand(program, {
    name: 'init',
    summary: 'list a server, and write a config that names all it offers and a lock that pins it',
    examples: [
      'gatehouse init --upstream http://127.0.0.1:3001/mcp --issuer https://auth.acme.com --group staff --email you@acme.com',
      'gatehouse init --upstream https://cases.internal/mcp --issuer https://auth.acme.com --bearer-env CASES_TOKEN',
    ],
  })
    .requiredOption('--upstream <url>', "the MCP server's Streamable HTTP endpoint")
    .requiredOption('--issuer <url>', "the OAuth server that signs your users' tokens", flag(trustedUrl))
    .option(
      '--name <name>',
      'names the upstream and its permissions (default: from its host)',
      flag(upstreamName),
    )
    .option('--public-url <url>', 'what clients will dial', flag(origin), 'http://127.0.0.1:8080')
    .option('--group <name>', 'make everyone with this in their groups claim a reader', groupFlag)
    .option('--domain <domain>', 'make everyone with this hd claim a reader', matchFlag('domain'))
    .option('--email <address>', 'make this person an editor', matchFlag('email'))
    .option('--bearer-env <variable>', "the environment variable that holds the server's bearer token")
    .option(
      '--header-env <header=variable>',
      'a header for the server, and the variable that holds it',
      headerEnvFlag,
    )
    .addOption(
      new Option('--token <file>', 'a bearer token for this listing only (- for stdin)').conflicts(
        'bearerEnv',
      ),
    )
    .action(init);
}

async function init(options: InitOptions, command: Command): Promise<void> {
  const { config: file, publicUrl, domain = [], email = [], headerEnv = [] } = options;
  const folder = dirname(file);
  const lockFile = lockFileIn(folder);
  if (/\.json$/i.test(file))
    command.error('error: init writes YAML, so give --config a name that ends in .yaml');
  const connection = await connectionOf(options, command);
  const taken = [file, lockFile].find((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (taken)
    throw new Error(`${taken} exists, and init overwrites nothing. Move it away, or use another folder.`);

  const name = options.name ?? nameFor(connection.url);
  const list = (url: string) =>
    takeSnapshot(
      name,
      { ...connection, url },
      {
        publicUrl,
        folder: resolve(folder),
        credentialHint:
          'Give it a credential that it accepts: --bearer-env VARIABLE, --header-env HEADER=VARIABLE or --token FILE.',
      },
    );
  let upstream = options.upstream.trim();
  const snapshot = await list(connection.url).catch((error: unknown) => {
    const redirect = error instanceof SnapshotFailed ? error.redirect : undefined;
    const final = redirect && redirectedUrl(upstream, redirect);
    if (!final) throw error;
    const address = redirect.target.origin + redirect.target.pathname;
    print(`The server redirects to ${address}, so that URL is used.`);
    upstream = final;
    return list(address + new URL(connection.url).search);
  });
  const proposal = propose(name, snapshot);
  const schemaFile = join(folder, SCHEMA_NAME);
  const installed = existsSync(join(folder, INSTALLED_SCHEMA));
  const schema = installed ? INSTALLED_SCHEMA : `./${SCHEMA_NAME}`;
  const files = new Map([
    [file, configText({ ...options, upstream, name, domain, email, headerEnv, schema }, proposal)],
    [lockFile, lockText(new Map([[name, snapshot]]))],
  ]);
  if (!installed && !existsSync(schemaFile)) files.set(schemaFile, jsonSchemaText());
  createAll(files, () => loadConfigFile(file));

  const { entries, leftOut } = proposal;
  const flags = file === 'gatehouse.yaml' ? '' : ` --config ${/^[\w./-]+$/.test(file) ? file : `'${file}'`}`;
  const steps = [
    `Review the permissions in ${file}. They rest on what the server says about itself.`,
    ...(options.group || domain[0] || email[0]
      ? []
      : ['Nobody has access yet: give someone a role under "rules".']),
    ...(options.token ? ['The token was not saved: give the gateway a credential under "auth".'] : []),
    `gatehouse check${flags}`,
    `gatehouse serve${flags}`,
    `Point a client at ${publicUrl}/mcp`,
  ];
  print(
    `Wrote ${file}: it declares ${entries.length.toLocaleString('en')} of the server's capabilities${leftOut.length > 0 ? `; ${leftOut.length} left out, as its comments explain` : ''}.`,
    `Wrote ${lockFile}: ${summaryOf(snapshot)}.`,
    ...(files.has(schemaFile) ? [`Wrote ${schemaFile}, for your editor.`] : []),
    '\nNext:',
    ...steps.map((step, at) => `  ${at + 1}. ${step}`),
  );
}

async function connectionOf(
  { upstream, config, bearerEnv, headerEnv = [], token }: InitOptions,
  command: Command,
) {
  const resolved = resolveUpstream(upstream.trim(), dirname(config));
  if ('fault' in resolved) command.error(`error: ${resolved.fault}.`);
  const fault = [
    bearerEnv === undefined ? undefined : checkVariable(bearerEnv, '--bearer-env'),
    ...headerEnv.map(([, variable]) => checkVariable(variable, '--header-env HEADER=VARIABLE')),
  ].find(Boolean);
  if (fault) command.error(`error: ${fault}.`);
  const auth = {
    bearer: token === undefined ? bearerEnv && process.env[bearerEnv] : await readToken(token),
    headers: Object.fromEntries(headerEnv.map(([header, variable]) => [header, process.env[variable]])),
  };
  const { data, problems } = validate(z.object(connectionShape), { url: resolved.url, auth });
  if (!data) command.error(`error: the credential cannot be used: ${problems[0]?.message}.`);
  return { ...data, url: resolved.url };
}

/** Creates all of the files or none, and never replaces one. */
function createAll(files: ReadonlyMap<string, string>, verify: () => unknown): void {
  using undo = new DisposableStack();
  for (const [path, text] of files) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { flag: 'wx' });
    undo.adopt(path, rmSync);
  }
  verify();
  undo.move();
}
