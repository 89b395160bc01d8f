import type { Steps } from '../../core/async/slices.ts';
import type { Capability } from '../../core/capability.ts';
import { addFindings } from '../../core/findings.ts';
import type { Findings, WouldRefuse } from '../../core/findings.ts';
import { Refusal } from '../../core/refusal.ts';
import { foldCase } from '../../core/text/fold.ts';
import { findInJson } from '../../scan/find.ts';
import type { JsonScalar, Occurrence } from '../../scan/find.ts';
import type { Finder } from '../../scan/finder.ts';
import { isProtocolField } from '../../scan/protocol-fields.ts';
import type { ScanRule } from '../compile/scan-rule.ts';
import type { Access } from './access.ts';
import type { Obligations } from './obligations.ts';

/** Of one kind in one message. It bounds the memory and the longest step of a scan. */
const MAX_OCCURRENCES = 50_000;

/** What the scan rules make of one message that holds something. */
export interface ScanVerdict {
  readonly findings: Findings;
  readonly refusal: Refusal | undefined;
  /** To be redacted. */
  readonly hidden: readonly Occurrence[];
  readonly marks: readonly string[];
}

/** The rules for one direction of a call. Where the call is not known, it could be any. */
export function scanRulesOf(access: Access, where: ScanRule['in'], capability: Capability | undefined) {
  const covers = ({ tools }: ScanRule) =>
    !tools || !capability || (capability.kind === 'tool' && tools.has(foldCase(capability.name)));
  return access.scans.filter((rule) => rule.in === where && covers(rule));
}

/** Applies the rules to a JSON-RPC message, and in the same pass finds the credentials that are always masked. */
export function* scanMessage(
  bytes: Buffer,
  rules: readonly ScanRule[],
  credentials?: Finder,
): Steps<ScanVerdict | undefined> {
  const finders = credentials ? [credentials] : [];
  for (const rule of rules)
    for (const finder of rule.finders) if (!finders.includes(finder)) finders.push(finder);
  const ignores = (scalar: JsonScalar, kind: string) =>
    kind !== credentials?.kind && isProtocolField(bytes, scalar);
  const occurrences = yield* findInJson(bytes, finders, { limit: MAX_OCCURRENCES, ignores });
  if (occurrences.length === 0) return undefined;

  const byKind = Map.groupBy(occurrences, ({ kind }) => kind);
  yield;
  const found = Object.fromEntries(byKind.entries().map(([kind, { length }]) => [kind, length]));
  const kindsOf = (rule: ScanRule) => rule.finders.map(({ kind }) => kind).filter((kind) => byKind.has(kind));
  const met = rules.filter((rule) => kindsOf(rule).length > 0);
  const enforced = met.filter(({ observes }) => !observes);
  const findings = addFindings(
    { found },
    { wouldRefuse: met.filter(({ observes }) => observes).flatMap(wouldDo) },
  );

  const redacted = new Set(enforced.filter(({ action }) => action === 'redact').flatMap(kindsOf));
  if (credentials) redacted.add(credentials.kind);
  const refusing = enforced.find(({ action }) => action === 'refuse');
  const isTooMuch = [...redacted].some((kind) => (byKind.get(kind)?.length ?? 0) >= MAX_OCCURRENCES);
  if (refusing || isTooMuch) {
    const refusal = refusing
      ? refusalBy(refusing, kindsOf(refusing), findings)
      : withheld('holds too much to redact');
    return { findings, refusal, hidden: [], marks: [] };
  }
  const hidden = occurrences.filter(({ kind }) => redacted.has(kind));
  return {
    findings,
    refusal: undefined,
    hidden,
    marks: [...new Set(enforced.flatMap(({ marks }) => marks))],
  };
}

/** The last step in deciding on a call. `bytes` is its message. Arguments are never rewritten. */
export function* scanArguments(
  { access, capability }: { readonly access: Access; readonly capability: Capability },
  bytes: Buffer,
  obligations: Obligations,
): Steps<Obligations | Refusal> {
  const verdict = yield* scanMessage(bytes, scanRulesOf(access, 'arguments', capability));
  if (!verdict) return obligations;
  const marks = [...new Set([...obligations.marks, ...verdict.marks])];
  return verdict.refusal ?? { ...obligations, marks, findings: verdict.findings };
}

/** `why` follows "its result". */
export const withheld = (why: string, particulars?: Refusal['particulars']) =>
  new Refusal(
    'content_denied',
    `the call ran, but its result ${why}, so it is withheld; do not repeat the call, and tell the user.`,
    particulars,
  );

function refusalBy(rule: ScanRule, kinds: readonly string[], findings: Findings): Refusal {
  const particulars = { by: rule.by, source: rule.path, findings };
  const what = `something that is scanned for (${kinds.join(', ')})`;
  return rule.in === 'results'
    ? withheld(`holds ${what}`, particulars)
    : new Refusal(
        'content_denied',
        `these arguments hold ${what}, so the call was not run; leave that out.`,
        particulars,
      );
}

function wouldDo({ action, marks, by }: ScanRule): WouldRefuse[] {
  if (action === 'record') return marks.length > 0 ? [{ by, reason: 'marked' }] : [];
  return [{ by, reason: action === 'refuse' ? 'content_denied' : 'redacted' }];
}
