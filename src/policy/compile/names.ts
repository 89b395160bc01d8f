import { foldCase } from '../../core/text/fold.ts';

/** Whether `name` fits a pattern that was split at its stars. */
export function fitsPattern(parts: readonly string[], name: string): boolean {
  const first = parts[0] ?? '';
  if (parts.length === 1) return name === first;
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (let index = 1; index < parts.length - 1; index++) {
    const part = parts[index] ?? '';
    at = name.indexOf(part, at);
    if (at === -1) return false;
    at += part.length;
  }
  const last = parts.at(-1) ?? '';
  return name.length - last.length >= at && name.endsWith(last);
}

/** A guard's list of tool names and patterns, which ignores case. */
export class NameSet {
  readonly #names = new Set<string>();
  readonly #patterns: string[][] = [];

  constructor(written: readonly string[]) {
    for (const pattern of written.map(foldCase)) {
      if (pattern.includes('*')) this.#patterns.push(pattern.split('*'));
      else this.#names.add(pattern);
    }
  }

  /** Whether the list covers a name, which must have been through `foldCase`. */
  has(folded: string): boolean {
    return this.#names.has(folded) || this.#patterns.some((parts) => fitsPattern(parts, folded));
  }
}
