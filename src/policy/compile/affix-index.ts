/** Finds the patterns that could fit a name, by the plain text with which each starts or ends. */
export class AffixIndex {
  readonly #byStart = new Map<string, number[]>();
  readonly #byEnd = new Map<string, number[]>();
  readonly #startLengths = new Set<number>();
  readonly #endLengths = new Set<number>();

  add(id: number, start: string, end = ''): void {
    const atEnd = end.length > start.length;
    (atEnd ? this.#byEnd : this.#byStart).getOrInsert(atEnd ? end : start, []).push(id);
    (atEnd ? this.#endLengths : this.#startLengths).add(Math.max(start.length, end.length));
  }

  /** The ids of the patterns that could fit, in rising order. */
  candidates(name: string): number[] {
    const found: number[] = [];
    for (const length of this.#startLengths)
      if (length <= name.length)
        for (const id of this.#byStart.get(name.slice(0, length)) ?? []) found.push(id);
    for (const length of this.#endLengths)
      if (length <= name.length) for (const id of this.#byEnd.get(name.slice(-length)) ?? []) found.push(id);
    return found.sort((a, b) => a - b);
  }
}
