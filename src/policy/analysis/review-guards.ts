import { foldCase } from '../../core/text/fold.ts';
import { Speller } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { LIST_KEYS } from '../compile/guard-lists.ts';
import type { Guard } from '../compile/guard.ts';
import { fitsPattern } from '../compile/names.ts';
import type { Policy } from '../policy.ts';
import { unknownArguments } from './review-arguments.ts';
import type { Offer } from './review-arguments.ts';

/** Compares each guard's names with what the upstreams that it covers offer. A server need not list its resources. */
export function* reviewGuards(
  { guards, grants }: Policy,
  offered: ReadonlyMap<string, readonly Offer[]>,
): Iterable<Problem> {
  const scopes = new Map<string, Record<'tool' | 'prompt', OfferedNames>>();
  for (const guard of guards) {
    const upstreams = [...grants.upstreams.keys()].filter(guard.coversUpstream);
    const { known, unseen = [] } = Object.groupBy(upstreams, (name) =>
      offered.has(name) ? 'known' : 'unseen',
    );
    if (!known) continue;
    const { tool, prompt } = scopes.getOrInsertComputed(upstreams.join(' '), () => {
      const offers = known.flatMap((name) => offered.get(name) ?? []);
      return {
        tool: new OfferedNames('tool', offers, unseen),
        prompt: new OfferedNames('prompt', offers, unseen),
      };
    });
    for (const key of Object.values(LIST_KEYS.prompt))
      yield* prompt.check(guard.options[key], guard.path, key);
    yield* reviewTools(guard, tool);
  }
}

function* reviewTools({ options, path, conditions }: Guard, tools: OfferedNames): Iterable<Problem> {
  for (const key of ['allowTools', 'denyTools', 'requireApproval'] as const)
    yield* tools.check(options[key], path, key);
  for (const key of ['conditions', 'budgets', 'scan'] as const)
    for (const [index, each] of (options[key] ?? []).entries())
      yield* tools.check(each.tools, [...path, key, index], 'tools');
  for (const [index, { when, path: at }] of conditions.entries()) {
    const offers = (options.conditions[index]?.tools ?? ['*']).flatMap((pattern) => tools.matching(pattern));
    for (const problem of unknownArguments(when.argumentsRead, offers, at))
      yield { ...problem, warning: problem.warning || tools.unseen.length > 0 };
  }
}

/** The tools or the prompts of the upstreams that a guard covers. */
class OfferedNames {
  /** Upstreams that the guard covers too, but whose definitions are not known. */
  readonly unseen: readonly string[];
  readonly #kind: string;
  readonly #speller: Speller;
  readonly #byName: ReadonlyMap<string, Offer[]>;
  readonly #byPattern = new Map<string, Offer[]>();

  constructor(kind: 'tool' | 'prompt', all: readonly Offer[], unseen: readonly string[]) {
    const offers = all.filter(({ capability }) => capability.kind === kind);
    this.unseen = unseen;
    this.#kind = kind;
    this.#speller = new Speller(offers.map(({ capability }) => capability.name));
    this.#byName = Map.groupBy(offers, ({ capability }) => foldCase(capability.name));
  }

  matching(pattern: string): readonly Offer[] {
    const folded = foldCase(pattern);
    if (!folded.includes('*')) return this.#byName.get(folded) ?? [];
    const parts = folded.split('*');
    return this.#byPattern.getOrInsertComputed(folded, () =>
      [...this.#byName].flatMap(([name, offers]) => (fitsPattern(parts, name) ? offers : [])),
    );
  }

  /** Reports each pattern that matches nothing, of the list under `key` at `path`. */
  *check(patterns: readonly string[] | undefined, path: Path, key: string): Iterable<Problem> {
    const unless = this.unseen.length > 0 ? `, unless it is one of ${this.unseen.join(' or ')}` : '';
    const exposes = !key.startsWith('allow');
    for (const [index, pattern] of (patterns ?? []).entries()) {
      if (this.matching(pattern).length > 0) continue;
      yield {
        path: [...path, key, index],
        message: `"${pattern}" matches no ${this.#kind}${unless}`,
        fix: this.#speller.didYouMean(pattern) ?? 'Correct it or remove it.',
        // A pattern may be there for what a server adds later.
        warning: unless !== '' || !exposes || pattern.includes('*'),
        exposes,
      };
    }
  }
}
