import { KINDS } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import { isLoopback } from '../../core/options.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import { quoted } from '../pin/changes.ts';
import type { Proposal } from './proposal.ts';

/** One server. Its URL, command and variables are as they were typed, so they may hold a `${...}`. */
export interface ServerAnswers {
  readonly name: string;
  readonly upstream?: string | undefined;
  readonly command?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  /** The name of an environment variable. */
  readonly bearerEnv?: string | undefined;
  readonly link?: Readonly<Record<'clientId' | 'secretEnv' | 'issuer', string | undefined>> | undefined;
  /** Header names, each with the name of an environment variable. */
  readonly headerEnv: readonly (readonly [string, string])[];
}

export interface Answers extends ServerAnswers {
  readonly issuer: string | undefined;
  /** The id of the gateway's own client at the issuer. */
  readonly login?: string | undefined;
  readonly key?: { readonly name: string; readonly sha256: string } | undefined;
  readonly publicUrl: string;
  readonly group?: readonly string[] | undefined;
  readonly domain: readonly string[];
  readonly email: readonly string[];
  /** Where editors find the JSON Schema, from the file's folder. */
  readonly schema: string;
}

export const LOGIN_SECRET = 'LOGIN_SECRET';
const REFUSALS =
  'refusals: http # or in-band, for clients that end the connection at a 403, such as the Python SDK 1.x';
const NO_PATH = 'path: false # no URL of its own';
/** How clients meet a server. */
const PLACES = {
  'own path': [REFUSALS],
  'first member': [NO_PATH, "prefix: '' # its tools keep their names"],
  member: [NO_PATH],
};
const MAX_COMMENT_LENGTH = 80;
const PLAIN = /^(?!(?:true|false|null|yes|no|on|off|y|n)$)[a-z][\w.@/-]*(?::[\w./-]+)*$/i;

function scalar(text: string): string {
  if (PLAIN.test(text)) return text;
  return /^[ -&(-~]*$/.test(text) ? `'${text}'` : quoted(text);
}

/** A value in which `${` is only text. Keys are never interpolated, so they need no escaping. */
export const literal = (text: string) => scalar(text.replaceAll('${', () => '$${'));
const list = (items: readonly string[]) => `[${items.map(literal).join(', ')}]`;

/** A description for a comment, quoted and on one line, so that a server's words can neither end the comment nor instruct an editor. */
function excerpt(text: string): string {
  const start = text.slice(0, 4 * MAX_COMMENT_LENGTH).trim();
  const line = start.replaceAll(/\s+/g, ' ');
  if (line.length <= MAX_COMMENT_LENGTH) return quoted(line);
  return quoted(`${line.slice(0, MAX_COMMENT_LENGTH).toWellFormed()}…`);
}

export function configText(answers: Answers, proposal: Proposal): string {
  const { issuer, publicUrl, schema } = answers;
  const { protocol, port } = new URL(publicUrl);
  const listenPort = protocol === 'http:' && isLoopback(publicUrl) && port ? port : '8080';
  return `# yaml-language-server: $schema=${schema}
# After an edit, run "gatehouse check". A running gateway reloads this file by itself.

publicUrl: ${literal(publicUrl)} # what clients dial
listen: { host: 127.0.0.1, port: ${listenPort} }
ops: { host: 127.0.0.1, port: ${listenPort === '9464' ? 9465 : 9464} } # /metrics, /healthz, /readyz
dataDir: ./data # state, the audit trail and a generated secret; keep it out of version control

${callersOf(answers)}# A role is a set of permissions. To keep one from editors, move it to a role of its own.
roles:
  reader: ${list(proposal.roles.reader)}
  editor: ${list(proposal.roles.editor)}

${issuer ? `# Who gets which role. Anyone else is refused.\n${rulesOf(answers).join('\n')}\n\n` : ''}# Limits on agents. A guard only ever takes away.
guards:
  - name: budgets
    budgets:
      - { calls: 500, per: session }
      - { calls: 2000, per: 1h } # for each person, across sessions
  - name: secrets
    scan: # well-known tokens and private keys never reach the model; add cards for card numbers
      - { find: [secrets], in: results, then: redact }

# One URL for every server. "gatehouse add" puts a further one behind it.
endpoints:
  all:
    path: /mcp
    ${REFUSALS}

upstreams:
${indented(upstreamLines(answers, proposal, 'first member')).join('\n')}
`;
}

/** One member of `upstreams`. */
export function upstreamLines(
  answers: ServerAnswers,
  proposal: Proposal,
  place: keyof typeof PLACES,
): string[] {
  const settings = [
    ...(answers.command ? commandOf(answers) : [`url: ${scalar(answers.upstream ?? '')}`]),
    ...PLACES[place],
    ...(answers.command ? [] : authOf(answers)),
    '',
    '# Each entry names the permission that it needs. What has no entry is hidden and refused.',
    '# The permissions rest on what the server says about itself, so review each one.',
    ...KINDS.flatMap((kind) => entriesOf(kind, proposal)),
    ...resourceNotes(proposal),
  ];
  return [`${scalar(answers.name)}:`, ...indented(settings)];
}

const indented = (lines: readonly string[]) => lines.map((line) => line && `  ${line}`);

function callersOf({ issuer, login, key, publicUrl }: Answers): string {
  const issuers =
    issuer &&
    `# Who signs tokens. Their audience must be ${publicUrl}/mcp
issuers:
  - issuer: ${literal(issuer)}
    signInScopes: [openid] # what clients ask it for; add any scope that brings a claim that the rules read

`;
  const signIn =
    issuer &&
    login &&
    `# People log in at the issuer, and the gateway gives their clients tokens. Send them to ${publicUrl}/connect
issuers:
  - issuer: ${literal(issuer)}
login:
  clientId: ${literal(login)}
  clientSecret: \${${LOGIN_SECRET}}
authorizationServer: true

`;
  const keys =
    key &&
    `# Agents that nobody signs in. "gatehouse key NAME" makes another.
keys:
  ${scalar(key.name)}: { sha256: '${key.sha256}', role: editor }

`;
  return (signIn ?? issuers ?? '') + (keys ?? '');
}

function commandOf({ command = [], env = {} }: ServerAnswers): string[] {
  const variables = Object.entries(env).map(([name, value]) => `${scalar(name)}: ${scalar(value)}`);
  return [
    `command: [${command.map(scalar).join(', ')}]`,
    variables.length > 0
      ? `env: { ${variables.join(', ')} }`
      : "# env: { API_KEY: '${API_KEY}' } # it inherits almost no variables",
    '# Each caller has a process, and a lasting folder, {dir}, under ./homes; keep that out of version control.',
  ];
}

function rulesOf({ group = [], domain, email }: Answers): string[] {
  const rule = (field: string, value: string, role: string) =>
    `  - { match: { ${field}: ${literal(value)} }, role: ${role} }`;
  const groupRule = (name: string) => `  - { match: { claim: { groups: ${literal(name)} } }, role: reader }`;
  const rules = [
    ...group.map((each) => groupRule(each)),
    ...domain.map((each) => rule('domain', each, 'reader')),
    ...email.map((each) => rule('email', each, 'editor')),
  ];
  if (rules.length > 0) return ['rules:', ...rules];
  return [
    '# Nobody has one yet. Replace the last line here with lines such as these:',
    '# rules:',
    `# ${groupRule('staff')}`,
    `# ${rule('email', 'you@example.com', 'editor')}`,
    'rules: []',
  ];
}

function linkOf({ clientId, secretEnv, issuer }: NonNullable<ServerAnswers['link']>): string {
  const given = Object.entries({
    clientId: clientId && literal(clientId),
    clientSecret: secretEnv && `'\${${secretEnv}}'`,
    issuer: issuer && literal(issuer),
  }).flatMap(([key, value]) => (value ? `${key}: ${value}` : []));
  return `link: ${given.length > 0 ? `{ ${given.join(', ')} }` : true} # each person links their own account`;
}

function authOf({ bearerEnv, headerEnv, link }: ServerAnswers): string[] {
  if (!bearerEnv && !link && headerEnv.length === 0)
    return ["# auth: { bearer: '${UPSTREAM_TOKEN}' } # if the server needs a credential"];
  return [
    'auth:',
    ...(link ? [`  ${linkOf(link)}`] : []),
    ...(bearerEnv ? [`  bearer: \${${bearerEnv}}`] : []),
    ...(headerEnv.length > 0 ? ['  headers:'] : []),
    ...headerEnv.map(([header, variable]) => `    ${scalar(header)}: \${${variable}}`),
  ];
}

function resourceNotes({ views }: Proposal): string[] {
  const brief = (name: string) => quoted(name.slice(0, 200));
  return [
    ...Array.from(
      views,
      ([uri, tools]) =>
        `# The view ${brief(uri)} needs no entry: it follows ${[...tools].slice(0, 5).map(brief).join(', ')}.`,
    ),
    '# A tool may link to resources that the server does not list. To let clients read them, declare a pattern',
    "# under resources, such as 'report://{id}'.",
  ];
}

function entriesOf(kind: Kind, { entries, leftOut }: Proposal): string[] {
  const lines = entries
    .filter((entry) => entry.kind === kind)
    .map(
      ({ key, permission, audit, description }) =>
        `  ${scalar(key)}: ${audit ? `{ permission: ${literal(permission)}, audit: ${literal(audit)} }` : literal(permission)}${description ? ` # ${excerpt(description)}` : ''}`,
    );
  const notes = leftOut
    .filter(({ capability }) => capability.kind === kind)
    .map(
      ({ capability, why }) => `# No entry for the ${kind} ${quoted(capability.name.slice(0, 200))}: ${why}.`,
    );
  return [...notes, ...(lines.length > 0 ? [`${PLURAL[kind]}:`, ...lines] : [])];
}
