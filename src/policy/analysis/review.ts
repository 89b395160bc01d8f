import { capabilityLabel, KINDS } from '../../core/capability.ts';
import type { Kind } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { Speller, warning } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import { conditionsOf } from '../compile/capability-rule.ts';
import type { CapabilityRule } from '../compile/capability-rule.ts';
import type { Guard } from '../compile/guard.ts';
import { fitsPattern } from '../compile/names.ts';
import type { Policy } from '../policy.ts';
import type { CapabilityTable } from '../compile/capability-table.ts';
import type { Definitions } from './candidates.ts';
import { ignoredArguments, unknownArguments } from './review-arguments.ts';
import type { Offer } from './review-arguments.ts';

export interface Review {
  /** A restriction that fails to restrict is an error. A mistake that only leaves something closed is a warning. */
  readonly problems: Problem[];
  /** Findings that are often intended, and so never fail a check. */
  readonly notes: Problem[];
}

/** Compares a policy with what its upstreams offer. An upstream that is not in `offered` is skipped. */
export function reviewPolicy(policy: Policy, offered: ReadonlyMap<string, Definitions>): Review {
  const problems: Problem[][] = [];
  const notes: Problem[][] = [];
  const tools = new Map<string, Offer[]>();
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
      problems.push([...reviewList(upstream, kind, list, offers)]);
      if (kind !== 'resource')
        notes.push([...ignoredArguments(offers, kind === 'tool' ? guardsOn(policy, upstream) : [])]);
      if (kind === 'tool') tools.set(upstream, offers);
    }
  }
  const scopes = new Map<string, Tools>();
  for (const guard of policy.guards) {
    for (const { when, path } of guard.conditions) problems.push(warnings(path, when.advice));
    const upstreams = [...policy.grants.upstreams.keys()].filter(guard.coversUpstream);
    const { known, unseen = [] } = Object.groupBy(upstreams, (name) =>
      tools.has(name) ? 'known' : 'unseen',
    );
    if (!known) continue;
    const offers = () => known.flatMap((name) => tools.get(name) ?? []);
    const scope = scopes.getOrInsertComputed(upstreams.join(' '), () => new Tools(offers(), unseen));
    problems.push([...reviewGuard(guard, scope)]);
  }
  return { problems: problems.flat(), notes: notes.flat() };
}

const guardsOn = ({ guards }: Policy, upstream: string) =>
  guards.filter((guard) => guard.coversUpstream(upstream));

const warnings = (path: Path, messages: readonly string[]) => messages.map((each) => warning(path, each));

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
): Iterable<Problem> {
  const covered = new Map<CapabilityRule, Offer[]>();
  const unnamed = new Map<string, Offer>();
  for (const offer of offers) {
    const { capability, requirement } = offer;
    if (typeof requirement === 'string' || requirement.entries[0]?.key !== capability.name)
      unnamed.set(capability.name, offer);
    if (typeof requirement !== 'string')
      for (const entry of requirement.entries) covered.getOrInsert(entry, []).push(offer);
    else {
      const declarable = requirement === 'undeclared_capability';
      yield {
        path: ['upstreams', upstream, PLURAL[kind]],
        atKey: true,
        message: `${capabilityLabel(capability)} ${declarable ? 'is not declared' : 'has an unsafe name'}, so nobody can use it`,
        fix: declarable ? `To open it, add it under ${PLURAL[kind]} with a permission.` : undefined,
        warning: true,
      };
    }
  }
  const speller = new Speller(unnamed.keys());
  const templates = offers
    .filter(({ capability }) => capability.template)
    .map(({ capability }) => capability.name);
  for (const entry of list.entries) {
    const own = covered.get(entry);
    if (own && kind !== 'resource') yield* reviewArguments(entry, own);
    if (own || isInstance(entry, templates)) continue;
    const meant = speller.likelyMeant(entry.key);
    // A misspelt entry is an error where a broader entry opens the capability that it was meant to narrow.
    const leftOpen = meant !== undefined && typeof unnamed.get(meant)?.requirement === 'object';
    yield {
      path: entry.path,
      atKey: true,
      message: `"${entry.key}" matches no ${kind} of ${upstream}${leftOpen ? `, and another entry opens ${meant}` : ''}`,
      fix: speller.didYouMean(entry.key) ?? 'Correct it or remove it.',
      // A server may have resources that it does not list.
      warning: !leftOpen || kind === 'resource',
    };
  }
}

/** Whether a resource entry picks out a part of what one of the server's templates yields. */
function isInstance({ key }: CapabilityRule, templates: readonly string[]): boolean {
  return templates.some((template) => fitsPattern(template.split(/\{[^{}]*\}/), key));
}

function* reviewArguments(entry: CapabilityRule, offers: readonly Offer[]): Iterable<Problem> {
  for (const each of conditionsOf(entry))
    yield* unknownArguments(each.argumentsRead, offers, pathOf(entry, each));
  const audited = entry.auditedArguments.map((name) => [name, name.split('.')[0] ?? '']);
  yield* unknownArguments(audited, offers, [...entry.path, 'audit']);
  for (const problem of unknownArguments(entry.allowArgs ?? [], offers, [...entry.path, 'allowArgs']))
    yield { ...problem, warning: true };
}

/** The tools of the upstreams that a guard covers. */
class Tools {
  readonly speller: Speller;
  readonly #byName: ReadonlyMap<string, Offer[]>;
  readonly #byPattern = new Map<string, Offer[]>();
  /** Upstreams that the guard covers too, but whose tools are not known. */
  readonly unseen: readonly string[];

  constructor(offers: readonly Offer[], unseen: readonly string[]) {
    this.unseen = unseen;
    this.#byName = Map.groupBy(offers, ({ capability }) => foldCase(capability.name));
    this.speller = new Speller(offers.map(({ capability }) => capability.name));
  }

  matching(pattern: string): readonly Offer[] {
    const folded = foldCase(pattern);
    if (!folded.includes('*')) return this.#byName.get(folded) ?? [];
    const parts = folded.split('*');
    return this.#byPattern.getOrInsertComputed(folded, () =>
      [...this.#byName].flatMap(([name, offers]) => (fitsPattern(parts, name) ? offers : [])),
    );
  }
}

function* reviewGuard({ options, path, conditions }: Guard, tools: Tools): Iterable<Problem> {
  const sure = tools.unseen.length === 0;
  const lists: (readonly [Path, readonly string[] | undefined])[] = [
    ...(['allowTools', 'denyTools', 'requireApproval'] as const).map((key) => [[key], options[key]] as const),
    ...(['conditions', 'budgets'] as const).flatMap((key) =>
      options[key].map((each, index) => [[key, index, 'tools'], each.tools] as const),
    ),
  ];
  for (const [at, patterns = []] of lists) {
    for (const [index, pattern] of patterns.entries()) {
      if (tools.matching(pattern).length > 0) continue;
      yield {
        path: [...path, ...at, index],
        message: `"${pattern}" matches no tool${sure ? '' : `, unless it is one of ${tools.unseen.join(' or ')}`}`,
        fix: tools.speller.didYouMean(pattern) ?? 'Correct it or remove it.',
        // A pattern may be there for the tools that a server adds later.
        warning: !sure || at[0] === 'allowTools' || pattern.includes('*'),
      };
    }
  }
  for (const [index, { when, path: at }] of conditions.entries()) {
    const offers = (options.conditions[index]?.tools ?? ['*']).flatMap((pattern) => tools.matching(pattern));
    for (const problem of unknownArguments(when.argumentsRead, offers, at))
      yield { ...problem, warning: problem.warning || !sure };
  }
}
