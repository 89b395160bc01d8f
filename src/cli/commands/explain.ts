import { readFileSync } from 'node:fs';
import { Option } from 'commander';
import type { Command } from 'commander';
import { identityFrom, identityOfKey, Unusable } from '../../app/claims.ts';
import { escapeInvisible } from '../../yaml/invisible.ts';
import { loadConfigFile } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { formatProblem, readYamlFile } from '../../yaml/file.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { isObject } from '../../core/json.ts';
import type { Identity } from '../../core/principal.ts';
import { resemblesKey } from '../../identity/keys/keys.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { namesFlag } from '../flags.ts';
import { reportChanges, reportOwnChanges } from '../explain/against.ts';
import { checkUpstream, questionOf, readObject } from '../explain/inputs.ts';
import { reportCall, reportIdentity, UNKNOWNS, usableBy } from '../explain/report.ts';
import { callText, changesText, identityText, oneLine, ownChangesText, usableText } from '../explain/text.ts';
import { loadedAt } from '../explain/past.ts';
import { reportWho, whoText } from '../explain/who.ts';
import { timeFlag } from '../search/time-flag.ts';
import { print, printJson } from '../terminal.ts';

interface ExplainOptions extends CommonOptions {
  readonly claims?: string;
  readonly token?: string;
  readonly key?: string;
  readonly upstream?: string;
  readonly args?: string;
  readonly result?: string;
  readonly marks?: string[];
  readonly against?: string;
  readonly who?: string;
  readonly at?: number;
}

interface CallerInput {
  readonly identity: Identity;
  /** The upstreams that take the caller's token. */
  readonly upstreams: readonly string[];
}

export function register(program: Command): void {
  defineCommand(program, {
    name: 'explain',
    summary: 'say what a caller may do and why, or what a change to the config does',
    examples: [
      `gatehouse explain --claims '{"email":"alice@acme.com","email_verified":true}'`,
      `gatehouse explain update_case --args '{"id":7}' --token token.txt`,
      'gatehouse explain --who delete_case --at 2027-01-05T14:00Z',
      'gatehouse explain --against deployed.yaml',
    ],
    reports: true,
  })
    .argument('[call]', 'a tool, prompt:NAME or resource:URI (default: list all that the caller may use)')
    .option('--claims <json|file>', "a token's claims, as JSON or in a JSON or YAML file")
    .addOption(new Option('--token <file>', 'a file with a token, or - for stdin').conflicts('claims'))
    .addOption(
      new Option('--key <name>', "the name of one of the config's keys").conflicts(['claims', 'token']),
    )
    .option('--args <json>', "the call's arguments")
    .option(
      '--result <file>',
      'a sample result, as JSON or plain text, or - for stdin: show what scans do to it',
    )
    .option('--upstream <name>', 'needed where several upstreams could be meant')
    .option('--marks <names>', 'marks that the caller carries (comma-separated)', namesFlag)
    .option('--against <file>', 'an earlier config: say who gains or loses what by this one')
    .addOption(
      new Option('--who <call>', 'list the roles, rules and keys that reach a capability').conflicts([
        'claims',
        'token',
        'key',
        'against',
      ]),
    )
    .addOption(
      new Option(
        '--at <time>',
        'use the policy that the audit trail says was in force then (a date means its end)',
      )
        .argParser(timeFlag('end'))
        .conflicts(['token', 'against']),
    )
    .action(run);
}

async function run(label: string | undefined, options: ExplainOptions, command: Command): Promise<void> {
  const { claims, token, key, against, who, at, json } = options;
  const wrong = (message: string) => command.error(escapeInvisible(`error: ${message}`));
  const usable = <Value>(value: Value | Unusable, flag?: string): Value =>
    value instanceof Unusable
      ? wrong(`--${flag ?? value.path[0]}: ${value.message}. ${value.fix ?? ''}`.trim())
      : value;
  if (who !== undefined && label !== undefined) wrong('--who takes the call itself');
  if ((claims ?? token ?? key ?? who) === undefined && (label !== undefined || against === undefined))
    wrong('say who is asking with --key, --claims or --token, or give only --who or --against');
  if (label === undefined && (options.args ?? options.marks ?? options.result) !== undefined)
    wrong('--args, --marks and --result need a call');

  const current = loadConfigFile(options.config);
  const { loaded, note } =
    at === undefined ? { loaded: current, note: UNKNOWNS } : await loadedAt(at, current);
  if (who !== undefined) {
    const report = reportWho(loaded, usable(questionOf({ ...options, call: who }, loaded)), at ?? Date.now());
    return json
      ? printJson({ ...report, unknown: note })
      : print(...[...whoText(report), '', note].map(oneLine));
  }
  const before = against === undefined ? undefined : loadConfigFile(against);
  const result =
    options.result && new TextDecoder().decode(readFileSync(options.result === '-' ? 0 : options.result));
  const question =
    label === undefined ? undefined : usable(questionOf({ ...options, call: label, result }, loaded));
  const upstream = question?.upstream ?? options.upstream;
  if (upstream !== undefined) usable(checkUpstream(upstream, loaded));
  const identity =
    (key === undefined ? undefined : usable(identityOfKey(key, loaded.config, at), 'key')) ??
    (claims === undefined ? undefined : usable(identityIn(claims, loaded), 'claims'));
  const caller: CallerInput | undefined =
    token === undefined
      ? identity && { identity, upstreams: Object.keys(loaded.config.upstreams) }
      : await (await import('../explain/token.ts')).verifyToken(token, loaded.config);
  if (caller && upstream !== undefined && !caller.upstreams.includes(upstream))
    throw new Error(`invalid_token: the token is meant for another audience than that of ${upstream}.`);

  const resolved = caller && reportIdentity(loaded, caller.identity, upstream);
  const call = caller && question && reportCall(loaded, caller.identity, question);
  const listed =
    caller && !question && !before ? (upstream === undefined ? caller.upstreams : [upstream]) : undefined;
  const lists = caller && listed?.map((name) => [name, usableBy(loaded, caller.identity, name)] as const);
  const changes = before && reportChanges(before, loaded);
  const asked = label === undefined ? undefined : { ...options, call: label, upstream, result };
  const own = before && caller && reportOwnChanges(before, loaded, caller.identity, asked);
  if (json) {
    const mayUse = lists?.flatMap(([, list]) => list);
    return printJson({
      ...resolved,
      call,
      mayUse,
      against: changes && { ...changes, caller: own },
      unknown: note,
    });
  }
  const parts = [
    call && [...callText(call), ''],
    resolved && identityText(resolved),
    lists?.flatMap(([name, list]) => usableText(name, list)),
    own && [...ownChangesText(own), ''],
    changes && changesText(changes),
    caller && ['', note],
  ];
  print(
    parts
      .flatMap((lines) => lines ?? [])
      .map(oneLine)
      .join('\n'),
  );
}

function identityIn(written: string, { config }: Loaded): Identity | Unusable {
  const text = /^\s*[{[]/.test(written) ? written : claimsIn(written);
  const claims = text instanceof Unusable ? text : readObject(text, config, []);
  return claims instanceof Unusable ? claims : identityFrom(claims, config);
}

function claimsIn(file: string): string | Unusable {
  // The message for a missing file would repeat the token.
  if (file.startsWith('eyJ') || resemblesKey(file))
    return new Unusable([], 'this looks like a token', 'Put it in a file, and use --token.');
  const { value, faults } = readYamlFile(file);
  if (faults.length > 0) throw new Error(faults.map(formatProblem).join('\n'));
  return isObject(value) ? canonicalJson(value) : new Unusable([], 'expected a map of claims');
}
