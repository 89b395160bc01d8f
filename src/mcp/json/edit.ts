import type { Json } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { childrenOf, skipSpace } from './scan.ts';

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

  applyTo(text: string): string {
    return this.#tree ? rewrite(text, 0, text.length, this.#tree) : text;
  }

  #add(path: Path, edit: Edit): void {
    let tree: EditTree = (this.#tree ??= new Map());
    for (const key of path.slice(0, -1)) {
      const below: Edit = tree.get(key) ?? new Map<string | number, Edit>();
      if (!(below instanceof Map)) return;
      tree.set(key, below);
      tree = below;
    }
    tree.set(path.at(-1) ?? '', edit);
  }
}

function rewrite(text: string, start: number, end: number, edits: EditTree): string {
  const open = skipSpace(text, start);
  const children = childrenOf(text, open);
  const additions = new Map(edits);
  const parts: string[] = [];
  for (const child of children) {
    const edit = edits.get(child.key);
    additions.delete(child.key);
    if (edit === undefined) parts.push(text.slice(child.start, child.end));
    else if (edit !== REMOVE) {
      const value = typeof edit === 'string' ? edit : rewrite(text, child.valueStart, child.end, edit);
      parts.push(text.slice(child.start, child.valueStart) + value);
    }
  }
  for (const [key, edit] of additions) {
    if (typeof edit === 'string') parts.push(`${JSON.stringify(key)}:${edit}`);
  }
  return text.slice(start, open + 1) + parts.join(',') + text.slice(children.at(-1)?.end ?? open + 1, end);
}
