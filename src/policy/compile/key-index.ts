import type { Kind } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { UriPattern } from '../../mcp/uri-pattern.ts';
import { looseForms } from '../../mcp/uri.ts';
import { AffixIndex } from './affix-index.ts';
import { fitsPattern } from './names.ts';

/** A name, a URI or a pattern, as an entry or a guard's list has it. */
export interface Keyed {
  readonly key: string;
  /** Set only for a resource whose key has variables or stars. */
  readonly pattern: UriPattern | undefined;
}

type KeyPattern = Pick<UriPattern, 'matches' | 'matchesLoosely'>;

const MAX_NAME_LENGTH = 512;
const UNSAFE_NAME = /^\s|\s$|[\p{Cc}\p{Cf}\p{Cs}]/u;

export function keyed(kind: Kind, key: string): Keyed {
  return { key, pattern: kind === 'resource' && /[{}*]/.test(key) ? new UriPattern(key) : undefined };
}

/** What a server could take a name or URI for, or `undefined` if no request may use it. */
export function formsOf(kind: Kind, name: string): string[] | undefined {
  if (kind === 'resource') return looseForms(name);
  return name && name.length <= MAX_NAME_LENGTH && !UNSAFE_NAME.test(name) ? [foldCase(name)] : undefined;
}

/** Why a key can match no request, if it cannot. */
export function faultOf(kind: Kind, { key, pattern }: Keyed): string | undefined {
  if (pattern) return pattern.fault;
  return formsOf(kind, key) ? undefined : `no request may use this ${kind === 'resource' ? 'URI' : 'name'}`;
}

/** Finds the keys that match a name or URI, the closest first, without trying each of them. */
export class KeyIndex<Item extends Keyed> {
  readonly items: readonly Item[];
  readonly #literal = new Map<string, Item>();
  readonly #literalByForm = new Map<string, Item[]>();
  readonly #patterns: { readonly item: Item; readonly pattern: KeyPattern }[] = [];
  readonly #exactIndex = new AffixIndex();
  readonly #looseIndex = new AffixIndex();

  constructor(kind: Kind, items: readonly Item[]) {
    this.items = items;
    for (const item of items) {
      const pattern = item.pattern ?? (item.key.includes('*') ? namePattern(item.key) : undefined);
      if (pattern) this.#patterns.push({ item, pattern });
      else {
        this.#literal.set(item.key, item);
        for (const form of formsOf(kind, item.key) ?? [])
          this.#literalByForm.getOrInsert(foldCase(form), []).push(item);
      }
    }
    // The order in the file never matters: the longer pattern is taken as the closer one.
    this.#patterns.sort(
      ({ item: a }, { item: b }) => b.key.length - a.key.length || (a.key < b.key ? -1 : 1),
    );
    for (const [id, { item }] of this.#patterns.entries()) {
      const { start, looseStarts } = item.pattern ?? {};
      const parts = item.key.split('*');
      const [first = '', last = ''] = start === undefined ? [parts[0], parts.at(-1)] : [start];
      this.#exactIndex.add(id, first, last);
      for (const loose of looseStarts ?? [foldCase(first)]) this.#looseIndex.add(id, loose, foldCase(last));
    }
  }

  /** The keys that match a name or URI as it is written. */
  exact(name: string): Item[] {
    const literal = this.#literal.get(name);
    const patterns = this.#fitting(this.#exactIndex.candidates(name), (pattern) => pattern.matches(name));
    return literal ? [literal, ...patterns] : patterns;
  }

  /** The keys that match one of its forms, which must be case folded. */
  loose(form: string): Item[] {
    const patterns = this.#fitting(this.#looseIndex.candidates(form), (each) => each.matchesLoosely(form));
    return [...(this.#literalByForm.get(form) ?? []), ...patterns];
  }

  /** A key that matches under any reading, which is enough for a key that takes something away. */
  any(name: string, folded: readonly string[]): Item | undefined {
    if (this.items.length === 0) return undefined;
    return (
      this.exact(name)[0] ??
      folded
        .values()
        .flatMap((form) => this.loose(form))
        .next().value
    );
  }

  #fitting(ids: readonly number[], fits: (pattern: KeyPattern) => boolean): Item[] {
    const candidates = ids.flatMap((id) => this.#patterns[id] ?? []);
    return candidates.filter(({ pattern }) => fits(pattern)).map(({ item }) => item);
  }
}

function namePattern(key: string): KeyPattern {
  const exact = key.split('*');
  const loose = exact.map(foldCase);
  return {
    matches: (name) => fitsPattern(exact, name),
    matchesLoosely: (folded) => fitsPattern(loose, folded),
  };
}
