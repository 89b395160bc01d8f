import type { Metric, Registry } from 'prom-client';

type Label = string | number;

interface Sample {
  readonly metricName: string;
  readonly labels: Record<string, Label>;
  readonly value: number;
}

/** The figures of one label set, and the label sets that go on from it. */
class Series {
  count = 0;
  sum = 0;
  /** How many values fell between each bound and the one before. */
  readonly within: number[] = [];
  readonly next = new Map<Label, Series>();
}

/**
 * A counter, or with `bounds` a histogram, that every call touches. prom-client's own check the labels and join
 * them into a key each time. This one walks a tree, and leaves only the text of a scrape to prom-client.
 */
export class Tally {
  readonly #root = new Series();
  readonly name: string;
  readonly help: string;
  readonly labelNames: readonly string[];
  private readonly bounds: readonly number[] | undefined;

  constructor(
    registry: Registry,
    name: string,
    help: string,
    labelNames: readonly string[],
    bounds?: readonly number[],
  ) {
    this.name = name;
    this.help = help;
    this.labelNames = labelNames;
    this.bounds = bounds;
    registry.registerMetric(this as unknown as Metric);
  }

  /** `labels` are in the order of `labelNames`. */
  add(labels: readonly Label[], value = 0): void {
    let series = this.#root;
    for (const label of labels) {
      let next = series.next.get(label);
      if (!next) series.next.set(label, (next = new Series()));
      series = next;
    }
    series.count++;
    series.sum += value;
    const bucket = this.bounds?.findIndex((bound) => value <= bound) ?? -1;
    if (bucket !== -1) series.within[bucket] = (series.within[bucket] ?? 0) + 1;
  }

  /** What the registry calls. */
  get() {
    const { name, help, bounds } = this;
    return { name, help, type: bounds ? 'histogram' : 'counter', values: this.#samples(this.#root, {}) };
  }

  #samples({ count, sum, within, next }: Series, labels: Sample['labels']): Sample[] {
    const labelName = this.labelNames[Object.keys(labels).length];
    if (labelName)
      return [...next].flatMap(([label, series]) => this.#samples(series, { ...labels, [labelName]: label }));

    const sample = (suffix: string, value: number, le?: Label): Sample => ({
      metricName: this.name + suffix,
      labels: le === undefined ? labels : { le, ...labels },
      value,
    });
    if (!this.bounds) return [sample('', count)];
    let upToHere = 0;
    return [
      ...this.bounds.map((bound, bucket) => sample('_bucket', (upToHere += within[bucket] ?? 0), bound)),
      sample('_bucket', count, '+Inf'),
      sample('_sum', sum),
      sample('_count', count),
    ];
  }
}
