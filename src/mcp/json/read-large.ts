import type { Steps } from '../../core/async/slices.ts';
import { noteLarge } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { readJson } from './read.ts';
import type { RequestFault } from './read.ts';
import { OPEN_ARRAY, OPEN_OBJECT, QUOTE, scanJson } from './scan.ts';
import type { JsonVisitor } from './scan.ts';

/** A text up to this size is parsed in one step. */
export const PIECE_SIZE = 16 * 1024;

/** As `readJson`, in steps: runs of small values are parsed a piece at a time, and put together. */
export function* readLargeJson(bytes: Buffer, maxDepth: number): Steps<{ value: Json } | RequestFault> {
  const assembler = new Assembler(bytes);
  const scanned = yield* scanJson(bytes, assembler, maxDepth);
  return typeof scanned === 'string' ? scanned : (assembler.fault ?? { value: assembler.root[0] ?? null });
}

/** A container that the assembler is in. */
interface Assembly {
  readonly isObject: boolean;
  /** Where its key starts, if it has one, and where it starts itself. */
  readonly memberStart: number;
  readonly start: number;
  /** Absent until it has turned out to be large. */
  built: { readonly value: JsonObject | Json[]; readonly keys: string[] } | undefined;
  /** Its latest children, which have not been parsed yet. */
  runStart: number | undefined;
  runEnd: number;
}

class Assembler implements JsonVisitor {
  fault: RequestFault | undefined;
  readonly root: Json[] = [];
  readonly #bytes: Buffer;
  readonly #path: Assembly[];

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    const built = { value: this.root, keys: [] };
    this.#path = [{ isObject: false, memberStart: 0, start: 0, built, runStart: undefined, runEnd: 0 }];
  }

  enter(start: number, keyStart: number): boolean {
    const isObject = this.#bytes[start] === OPEN_OBJECT;
    const memberStart = keyStart === -1 ? start : keyStart;
    this.#path.push({ isObject, memberStart, start, built: undefined, runStart: undefined, runEnd: 0 });
    return !this.fault && (isObject || this.#bytes[start] === OPEN_ARRAY);
  }

  leave(end: number): void {
    const child = this.#path.pop();
    const parent = this.#path.at(-1);
    if (!child || !parent || this.fault) return;
    if (child.built) {
      this.#parseRun(child);
      noteLarge(child.built.value, child.built.keys);
    }
    const isLongString = this.#bytes[child.start] === QUOTE && end - child.start > PIECE_SIZE;
    const large = isLongString ? this.#parseString(child.start, end) : child.built?.value;
    if (large !== undefined) {
      this.#parseRun(parent);
      return this.#add(parent, `${this.#bytes.toString('utf8', child.memberStart, child.start)}0`, large);
    }
    parent.runStart ??= child.memberStart;
    parent.runEnd = end;
    if (end - parent.runStart > PIECE_SIZE || this.#path.length === 1) this.#parseRun(parent);
  }

  /** A string has no keys or numbers, so it needs none of `readJson`'s checks. */
  #parseString(start: number, end: number): string {
    try {
      return JSON.parse(this.#bytes.toString('utf8', start, end)) as string;
    } catch {
      return (this.fault = 'not JSON');
    }
  }

  #parseRun(assembly: Assembly): void {
    if (assembly.runStart !== undefined)
      this.#add(assembly, this.#bytes.toString('utf8', assembly.runStart, assembly.runEnd));
    assembly.runStart = undefined;
  }

  /** `children` is the text of some members or items. Where `large` is given, it is the value of the only one. */
  #add(assembly: Assembly, children: string, large?: Json): void {
    const read = readJson(assembly.isObject ? `{${children}}` : `[${children}]`, Infinity);
    if (typeof read === 'string') return void (this.fault ??= read);
    const { value, keys } = (assembly.built ??= { value: assembly.isObject ? {} : [], keys: [] });
    if (Array.isArray(value)) return void value.push(...(large ? [large] : (read.value as Json[])));
    for (const [key, child] of Object.entries(read.value as JsonObject)) {
      if (Object.hasOwn(value, key)) this.fault ??= 'repeated key';
      value[key] = large ?? child;
      keys.push(key);
    }
  }
}
