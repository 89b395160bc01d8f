import { foldKey } from '../../core/text/fold.ts';
import { warning } from '../../core/problem.ts';
import type { Problem } from '../../core/problem.ts';
import type { Requirement } from '../compile/capability-table.ts';
import type { Guard } from '../compile/guard.ts';
import { argumentsOf, some } from './review-arguments.ts';
import type { Offer } from './review-arguments.ts';

/** What each function bounds, and the last words of the names under which servers usually take such a value. */
const BOUNDS = new Map([
  [
    'pathWithin',
    {
      what: 'a path',
      usual:
        /(?:^|_)(?:(?:file)?path|file(?:name)?|dir|director(?:y|ie)|folder|cwd)s?$|^(?:source|src|dest|destination)$/,
    },
  ],
  ['emailsWithin', { what: 'an address', usual: /^(?:to|b?cc)$|(?:^|_)(?:recipient|email|attendee)s?$/ }],
  ['urlWithin', { what: 'a URL', usual: /(?:^|_)(?:ur[li]|href|link)s?$/ }],
]);

const FIX = 'Give each the same rule, leave the argument out of allowArgs, or hide the tool with false.';

const inSnakeCase = (name: string) => name.replaceAll(/(?<=[a-z\d])(?=[A-Z])|[-. ]/g, '_').toLowerCase();
const stemOf = (name: string) => foldKey(name).replace(/s$/, '');

interface Tool {
  readonly name: string;
  readonly requirement: Requirement;
  /** The arguments that a caller may give it. */
  readonly takes: readonly string[];
}

/**
 * Finds the tools that take a path, an address or a URL freely while a rule bounds that of another. One of them
 * undoes the rule, as `read_multiple_files` does a rule on `read_file`.
 */
export function* unboundedArguments(offers: readonly Offer[], guards: readonly Guard[]): Iterable<Problem> {
  const tools = offers.flatMap((offer): Tool | [] => {
    const { capability, requirement } = offer;
    if (typeof requirement === 'string') return [];
    const isAllowed = (name: string) =>
      requirement.entries.every(({ allowArgs }) => allowArgs?.includes(name) ?? true);
    return { name: capability.name, requirement, takes: [...new Set(argumentsOf(offer))].filter(isAllowed) };
  });
  // The entries and the guards without a match hold for all callers, and any other guard only for its own.
  const common = guards.filter(({ match }) => !match);
  const own = guards.filter(
    ({ match, conditions }) => match && conditions.some(({ when }) => when.bounded.size > 0),
  );
  yield* reviewUnder(common, tools);
  for (const guard of own) yield* reviewUnder([...common, guard], tools, guard);
}

/** `only` is the guard whose rules are looked at. Without it, all the rules are. */
function* reviewUnder(guards: readonly Guard[], all: readonly Tool[], only?: Guard): Iterable<Problem> {
  const tools = all
    .filter(({ requirement }) => !guards.some(({ filters }) => filters.tool.removedBy(requirement)))
    .map((tool) => ({ ...tool, ...rulesOn(tool.requirement, guards) }));
  const bounds = tools.flatMap(({ name, rules }) =>
    rules
      .filter((rule) => only?.conditions.some(({ when }) => when === rule.when) ?? true)
      .flatMap(({ when, path }) =>
        Array.from(when.bounded, ([argument, test]) => ({ tool: name, argument, test, path })),
      ),
  );
  for (const [test, [first, ...more]] of Map.groupBy(bounds, (bound) => bound.test)) {
    const { what, usual } = BOUNDS.get(test) ?? {};
    if (!first) continue;
    const stems = new Set([first, ...more].map(({ argument }) => stemOf(argument)));
    const isAlike = (name: string) => stems.has(stemOf(name)) || usual?.test(inSnakeCase(name));
    const open = tools.flatMap(({ name, takes, limits }) => {
      const free = takes.filter((argument) => isAlike(argument) && !limits(argument));
      return free.length > 0 ? `${name} (${free.join(', ')})` : [];
    });
    const message = `${test} bounds ${first.argument} of ${first.tool}, but a caller can give ${what} freely to ${some(open)}`;
    if (open.length > 0) yield { ...warning(first.path, message, FIX), exposes: true };
  }
}

/** The `when` rules on a tool, and whether one of them or a person looks at an argument. */
function rulesOn({ entries, folded: [name = ''] }: Requirement, guards: readonly Guard[]) {
  const rules = [
    ...entries.flatMap(({ when, path }) => (when ? { when, path: [...path, 'when'] } : [])),
    ...guards.flatMap(({ conditions }) => conditions.filter(({ tools }) => tools.has(name))),
  ];
  const tests = [...rules.map(({ when }) => when), ...entries.map(({ approval }) => approval)];
  const held = guards.some(({ requireApproval }) => requireApproval.has(name));
  const limits = (argument: string) =>
    held ||
    tests.some((test) =>
      typeof test === 'boolean' ? test : test.readsAllArguments || test.argumentsRead.includes(argument),
    );
  return { rules, limits };
}
