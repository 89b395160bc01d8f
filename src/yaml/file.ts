import { readFileSync, statSync } from 'node:fs';
import { describeError } from '../core/log.ts';
import type { Path, Problem } from '../core/problem.ts';
import { parseYaml, withPlainLineEnds } from './syntax.ts';
import type { YamlError } from './syntax.ts';
import { QUOTE_IT, YamlValues } from './values.ts';

export interface Position {
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

export interface LocatedProblem extends Problem, Position {}

/** A file's data, and where each part of it stands. */
export interface YamlSource {
  readonly value: unknown;
  /** Faults of syntax. With any of them, `value` means nothing. */
  readonly faults: readonly LocatedProblem[];
  readonly locate: (path: Path, atKey?: boolean) => Position;
}

/** Paths, each with the `stampOf` that it had just before it was read. */
export type FileStamps = ReadonlyMap<string, string>;

/** A text that changes whenever the file is written, replaced, created or removed. */
export function stampOf(path: string): string {
  try {
    const { ino, size, mtimeNs, ctimeNs } = statSync(path, { bigint: true });
    return [ino, size, mtimeNs, ctimeNs].join(':');
  } catch (error) {
    return String((error as NodeJS.ErrnoException).code);
  }
}

export function readText(file: string): string {
  return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
}

export function whyUnreadable(error: unknown): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ENOENT') return 'there is no such file';
  if (code === 'EISDIR') return 'it is a folder';
  return code === 'ERR_ENCODING_INVALID_ENCODED_DATA' ? 'it is not saved as UTF-8' : describeError(error);
}

/** Reads YAML, or JSON, which is YAML too. */
export function readYamlFile(file: string): YamlSource {
  let text = '';
  let lineStarts: number[] | undefined;
  const at = (offset: number): Position => {
    lineStarts ??= [0, ...[...text.matchAll(/\n/g)].map(({ index }) => index + 1)];
    const line = countUpTo(lineStarts, offset);
    return { file, line, column: offset - (lineStarts[line - 1] ?? 0) + 1 };
  };
  let read: YamlValues | YamlError;
  try {
    text = withPlainLineEnds(readText(file));
    read = readYaml(text);
  } catch (error) {
    read = { at: 0, message: `cannot read the file: ${whyUnreadable(error)}` };
  }
  const values = read instanceof YamlValues ? read : undefined;
  const faults = (read instanceof YamlValues ? read.faults : [read]).map(({ at: offset, ...fault }) => ({
    path: [],
    ...fault,
    ...at(offset),
  }));
  return {
    value: faults.length > 0 ? undefined : values?.value,
    faults,
    locate: (path, atKey = false) => at(values?.offsetOf(path, atKey) ?? 0),
  };
}

function readYaml(text: string): YamlValues | YamlError {
  const fence = /^```/m.exec(text);
  if (fence)
    return { at: fence.index, message: 'this line is a Markdown fence, not YAML', fix: 'Remove it.' };
  const odd = /^ *(?:-|(?:- )?[^\s#]+:)?[\u00a0\u2000-\u200a\u202f\u3000]/m.exec(text);
  if (odd)
    return {
      at: odd.index,
      message: 'this line has a special space, such as a no-break space',
      fix: 'Use plain spaces.',
    };
  const documents = parseYaml(text);
  if (!Array.isArray(documents)) return { ...documents, ...likelyCause(text, documents.at) };
  const [document, another] = documents;
  if (another)
    return { at: another.at, message: 'a second document starts here', fix: 'Remove the --- above it.' };
  return document ? new YamlValues(document) : { at: 0, message: 'the file is empty' };
}

/** Common syntax mistakes, each recognised by a pattern on the failing line. */
const SLIPS: readonly (readonly [RegExp, Omit<YamlError, 'at'>])[] = [
  [/^ *\t/, { message: 'this line is indented with a tab', fix: 'Use spaces.' }],
  [
    /[[{,] *(?:[\w-]+: +)?[^\s'"]*\$\{/,
    { message: 'inside { } or [ ], a ${...} needs quotes', fix: QUOTE_IT },
  ],
  [
    /(?:^|[:,-] |[[{]) *[*!@`%]/,
    { message: 'YAML gives a leading *, !, @, ` or % a meaning', fix: QUOTE_IT },
  ],
  [
    /\b(?:when|approval): +["'].*["'] *[^\s,}#]/,
    { message: 'this condition goes on after a quote', fix: QUOTE_IT },
  ],
  [/: "[^"]*\\/, { message: 'in double quotes a backslash starts an escape', fix: 'Use single quotes.' }],
];

function likelyCause(text: string, offset: number): Omit<YamlError, 'at' | 'message'> {
  const start = offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
  const [line = ''] = text.slice(start, start + 1000).split('\n');
  const fix =
    'Check the indentation, quotes and brackets here and just above. A value with ": " in it needs quotes.';
  return SLIPS.find(([look]) => look.test(line))?.[1] ?? { fix };
}

/** How many of the rising numbers are at most `limit`. */
function countUpTo(rising: readonly number[], limit: number): number {
  let [low, high] = [0, rising.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((rising[middle] ?? 0) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function formatProblem({ file, line, column, message, fix, warning }: LocatedProblem): string {
  return `${line > 0 ? `${file}:${line}:${column}` : file}: ${warning ? 'warning' : 'error'}: ${message}${fix ? `\n    ${fix}` : ''}`;
}

/** Gives each problem its position, and sorts them by it. */
export function locateAll(problems: readonly Problem[], locate: YamlSource['locate']): LocatedProblem[] {
  return problems
    .map((problem) => Object.assign({}, problem, locate(problem.path, problem.atKey)))
    .sort((a, b) => a.line - b.line || a.column - b.column);
}
