import type { Steps } from '../../core/async/slices.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { foldKey } from '../../core/text/fold.ts';
import { parseJson } from './read.ts';
import { keyAt, OPEN_ARRAY, OPEN_OBJECT, scanJson } from './scan.ts';
import type { JsonVisitor, ScanFault } from './scan.ts';

/** The parts of a value that are wanted. A container of which no part is wanted is read as an empty one. */
export interface Selection {
  readonly members?: ReadonlyMap<string, Selection>;
  /** The folded keys that must come at most once, and in their one spelling. */
  readonly strict?: ReadonlySet<string>;
  /** For an object whose keys are not known beforehand. None of them may be repeated. */
  readonly eachMember?: Selection;
  readonly items?: Selection;
  readonly whole?: true;
}

export type SelectFault = ScanFault | 'ambiguous' | 'too large';

export const SCALAR: Selection = {};
export const WHOLE: Selection = { whole: true };

/** `strict` members decide what a caller may see, so no client may be able to find another value for one. */
export function members(
  strict: Record<string, Selection>,
  others: Record<string, Selection> = {},
): Selection {
  return {
    members: new Map(Object.entries({ ...strict, ...others })),
    strict: new Set(Object.keys(strict).map(foldKey)),
  };
}

export const eachMember = (selection: Selection): Selection => ({
  members: new Map(),
  eachMember: selection,
});

const MAX_DEPTH = 10_000;
const MAX_ITEMS = 100_000;
/** A text's size says little about the memory that its values take once they are parsed. */
const MAX_VALUES = 4_000_000;
/** A container that is wanted whole is parsed in one step. */
const WHOLE_LIMITS = { size: 2 ** 20, depth: 1000 };
/** Folding a key takes time with its length, and no field has one this long. */
const MAX_KEY_SIZE = 4096;

/** The selected parts of a JSON text; the rest is only scanned. A faulty item of an array is read as `null`. */
export function* select(bytes: Buffer, selection: Selection): Steps<{ value: Json } | SelectFault> {
  const selector = new Selector(bytes, selection);
  const scanned = yield* scanJson(bytes, selector, MAX_DEPTH);
  if (typeof scanned === 'string') return scanned;
  return selector.values > MAX_VALUES ? 'too large' : selector.result;
}

/** A value that the selector is in. */
interface SelectedValue {
  readonly selection: Selection;
  readonly key: string | undefined;
  readonly start: number;
  readonly container: JsonObject | Json[] | undefined;
  fault: SelectFault | undefined;
}

class Selector implements JsonVisitor {
  result: { value: Json } | SelectFault = 'not JSON';
  /** How many have been selected. */
  values = 0;
  readonly #bytes: Buffer;
  readonly #root: Selection;
  /** `undefined` stands for a value that is not wanted. */
  readonly #path: (SelectedValue | undefined)[] = [];

  constructor(bytes: Buffer, root: Selection) {
    this.#bytes = bytes;
    this.#root = root;
  }

  enter(start: number, keyStart: number, keyEnd: number): boolean {
    const parent = this.#path[this.#path.length - 1];
    const key =
      keyStart === -1 ? undefined : keyAt(this.#bytes, keyStart, Math.min(keyEnd, keyStart + MAX_KEY_SIZE));
    const selection = parent ? this.#below(parent, key) : this.#root;
    const first = this.#bytes[start];
    const container = selection?.whole
      ? undefined
      : first === OPEN_OBJECT
        ? {}
        : first === OPEN_ARRAY
          ? []
          : undefined;
    this.#path.push(selection && { selection, key, start, container, fault: undefined });
    return (first === OPEN_OBJECT ? selection?.members : selection?.items) !== undefined;
  }

  leave(end: number): void {
    const selected = this.#path.pop();
    if (!selected || ++this.values > MAX_VALUES) return;
    const parsed =
      selected.fault ?? (selected.container ? { value: selected.container } : this.#parse(selected, end));
    const parent = this.#path[this.#path.length - 1];
    if (!parent?.container) this.result = parsed;
    else if (Array.isArray(parent.container))
      parent.container.push(typeof parsed === 'string' ? null : parsed.value);
    else if (typeof parsed === 'string') parent.fault ??= parsed;
    else parent.container[selected.key ?? ''] = parsed.value;
  }

  #below(parent: SelectedValue, key: string | undefined): Selection | undefined {
    const { selection, container = {} } = parent;
    if (key === undefined) {
      if (Array.isArray(container) && container.length >= MAX_ITEMS) parent.fault = 'too large';
      return parent.fault ? undefined : selection.items;
    }
    if (selection.eachMember) {
      if (key === '__proto__' || Object.hasOwn(container, key)) parent.fault ??= 'ambiguous';
      return parent.fault ? undefined : selection.eachMember;
    }
    const below = selection.members?.get(key);
    if ((!below || Object.hasOwn(container, key)) && selection.strict?.has(foldKey(key)))
      parent.fault ??= 'ambiguous';
    return below;
  }

  #parse({ start }: SelectedValue, end: number): { value: Json } | SelectFault {
    const first = this.#bytes[start];
    const isContainer = first === OPEN_OBJECT || first === OPEN_ARRAY;
    if (isContainer && end - start > WHOLE_LIMITS.size) return 'too large';
    const parsed = parseJson(this.#bytes.toString('utf8', start, end), WHOLE_LIMITS.depth);
    if (typeof parsed !== 'string') this.values += parsed.values - 1;
    return parsed === 'repeated key' ? 'ambiguous' : parsed === 'too many values' ? 'too large' : parsed;
  }
}
