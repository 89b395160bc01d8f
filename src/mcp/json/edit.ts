import type { Steps } from '../../core/async/slices.ts';
import type { Json } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { keyAt, OPEN_OBJECT, scanJson } from './scan.ts';
import type { JsonVisitor } from './scan.ts';
import { splice } from './splice.ts';
import type { Splice } from './splice.ts';

const REMOVE = Symbol('remove');
type Edit = string | typeof REMOVE | EditTree;
type EditTree = Map<string | number, Edit>;

/** Changes to a JSON text that leave every other byte of it, and so every number, as it was written. */
export class JsonEdits {
  #tree: EditTree | undefined;

  get empty(): boolean {
    return !this.#tree;
  }

  /** Replaces a value, or adds a member to an object that exists. */
  set(path: Path, value: Json): void {
    this.#add(path, JSON.stringify(value));
  }

  remove(path: Path): void {
    this.#add(path, REMOVE);
  }

  /** `bytes` is a text that has been scanned without a fault. Where a key is repeated, each of them is edited. */
  *applyTo(bytes: Buffer): Steps<Buffer> {
    if (!this.#tree) return bytes;
    const editor = new Editor(bytes, this.#tree);
    const scanned = yield* scanJson(bytes, editor, Infinity);
    if (typeof scanned === 'string') throw new Error(`a text to edit is ${scanned}`);
    return yield* splice(bytes, editor.splices);
  }

  #add(path: Path, edit: Edit): void {
    let tree: EditTree = (this.#tree ??= new Map());
    for (const key of path.slice(0, -1)) {
      const below = tree.getOrInsertComputed(key, () => new Map());
      if (!(below instanceof Map)) return;
      tree = below;
    }
    tree.set(path.at(-1) ?? '', edit);
  }
}

/** A value that the editor is in. */
interface EditedValue {
  readonly edit: Edit | undefined;
  /** Where its key starts, if it has one. */
  readonly memberStart: number;
  readonly start: number;
  /** Of its children: how many there have been, whether one is kept, and where the last one ended. */
  count: number;
  keepsOne: boolean;
  lastEnd: number | undefined;
  /** The keys of its edits that it has. */
  found: Set<string | number> | undefined;
}

class Editor implements JsonVisitor {
  readonly splices: Splice[] = [];
  readonly #bytes: Buffer;
  readonly #root: EditTree;
  readonly #path: EditedValue[] = [];

  constructor(bytes: Buffer, root: EditTree) {
    this.#bytes = bytes;
    this.#root = root;
  }

  enter(start: number, keyStart: number, keyEnd: number): boolean {
    const parent = this.#path.at(-1);
    const memberStart = keyStart === -1 ? start : keyStart;
    let edit: Edit | undefined = this.#root;
    if (parent?.edit instanceof Map) {
      const key = keyStart === -1 ? parent.count++ : keyAt(this.#bytes, keyStart, keyEnd);
      edit = parent.edit.get(key);
      if (typeof edit === 'string') (parent.found ??= new Set()).add(key);
      // The first child that stays loses the comma before it.
      if (edit !== REMOVE && !parent.keepsOne && parent.lastEnd !== undefined)
        this.splices.push({ start: parent.lastEnd, end: memberStart, text: '' });
      parent.keepsOne ||= edit !== REMOVE;
    }
    this.#path.push({
      edit,
      memberStart,
      start,
      count: 0,
      keepsOne: false,
      lastEnd: undefined,
      found: undefined,
    });
    return edit instanceof Map;
  }

  leave(end: number): void {
    const value = this.#path.pop();
    const parent = this.#path.at(-1);
    if (!value) return;
    const { edit, start, memberStart } = value;
    if (edit === REMOVE) this.splices.push({ start: parent?.lastEnd ?? memberStart, end, text: '' });
    else if (typeof edit === 'string') this.splices.push({ start, end, text: edit });
    else if (edit && this.#bytes[start] === OPEN_OBJECT) {
      for (const [key, added] of edit) {
        if (typeof added !== 'string' || value.found?.has(key)) continue;
        this.splices.push({
          start: end - 1,
          end: end - 1,
          text: `${value.keepsOne ? ',' : ''}${JSON.stringify(key)}:${added}`,
        });
        value.keepsOne = true;
      }
    }
    if (parent) parent.lastEnd = end;
  }
}
