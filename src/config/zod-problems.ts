import { z } from 'zod';
import { isObject } from '../core/json.ts';
import { didYouMean } from '../core/problem.ts';
import type { Path, Problem } from '../core/problem.ts';

type Issue = z.core.$ZodIssue;
type Wording = Pick<Problem, 'message' | 'fix'>;

const NOUNS: Record<string, string> = {
  object: 'a map of keys',
  record: 'a map of keys',
  array: 'a list',
  string: 'text',
  boolean: 'true or false',
  int: 'a whole number',
};

/** Parses `value`, and words what is wrong with it for the person who wrote it. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
): { data?: z.output<Schema>; problems: Problem[] } {
  const result = schema.safeParse(value);
  if (result.success) return { data: result.data, problems: [] };
  const { issues } = result.error;
  // A map's own refinement most likely fails because one of its keys is misspelt, so only the key is reported.
  const misspelt = new Set(
    issues.filter(({ code }) => code === 'unrecognized_keys').map(({ path }) => path.join('\n')),
  );
  const problems = issues
    .filter(({ code, path }) => code !== 'custom' || !misspelt.has(path.join('\n')))
    .flatMap((issue) => problemsOf(issue, [], schema, value));
  // A misspelt key is one slip, not also a missing key.
  const explained = new Set(problems.map(({ path, fix }) => `${path.slice(0, -1).join('\n')}\n${fix}`));
  const isExplained = ({ path, message }: Problem) =>
    message.endsWith(' is missing') &&
    explained.has(`${path.slice(0, -1).join('\n')}\nDid you mean "${path.at(-1)}"?`);
  return { problems: problems.filter((problem) => !isExplained(problem)) };
}

function problemsOf(issue: Issue, base: Path, schema: z.ZodType, root: unknown): Problem[] {
  const path = [...base, ...(issue.path as Path)];
  const value = path.reduce<unknown>(memberOf, root);
  if (issue.code === 'unrecognized_keys') {
    const known = keysAt(schema, path);
    return issue.keys.map((key) => ({
      path: [...path, key],
      atKey: true,
      ...unknownKey(key, memberOf(value, key), known),
    }));
  }
  if (issue.code === 'invalid_key')
    return issue.issues.map(({ message }) => ({ path, atKey: true, message }));
  if (value === undefined && issue.code !== 'custom')
    return [{ path, message: `${nameOf(path)} is missing`, fix: `Add "${path.at(-1)}:" with a value.` }];
  if (value === null)
    return [
      { path, atKey: true, message: `${nameOf(path)} has no value`, fix: 'Give it one, or remove it.' },
    ];
  if (issue.code === 'invalid_union' && issue.message === 'Invalid input') {
    // The branch that takes this type of value is the one that was meant; failing that, the plainest.
    const meant = issue.errors.find((issues) => !issues.every(isWrongType)) ?? issue.errors.at(-1) ?? [];
    return meant.flatMap((inner) => problemsOf(inner, path, schema, root));
  }
  return [{ path, ...wrongValue(issue, value) }];
}

const memberOf = (parent: unknown, key: string | number) =>
  (parent as Record<string, unknown> | undefined)?.[key];

function nameOf(path: Path): string {
  const last = path.at(-1) ?? 'the file';
  return typeof last === 'number' ? `item ${last + 1}` : last;
}

function unknownKey(key: string, value: unknown, known: readonly string[]): Wording {
  const meant = didYouMean(key, known);
  if (meant || value !== null)
    return { message: `unknown key "${key}"`, fix: meant ?? `The keys here are: ${known.join(', ')}.` };
  // A key without a value is most likely a piece of a value, which may be a secret, so it is not shown.
  return {
    message: 'this is read as a key, and no such key is known',
    fix: 'Put a space after each colon. Inside { }, put a value that has a comma in quotes.',
  };
}

function wrongValue(issue: Issue, value: unknown): Wording {
  const { message } = issue;
  if (issue.code === 'invalid_value' && message.startsWith('Invalid')) {
    const options = issue.values.map(String);
    const fix = typeof value === 'string' ? didYouMean(value, options) : undefined;
    return { message: `expected ${options.join(' or ')}`, fix };
  }
  if (issue.code !== 'invalid_type' || !message.startsWith('Invalid input')) return { message };
  const expected = `expected ${NOUNS[issue.expected] ?? `a ${issue.expected}`}`;
  if (issue.expected === 'array') return { message: expected, fix: 'Start each item with "- ".' };
  if (Array.isArray(value)) return { message: `${expected}, not a list`, fix: 'Remove the "- " or the [ ].' };
  if (isObject(value))
    return {
      message: `${expected}, not a map`,
      fix: 'Check the indentation. Text with ": " or { } in it needs quotes.',
    };
  if (issue.expected === 'string') return { message: expected, fix: 'Put it in quotes.' };
  return {
    message: expected,
    fix: issue.expected === 'boolean' ? 'Write one of the two, without quotes.' : undefined,
  };
}

const isWrongType = (issue: Issue) => issue.code === 'invalid_type' && issue.path.length === 0;

/** The keys that the schema takes at `path`. */
function keysAt(schema: z.core.$ZodType | undefined, path: Path): string[] {
  const [key, ...rest] = path;
  if (schema instanceof z.ZodObject) {
    const shape = schema.shape as Record<string, z.ZodType>;
    return key === undefined ? Object.keys(shape) : keysAt(shape[key], rest);
  }
  if (schema instanceof z.ZodArray) return typeof key === 'number' ? keysAt(schema.element, rest) : [];
  if (schema instanceof z.ZodRecord) return keysAt(schema.valueType, rest);
  if (schema instanceof z.ZodUnion)
    return [...new Set(schema.options.flatMap((option) => keysAt(option, path)))];
  if (schema instanceof z.ZodPipe) return [...keysAt(schema.in, path), ...keysAt(schema.out, path)];
  return schema && 'unwrap' in schema ? keysAt((schema as z.ZodOptional).unwrap(), path) : [];
}
