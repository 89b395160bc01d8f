import { capabilityLabel, KINDS, resolveTemplate } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import { Speller, warning } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import { conditionsOf } from '../compile/capability-rule.ts';
import type { CapabilityRule } from '../compile/capability-rule.ts';
import { fitsPattern } from '../compile/names.ts';
import type { Policy } from '../policy.ts';
import type { CapabilityTable } from '../compile/capability-table.ts';
import type { Definitions } from './candidates.ts';
import { ignoredArguments, unknownArguments } from './review-arguments.ts';
import type { Offer } from './review-arguments.ts';
import { unboundedArguments } from './review-bounds.ts';
import { reviewGuards } from './review-guards.ts';

export interface Review {
  /** A restriction that fails to restrict is an error. A mistake that only leaves something closed is a warning. */
  readonly problems: Problem[];
  /** Findings that are often intended, and so never fail a check. */
  readonly notes: Problem[];
}

const CLOSED = {
  undeclared_capability: ['is not declared', 'are not declared'],
  unsafe_name: ['has an unsafe name', 'have unsafe names'],
};

/** Compares a policy with what its upstreams offer. An upstream that is not in `offered` is skipped. */
export function reviewPolicy(policy: Policy, offered: ReadonlyMap<string, Definitions>): Review {
  const problems: Problem[][] = [];
  const notes: Problem[][] = [];
  const known = new Map<string, Offer[]>();
  for (const [upstream, tables] of policy.grants.upstreams) {
    const definitions = offered.get(upstream);
    for (const kind of KINDS) {
      const list = tables[kind];
      problems.push(list.entries.flatMap(adviceOn));
      if (!definitions) continue;
      const offers = definitions
        .filter(({ capability }) => capability.kind === kind)
        .map(({ capability, definition }): Offer => ({
          capability,
          definition,
          requirement: list.requirementOf(capability),
        }));
      const unlisted: Problem[] = [];
      problems.push([...reviewList(upstream, kind, list, offers, unlisted)]);
      notes.push(unlisted);
      if (kind !== 'resource')
        notes.push([...ignoredArguments(offers, kind === 'tool' ? guardsOn(policy, upstream) : [])]);
      if (kind === 'tool') problems.push([...unboundedArguments(offers, guardsOn(policy, upstream))]);
      known.set(upstream, [...(known.get(upstream) ?? []), ...offers]);
    }
  }
  for (const { when, path } of policy.guards.flatMap(({ conditions }) => conditions))
    problems.push(warnings(path, when.advice));
  problems.push([...reviewGuards(policy, known)]);
  return { problems: problems.flat(), notes: notes.flat() };
}

const guardsOn = ({ guards }: Policy, upstream: string) =>
  guards.filter((guard) => guard.coversUpstream(upstream));

const warnings = (path: Path, messages: readonly string[]) =>
  messages.map((each) => ({ ...warning(path, each), exposes: true }));

const pathOf = (entry: CapabilityRule, condition: unknown) => [
  ...entry.path,
  condition === entry.when ? 'when' : 'approval',
];

const adviceOn = (entry: CapabilityRule) =>
  conditionsOf(entry).flatMap((each) => warnings(pathOf(entry, each), each.advice));

function* reviewList(
  upstream: string,
  kind: Kind,
  list: CapabilityTable,
  offers: readonly Offer[],
  notes: Problem[],
): Iterable<Problem> {
  const covered = new Map<CapabilityRule, Offer[]>();
  const unnamed = new Map<string, Offer>();
  for (const offer of offers) {
    const { capability, requirement } = offer;
    const entries = typeof requirement === 'string' ? [] : requirement.entries;
    if ((list.hiddenBy(capability) ?? entries[0])?.key !== capability.name)
      unnamed.set(capability.name, offer);
    for (const entry of entries) covered.getOrInsert(entry, []).push(offer);
  }
  yield* reviewClosed(
    ['upstreams', upstream, PLURAL[kind]],
    kind,
    offers.filter((each) => !list.hiddenBy(each.capability)),
  );
  const speller = new Speller(unnamed.keys());
  const templates = offers
    .filter(({ capability }) => capability.template)
    .map(({ capability }) => capability.name);
  for (const [entry, own] of kind === 'resource' ? [] : covered) yield* reviewArguments(entry, own);
  const used = new Set([
    ...covered.keys(),
    ...offers.flatMap(({ capability }) => list.hiddenBy(capability) ?? []),
  ]);
  for (const entry of [...list.entries, ...list.hiding]) {
    if (used.has(entry) || isInstance(entry.key, templates)) continue;
    const meant = speller.likelyMeant(entry.key);
    // A misspelt entry is an error where a broader entry opens the capability that it was meant to narrow.
    const leftOpen = meant !== undefined && typeof unnamed.get(meant)?.requirement === 'object';
    // A `false` may be there for what a server adds later, and the load has warned of an entry that one hides.
    if (!leftOpen && list.hiddenBy(resolveTemplate({ kind, name: entry.key }))) continue;
    if (kind === 'resource' && meant === undefined) {
      const message = `${upstream} lists no resource that "${entry.key}" matches, which is fine if its tools link to some`;
      notes.push({ path: entry.path, atKey: true, message });
      continue;
    }
    yield {
      path: entry.path,
      atKey: true,
      message: `"${entry.key}" matches no ${kind} of ${upstream}${leftOpen ? `, and another entry opens ${meant}` : ''}`,
      fix: speller.didYouMean(entry.key) ?? 'Correct it or remove it.',
      // A server may have resources that it does not list.
      warning: !leftOpen || kind === 'resource',
      exposes: leftOpen,
    };
  }
}

/** One warning for all that is undeclared and one for all unsafe names, so that they do not bury the others. */
function* reviewClosed(path: Path, kind: Kind, offers: readonly Offer[]): Iterable<Problem> {
  for (const reason of ['undeclared_capability', 'unsafe_name'] as const) {
    const names = offers.flatMap((each) =>
      each.requirement === reason ? capabilityLabel(each.capability) : [],
    );
    if (names.length === 0) continue;
    const [one, several] = CLOSED[reason];
    const message =
      names.length === 1
        ? `${names[0]} ${one}, so nobody can use it`
        : `${names.length} ${PLURAL[kind]} ${several}, so nobody can use them: ${names.join(', ')}`;
    const fix = `Add an entry under ${PLURAL[kind]}: a permission to open it, or false to hide it on purpose.`;
    yield { ...warning(path, message, reason === 'unsafe_name' ? undefined : fix), atKey: true };
  }
}

/** Whether a resource entry picks out a part of what one of the server's templates yields. */
function isInstance(key: string, templates: readonly string[]): boolean {
  return templates.some((template) => fitsPattern(template.split(/\{[^{}]*\}/), key));
}

function* reviewArguments(entry: CapabilityRule, offers: readonly Offer[]): Iterable<Problem> {
  for (const each of conditionsOf(entry))
    yield* unknownArguments(each.argumentsRead, offers, pathOf(entry, each));
  const audited = entry.auditedArguments.map((name) => [name, name.split('.')[0] ?? '']);
  yield* unknownArguments(audited, offers, [...entry.path, 'audit']);
  for (const problem of unknownArguments(entry.allowArgs ?? [], offers, [...entry.path, 'allowArgs']))
    yield { ...problem, warning: true, exposes: false };
}
