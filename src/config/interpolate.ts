import { resolve } from 'node:path';
import { isObject } from '../core/json.ts';
import type { Path, Problem } from '../core/problem.ts';
import { readText, stampOf, whyUnreadable } from '../yaml/file.ts';

const REFERENCE = /\$\$\{|\$\{([^}]*)\}?/g;

/** Fills `${NAME}` and `${file:path}` into every string value. `$${` stands for `${`. Each file is noted in `sources`. */
export function interpolate(
  root: unknown,
  folder: string,
  sources = new Map<string, string>(),
): { value: unknown; problems: Problem[] } {
  const problems: Problem[] = [];

  const fill = (written: string, path: Path) =>
    written.replaceAll(REFERENCE, (whole, reference: string | undefined) => {
      if (reference === undefined) return '${';
      const found = whole.endsWith('}')
        ? lookUp(reference.trim(), folder, sources)
        : { message: 'a ${ is not closed', fix: 'Add the }, or write $${ for a plain ${.' };
      if (typeof found === 'string') return found;
      problems.push({ path, ...found });
      return whole;
    });

  const here: (string | number)[] = [];
  const walkInto = (step: string | number, value: unknown) => {
    here.push(step);
    if (typeof step === 'string' && step.includes('${') && !namesCapability(here)) {
      problems.push({ path: [...here], atKey: true, message: '${...} is filled into values, not into keys' });
    }
    const filled = walk(value);
    here.pop();
    return filled;
  };
  const walk = (value: unknown): unknown => {
    if (typeof value === 'string') return value.includes('${') ? fill(value, [...here]) : value;
    if (!hasReference(value)) return value;
    if (Array.isArray(value)) return value.map((item, index) => walkInto(index, item));
    if (!isObject(value)) return value;
    const filled: Record<string, unknown> = {};
    for (const key in value) filled[key] = walkInto(key, value[key]);
    return filled;
  };
  return { value: walk(root), problems };
}

/** Spares copying the parts that have nothing to fill in, which in a large policy are nearly all. */
const hasReference = (value: unknown) => JSON.stringify(value ?? null).includes('${');

/** The names of capabilities are chosen by a server, so they may hold `${`. */
const namesCapability = (path: Path) => path.length === 4 && path[0] === 'upstreams';

function lookUp(
  reference: string,
  folder: string,
  sources: Map<string, string>,
): string | Omit<Problem, 'path'> {
  if (reference.startsWith('file:')) {
    const file = resolve(folder, reference.slice('file:'.length).trim());
    sources.getOrInsertComputed(file, stampOf);
    try {
      return readText(file).trim() || { message: `${file} is empty` };
    } catch (error) {
      return { message: `cannot read ${file}: ${whyUnreadable(error)}` };
    }
  }
  if (!/^\w+$/.test(reference)) {
    return {
      message: 'expected ${NAME} or ${file:path}',
      fix: 'There are no defaults. Write $${ for a plain ${.',
    };
  }
  const value = Object.hasOwn(process.env, reference) ? process.env[reference]?.trim() : undefined;
  return (
    value || {
      message: `the environment variable ${reference} is ${value === '' ? 'empty' : 'not set'}`,
      fix: `Set ${reference}, or read a file with \${file:path}.`,
    }
  );
}
