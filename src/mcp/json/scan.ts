export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const COLON = 0x3a;
const BACKSLASH = 0x5c;

export const opens = (code: number) => code === 0x7b || code === 0x5b;
export const closes = (code: number) => code === 0x7d || code === 0x5d;

/** The index just past the string whose opening quote is at `start`. */
export function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let before = quote - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((quote - before) % 2 === 1) return quote + 1;
  }
  return text.length;
}

/** One member of an object or item of an array, with the spaces around it. */
export interface Child {
  readonly key: string | number;
  readonly start: number;
  readonly valueStart: number;
  readonly end: number;
}

/** The children of the object or array that opens at `open`, in text that is known to be valid JSON. */
export function childrenOf(text: string, open: number): Child[] {
  const children: Child[] = [];
  let start = open + 1;
  let valueStart = start;
  for (let at = start, depth = 0; depth >= 0; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = endOfString(text, at) - 1;
    else if (opens(code)) depth++;
    else if (closes(code)) depth--;
    else if (code === COLON && depth === 0) valueStart = at + 1;

    if (depth < 0 || (code === COMMA && depth === 0)) {
      const key =
        valueStart === start ? children.length : (JSON.parse(text.slice(start, valueStart - 1)) as string);
      valueStart = skipSpace(text, valueStart);
      if (valueStart < at) children.push({ key, start, valueStart, end: at });
      start = valueStart = at + 1;
    }
  }
  return children;
}

export function skipSpace(text: string, from: number): number {
  let at = from;
  while (text.charCodeAt(at) <= 0x20) at++;
  return at;
}

/** A top-level member's value exactly as it was written. */
export function rawMember(text: string, key: string): string | undefined {
  const member = childrenOf(text, skipSpace(text, 0)).find((child) => child.key === key);
  return member && text.slice(member.valueStart, member.end).trimEnd();
}
