import type { Findings } from '../../core/findings.ts';
import type { Position } from '../../yaml/file.ts';
import { plural } from '../terminal.ts';
import type { ChangeReport, OwnChanges } from './against.ts';
import { where } from './report.ts';
import type { CallReport, IdentityReport, Usable } from './report.ts';

const SHOWN = 20;

/** Escapes line breaks, so that a name from a token or a server cannot pass for a line of the report. */
export const oneLine = (text: string) => text.replaceAll('\n', '\\n');

export const row = (place: Position, text: string) => `  ${where(place)}  ${text}`;
export const section = (title: string, rows: readonly string[]) =>
  rows.length > 0 ? ['', title, ...rows] : [];
const orNone = (names: readonly string[]) => names.join(', ') || 'none';

function some(names: readonly string[]): string {
  const rest = names.length - SHOWN;
  return names.slice(0, SHOWN).join(', ') + (rest > 0 ? ` and ${rest} more (see --json)` : '');
}

const labelled = (label: string, names: readonly string[] = []) =>
  names.length > 0 ? [`  ${label} ${some(names)}`] : [];

const settingText = ({ guard, key, value }: Usable['settings'][number]) =>
  `${key}: ${value}${guard === undefined ? '' : ` (guard ${guard})`}`;

export function identityText({ principal, rules, roles, guards, notes }: IdentityReport): string[] {
  const { sub, issuer, email, domain, client, scopes } = principal;
  const facts = Object.entries({ email, domain, client, scopes: scopes.join(' ') }).filter(
    ([, value]) => value,
  );
  const granted = rules.map((rule) =>
    row(rule, `${rule.match}: ${rule.deny ? 'denied, which empties all grants' : rule.roles.join(', ')}`),
  );
  return [
    [`${sub} at ${issuer}`, ...facts.map((fact) => fact.join(' '))].join(', '),
    ...notes.map((note) => `  Note: ${note}.`),
    ...section('Rules', granted.length > 0 ? granted : ['  none matches, so there is no role']),
    ...section(
      'Roles',
      roles.map((role) => row(role, `${role.name}: ${orNone(role.permissions)}`)),
    ),
    ...section(
      'Guards',
      guards.map((guard) =>
        row(guard, `${guard.name}, on ${guard.match}${guard.mode ? ', observing only' : ''}`),
      ),
    ),
  ];
}

/** An outcome with its reason, as in `refused (argument_denied)`. */
export const verdictText = ({ outcome, reason, result }: CallReport) =>
  reason ? `${outcome} (${reason})` : `${outcome}${result ? `, and its result is ${result.outcome}` : ''}`;

const findingsText = (place: string, { found = {}, wouldRefuse = [] }: Findings) => [
  ...labelled(
    `Found in the ${place}:`,
    Object.entries(found).map(([kind, count]) => `${kind} (${count})`),
  ),
  ...wouldRefuse.map(({ by, reason }) => `  ${by} only observes, and records: ${reason}`),
];

const resultText = (result: NonNullable<CallReport['result']>) => [
  ...findingsText('result', result),
  ...labelled('The result sets the marks', result.marks),
  ...(result.shown ? [`  The caller gets: ${result.shown}`] : []),
];

const aliasText = ({ calledAs }: { calledAs: readonly string[] }) =>
  calledAs.length > 0 ? ` (in endpoints: ${calledAs.join(', ')})` : '';

export function callText(call: CallReport): string[] {
  const { capability, upstream, message, detail, fix, approvers, entries, settings, listed } = call;
  const effect = call.outcome === 'held' ? '  <- holds' : '  <- refuses';
  const deciders = [...new Set(approvers.map((list) => list.join(' or ')))].join(', and also ');
  return [
    `${capability} on ${upstream}${aliasText(call)}: ${verdictText(call)}${listed ? '' : ', and not listed'}`,
    ...(message ? [`  The caller is told: ${message}`] : []),
    ...(detail ? [`  Why: ${detail}`] : []),
    ...(deciders ? [`  It waits for the approval of ${deciders}.`] : []),
    ...(call.reason === 'undeclared_capability' ? ['  Why: no entry declares it'] : []),
    ...(fix ? [`  ${fix}`] : []),
    ...findingsText('arguments', call),
    ...(call.result ? resultText(call.result) : []),
    ...(call.hiddenBy ? [row(call.hiddenBy, `${call.hiddenBy.key}: false${effect}`)] : []),
    ...entries.map((entry) =>
      row(entry, `${entry.key} needs ${entry.permission}${entry.held ? '' : '  <- not held'}`),
    ),
    ...settings.map((setting) => row(setting, settingText(setting) + (setting.decides ? effect : ''))),
  ];
}

export function usableText(upstream: string, usable: readonly Usable[]): string[] {
  const rows = usable.flatMap((each) => [
    row(each, each.capability + aliasText(each)),
    ...each.settings.map((setting) => `    ${row(setting, settingText(setting))}`),
  ]);
  return section(`May use on ${upstream}`, rows.length > 0 ? rows : ['  nothing']);
}

export function changesText({ before, after, changes, otherSettings }: ChangeReport): string[] {
  return [
    `From ${before} to ${after}: ${changes.length > 0 ? plural(changes.length, 'change') : 'no change'} to the policy`,
    ...changes.flatMap((change) => [
      '',
      `${change.about} ${change.about === 'guard' || change.about === 'rule' ? 'on ' : ''}${change.name}  ${where(change)}`,
      ...change.removed.map((setting) => `  - ${setting}`),
      ...change.added.map((setting) => `  + ${setting}`),
      ...labelled('gains', change.gains),
      ...labelled('loses', change.loses),
      ...labelled('given by the rules at', change.rules?.map(where)),
      ...labelled('used by the roles', change.roles),
    ]),
    ...section(
      'Other settings that differ',
      otherSettings.map((key) => `  ${key}`),
    ),
  ];
}

export function ownChangesText({ gains, loses, callBefore }: OwnChanges): string[] {
  const rows = [...labelled('gains', gains), ...labelled('loses', loses)];
  return section('This caller', [
    ...(rows.length > 0 ? rows : ['  is shown the same as before']),
    ...(callBefore ? [`  Before, the call was ${verdictText(callBefore)}.`] : []),
  ]);
}
