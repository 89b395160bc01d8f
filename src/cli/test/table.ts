import { z } from 'zod';
import { identityFrom, Unusable } from '../../app/claims.ts';
import { ConfigError } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { locateAll, readYamlFile } from '../../yaml/file.ts';
import type { LocatedProblem, Position } from '../../yaml/file.ts';
import { validate } from '../../config/zod-problems.ts';
import { KINDS } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { listOf, text } from '../../core/options.ts';
import type { Identity } from '../../core/principal.ts';
import { KnownNames } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import type { Question } from '../../policy/evaluate/explain.ts';
import { doubtsAbout, questionOf } from '../explain/inputs.ts';

/** The outcomes, the reasons for which the policy alone can refuse, and what can happen to a sample result. */
const EXPECTATIONS = [
  ...(['allowed', 'held', 'refused', 'policy_denied', 'undeclared_capability', 'unsafe_name'] as const),
  ...([
    'definition_changed',
    'insufficient_scope',
    'tool_denied',
    'argument_denied',
    'flow_denied',
    'approval_denied',
    'content_denied',
  ] as const),
  'redacted' as const,
];

/** A string or a map. The map passes through unparsed, which keeps its numbers exact. */
const textOrMap = (error: string) =>
  z.custom<string | JsonObject>((value) => typeof value === 'string' || isObject(value), error);

const asText = (given: string | JsonObject | undefined) => (isObject(given) ? canonicalJson(given) : given);

const tableSchema = z.strictObject({
  identities: z.record(text, z.custom<JsonObject>(isObject, 'expected a map of claims')).default({}),
  tests: z
    .array(
      z.strictObject({
        name: text.optional(),
        as: textOrMap('expected the name of an identity, or a map of claims'),
        upstream: text.optional(),
        call: z.string().min(1, 'must not be empty'),
        args: textOrMap('expected a map of arguments, or JSON text').optional(),
        result: textOrMap('expected a result, or its text').optional(),
        marks: listOf(text, 0, /[,\s]/).default([]),
        expect: z.enum(EXPECTATIONS),
      }),
    )
    .min(1, 'write at least one test'),
});

export interface Row extends Position {
  readonly name: string;
  readonly identity: Identity;
  readonly question: Question;
  readonly expect: (typeof EXPECTATIONS)[number];
}

/** Throws a `ConfigError` with all that is wrong with the table. Its strings are taken without `${...}`. */
export function readTable(file: string, loaded: Loaded): { rows: Row[]; warnings: LocatedProblem[] } {
  const { value, faults, locate } = readYamlFile(file);
  if (faults.length > 0) throw new ConfigError(faults);
  const { data: table, problems } = validate(tableSchema, value);
  if (!table) throw new ConfigError(locateAll(problems, locate));

  const usable = <Value>(given: Value | Unusable, base: Path): Value | undefined => {
    if (!(given instanceof Unusable)) return given;
    problems.push({ path: [...base, ...given.path], message: given.message, fix: given.fix });
    return undefined;
  };
  const identify = (claims: JsonObject, path: Path) => {
    const identity = usable(identityFrom(claims, loaded.config), path);
    for (const message of identity ? doubtsAbout(identity) : [])
      problems.push({ path, message, warning: true });
    return identity;
  };
  const identities = new Map(
    Object.entries(table.identities).map(([name, claims]) => [name, identify(claims, ['identities', name])]),
  );
  const identityNames = new KnownNames('identity', [...identities.keys()]);
  const marks = new KnownNames('mark', marksIn(loaded));

  const rows = table.tests.flatMap(({ as, args, result, expect, name, ...call }, index) => {
    const path = ['tests', index];
    const unknown: Problem[] = [...marks.check(call.marks, [...path, 'marks'])];
    if (typeof as === 'string') unknown.push(...identityNames.check([as.trim()], [...path, 'as']));
    problems.push(...unknown);
    const identity = typeof as === 'string' ? identities.get(as.trim()) : identify(as, [...path, 'as']);
    const question = usable(
      questionOf({ ...call, args: asText(args), result: asText(result) }, loaded),
      path,
    );
    if (!identity || !question) return [];
    const who = typeof as === 'string' ? as : (identity.unverified.email ?? identity.sub);
    return { ...locate(path), name: name ?? `${who} calls ${call.call}`, identity, question, expect };
  });
  const located = locateAll(problems, locate);
  if (problems.some(({ warning }) => !warning)) throw new ConfigError(located);
  return { rows, warnings: located };
}

function marksIn({ policy }: Loaded): string[] {
  const entries = policy.grants.upstreams
    .values()
    .flatMap((tables) => KINDS.flatMap((kind) => tables[kind].entries));
  return [...entries, ...policy.guards.flatMap(({ scans }) => scans)].flatMap(({ marks }) => marks);
}
