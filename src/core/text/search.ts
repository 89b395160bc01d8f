import { foldCase } from './fold.ts';

/** Tests whether any of some fields holds the text, in any case. */
export function searchFor(text = ''): (...fields: (string | undefined)[]) => boolean {
  const part = foldCase(text.trim());
  return (...fields) => !part || fields.some((field) => field && foldCase(field).includes(part));
}
