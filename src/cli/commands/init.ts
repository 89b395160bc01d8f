import { existsSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Command } from 'commander';
import { CALLBACK_PATH } from '../../authorization/options.ts';
import { jsonSchemaText, SCHEMA_NAME } from '../../config/json-schema.ts';
import { loadConfigFile } from '../../config/load.ts';
import { lockText } from '../../config/lock-write.ts';
import { lockFileIn } from '../../config/lock.ts';
import { upstreamName } from '../../config/schema.ts';
import { text, trustedUrl } from '../../core/options.ts';
import { origin } from '../../gate/options.ts';
import { generateKey } from '../../identity/keys/keys.ts';
import { keyName } from '../../identity/options.ts';
import { defineCommand } from '../command.ts';
import { configText, LOGIN_SECRET } from '../init/config-text.ts';
import type { Answers } from '../init/config-text.ts';
import { flag, groupFlag, matchFlag } from '../init/flags.ts';
import { propose } from '../init/proposal.ts';
import { configFlag, declaredIn, nextSteps, reviewStep, UNSAVED_TOKEN } from '../init/report.ts';
import { listServer, serverOf, withServerFlags } from '../init/server.ts';
import type { ServerFlags } from '../init/server.ts';
import { summaryOf } from '../pin/snapshot.ts';
import { print } from '../terminal.ts';

interface InitOptions
  extends ServerFlags, Partial<Pick<Answers, 'issuer' | 'login' | 'group' | 'domain' | 'email'>> {
  readonly publicUrl: string;
  readonly key?: string;
}

const INSTALLED_SCHEMA = `./node_modules/mcp-gatehouse/dist/${SCHEMA_NAME}`;

export function register(program: Command): void {
  const command = defineCommand(program, {
    name: 'init',
    summary: 'list a server, and write a config that names all it offers and a lock that pins it',
    examples: [
      'gatehouse init --key me -- npx -y @modelcontextprotocol/server-filesystem ./shared',
      'gatehouse init --upstream http://127.0.0.1:3001/mcp --issuer https://auth.acme.com --group staff --email you@acme.com',
      'gatehouse init --upstream https://cases.internal/mcp --issuer https://auth.acme.com --bearer-env CASES_TOKEN',
    ],
  })
    .option('--key <name>', 'make a key with the editor role, so that no issuer is needed', flag(keyName))
    .option('--issuer <url>', "the OAuth server that signs your users' tokens", flag(trustedUrl))
    .option(
      '--login <client-id>',
      `sign clients in at the gateway, as this client of the issuer; set ${LOGIN_SECRET}`,
      flag(text),
    )
    .option(
      '--name <name>',
      'names the upstream and its permissions (default: from its host or command)',
      flag(upstreamName),
    )
    .option('--public-url <url>', 'what clients will dial', flag(origin), 'http://127.0.0.1:8080')
    .option('--group <name>', 'make everyone with this in their groups claim a reader', groupFlag)
    .option('--domain <domain>', 'make everyone with this hd claim a reader', matchFlag('domain'))
    .option('--email <address>', 'make this person an editor', matchFlag('email'));
  withServerFlags(command).action(init);
}

async function init(words: string[], options: InitOptions, command: Command): Promise<void> {
  const { config: file, publicUrl, issuer, login, group, domain = [], email = [] } = options;
  const folder = dirname(file);
  const lockFile = lockFileIn(folder);
  if (/\.json$/i.test(file))
    command.error('error: init writes YAML, so give --config a name that ends in .yaml');
  const hasRules = Boolean(group ?? domain[0] ?? email[0]);
  if (!issuer && !options.key)
    command.error('error: say who may call: give --key NAME, --issuer URL or both.');
  if (!issuer && hasRules)
    command.error('error: --group, --domain and --email match the tokens of an --issuer.');
  if (options.link && !login)
    command.error('error: people log in before they link, so --link needs --login.');
  if (login && !issuer) command.error('error: --login names a client of an --issuer.');
  if (login && !process.env[LOGIN_SECRET]?.trim())
    command.error(`error: put that client's secret in the variable ${LOGIN_SECRET} first.`);
  const server = await serverOf(words, options, resolve(folder, 'data'), command);
  const taken = [file, lockFile].find((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (taken)
    throw new Error(`${taken} exists, and init overwrites nothing. Move it away, or use another folder.`);

  const [answers, snapshot] = await listServer(server, publicUrl, folder);
  const { name } = answers;
  const key = options.key === undefined ? undefined : { name: options.key, ...generateKey() };
  const proposal = propose(name, snapshot);
  const schemaFile = join(folder, SCHEMA_NAME);
  const installed = existsSync(join(folder, INSTALLED_SCHEMA));
  const schema = installed ? INSTALLED_SCHEMA : `./${SCHEMA_NAME}`;
  const files = new Map([
    [file, configText({ ...answers, publicUrl, issuer, login, key, group, domain, email, schema }, proposal)],
    [lockFile, lockText(new Map([[name, snapshot]]))],
  ]);
  if (!installed && !existsSync(schemaFile)) files.set(schemaFile, jsonSchemaText());
  createAll(files, () => loadConfigFile(file));

  const steps = [
    reviewStep(file),
    ...(issuer && !hasRules
      ? [`Nobody ${key ? 'else ' : ''}has access yet: give someone a role under "rules".`]
      : []),
    ...(login
      ? [
          `At the issuer, give ${login} the redirect URI ${publicUrl}${CALLBACK_PATH}, and run gatehouse doctor${configFlag(file)}`,
        ]
      : []),
    ...(options.token ? [UNSAVED_TOKEN] : []),
    `gatehouse check${configFlag(file)}`,
    `gatehouse serve${configFlag(file)}`,
  ];
  print(
    `Wrote ${file}: ${declaredIn(proposal)}.`,
    `Wrote ${lockFile}: ${summaryOf(snapshot)}.`,
    ...(files.has(schemaFile) ? [`Wrote ${schemaFile}, for your editor.`] : []),
    ...(key ? [`Made the key ${key.name}, an editor. It is stored nowhere, and is shown only below.`] : []),
    ...nextSteps(steps, name, `${publicUrl}/mcp`, key?.key),
  );
}

/** Creates all of the files or none, and never replaces one. */
function createAll(files: ReadonlyMap<string, string>, verify: () => unknown): void {
  using undo = new DisposableStack();
  for (const [path, content] of files) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { flag: 'wx' });
    undo.adopt(path, rmSync);
  }
  verify();
  undo.move();
}
