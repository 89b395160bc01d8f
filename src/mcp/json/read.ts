import { isSafeNumber } from 'lossless-json';
import { InexactNumber, isObject } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';

export type JsonFault = 'not JSON' | 'too deep' | 'too many values' | 'repeated key';

export type RequestFault = JsonFault | 'prototype key';

export interface ParsedJson {
  /** Numbers are rounded to doubles here; see `exactValue`. */
  readonly value: Json;
  /** Where the numbers start that are not short, plain integers. */
  readonly longNumbers: readonly number[];
  /** About how many values there are, which says more about memory than the text's length does. */
  readonly values: number;
}

const NUMBER = /[\d.eE+-]+/y;
const [QUOTE, COMMA, COLON, BACKSLASH] = [0x22, 0x2c, 0x3a, 0x5c];
const opens = (code: number) => code === 0x7b || code === 0x5b;
const closes = (code: number) => code === 0x7d || code === 0x5d;
const isDigit = (code: number) => code >= 0x30 && code <= 0x39;

/**
 * `JSON.parse`, less the texts that two parsers could read differently. A repeated key, however it is
 * escaped, shows as more keys in the text than in the value.
 */
export function parseJson(text: string, maxDepth: number, maxValues = Infinity): ParsedJson | JsonFault {
  const longNumbers: number[] = [];
  let keys = 0;
  let values = 1;
  for (let at = 0, depth = 0; at < text.length;) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = endOfString(text, at);
    else if (isDigit(code) || code === 0x2d) {
      const start = at++;
      while (isDigit(text.charCodeAt(at))) at++;
      const next = text.charCodeAt(at);
      if (at - start > 15 || next === 0x2e || (next | 0x20) === 0x65) {
        longNumbers.push(start);
        at = endOfNumber(text, start);
      }
    } else {
      if (code === COLON) keys++;
      else if (code === COMMA) values++;
      else if (closes(code)) depth--;
      else if (opens(code)) {
        values++;
        if (++depth > maxDepth) return 'too deep';
      }
      at++;
    }
  }
  if (values > maxValues) return 'too many values';
  let value: Json;
  try {
    value = JSON.parse(text) as Json;
  } catch {
    return 'not JSON';
  }
  return countKeys(value) === keys ? { value, longNumbers, values } : 'repeated key';
}

/** A caller's JSON: as `parseJson`, with every digit kept and no key that is named `__proto__`. */
export function readJson(text: string, maxDepth: number, maxValues = Infinity): ParsedJson | RequestFault {
  const parsed = parseJson(text, maxDepth, maxValues);
  if (typeof parsed === 'string') return parsed;
  if (hasPrototypeKey(parsed.value)) return 'prototype key';
  return parsed.longNumbers.length === 0 ? parsed : { ...parsed, value: exactValue(text, parsed) };
}

/** A JavaScript server that copies such a member makes it a prototype, and then finds keys that nobody checked. */
function hasPrototypeKey(value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.some(hasPrototypeKey);
  if (!isObject(value)) return false;
  for (const key in value) if (key === '__proto__' || hasPrototypeKey(value[key])) return true;
  return false;
}

/** The parsed value, with an `InexactNumber` wherever a double would lose a digit. */
export function exactValue(text: string, { value, longNumbers }: ParsedJson): Json {
  let quoted = '';
  let copied = 0;
  for (const start of longNumbers) {
    const literal = text.slice(start, endOfNumber(text, start));
    if (isSafeNumber(literal)) continue;
    quoted += `${text.slice(copied, start)}"${literal}"`;
    copied = start + literal.length;
  }
  return copied === 0 ? value : markInexact(value, JSON.parse(quoted + text.slice(copied)) as Json);
}

type Children = Record<string | number, Json>;

/** `quoted` is `value` again, but with a string wherever a number is inexact. */
function markInexact(value: Json, quoted: Json): Json {
  if (typeof value === 'number' && typeof quoted === 'string') return new InexactNumber(quoted);
  if (typeof value !== 'object' || value === null) return value;
  const [children, twins] = [value, quoted] as unknown as [Children, Children];
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    children[key] = markInexact(children[key] ?? null, twins[key] ?? null);
  }
  return value;
}

/** The index just past the string whose opening quote is at `start`. */
function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let before = quote - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((quote - before) % 2 === 1) return quote + 1;
  }
  return text.length;
}

function endOfNumber(text: string, start: number): number {
  NUMBER.lastIndex = start;
  NUMBER.test(text);
  return NUMBER.lastIndex;
}

function countKeys(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  let count = 0;
  if (Array.isArray(value)) for (const item of value) count += countKeys(item);
  else for (const key in value) count += 1 + countKeys((value as Record<string, unknown>)[key]);
  return count;
}
