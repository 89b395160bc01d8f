import { closest, distance } from 'fastest-levenshtein';

/** Where something stands in a file: keys and list positions from the top. */
export type Path = readonly (string | number)[];

/** Something wrong with a config, found at load. */
export interface Problem {
  readonly path: Path;
  readonly message: string;
  readonly fix?: string | undefined;
  /** The file still loads. */
  readonly warning?: boolean;
  /** For a warning: the mistake may leave open what was meant to be closed, so it ranks above the others. */
  readonly exposes?: boolean;
  /** The fault is in the key at `path`, not in its value. */
  readonly atKey?: boolean;
}

export function warning(path: Path, message: string, fix?: string): Problem {
  return { path, message, fix, warning: true };
}

/** Bounds the work on a file with thousands of faults, the first of which are the ones that get read. */
const MAX_COMPARISONS = 50_000;

/** Finds the known word that another is most likely a slip for. One serves any number of words. */
export class Speller {
  readonly #meant = new Map<string, string | undefined>();
  #byLowerCase: Map<string, string> | undefined;
  #comparisons = 0;
  readonly #known: Iterable<string>;

  constructor(known: Iterable<string>) {
    this.#known = known;
  }

  likelyMeant(word: string): string | undefined {
    const known = (this.#byLowerCase ??= new Map([...this.#known].map((each) => [each.toLowerCase(), each])));
    const lower = word.toLowerCase();
    if (known.has(lower) || known.size === 0) return known.get(lower);
    if (!this.#meant.has(lower) && this.#comparisons < MAX_COMPARISONS) {
      this.#comparisons += known.size;
      const best = closest(lower, [...known.keys()]);
      const near = distance(lower, best) <= Math.max(Math.min(2, lower.length - 1), lower.length / 4);
      this.#meant.set(lower, near ? known.get(best) : undefined);
    }
    return this.#meant.get(lower);
  }

  didYouMean(word: string): string | undefined {
    const meant = this.likelyMeant(word);
    return meant === undefined ? undefined : `Did you mean "${meant}"?`;
  }
}

export const likelyMeant = (word: string, known: Iterable<string>) => new Speller(known).likelyMeant(word);
export const didYouMean = (word: string, known: Iterable<string>) => new Speller(known).didYouMean(word);

/** The names of one sort of thing, such as roles. */
export class KnownNames {
  readonly #names: ReadonlySet<string>;
  readonly #speller: Speller;
  readonly #choice: string | undefined;
  readonly #what: string;

  constructor(what: string, names: readonly string[]) {
    this.#what = what;
    this.#names = new Set(names);
    this.#speller = new Speller(names);
    const shown = names.length > 10 ? [...names.slice(0, 10), '…'] : names;
    this.#choice = names.length > 0 ? `Use one of: ${shown.join(', ')}.` : undefined;
  }

  /** `path` leads to the list of `names`. */
  *check(names: readonly string[] | undefined, path: Path): Iterable<Problem> {
    for (const [index, name] of (names ?? []).entries()) {
      if (this.#names.has(name)) continue;
      const fix = this.#speller.didYouMean(name) ?? this.#choice;
      yield { path: [...path, index], message: `there is no ${this.#what} "${name}"`, fix };
    }
  }
}
