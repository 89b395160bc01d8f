import { DAY, MINUTE } from '../../core/clock.ts';
import type { Step, Store } from '../../store/store.ts';
import { fingerprint, timeKey, timeOf } from '../keys.ts';
import { VERDICTS } from './timeline.ts';
import type { Verdict } from './timeline.ts';

export type ChartPoint = { readonly at: number } & Record<Verdict, number>;

const minuteOf = (time: number) => time - (time % MINUTE);
const emptyPoint = (at: number): ChartPoint => ({ at, allowed: 0, held: 0, refused: 0 });
const prefixOf = (upstream: string | undefined) =>
  upstream === undefined ? 'minute/' : `minute-of/${fingerprint(upstream)}/`;

/** One point for each of the last `minutes` minutes, at most a day's, oldest first. */
export class Chart {
  readonly points: ChartPoint[];
  readonly #first: number;

  constructor(minutes: number, now: number) {
    const length = Math.min(Math.max(Math.floor(minutes) || 1, 1), DAY / MINUTE);
    this.#first = minuteOf(now) - (length - 1) * MINUTE;
    this.points = Array.from({ length }, (_, index) => emptyPoint(this.#first + index * MINUTE));
  }

  add(at: number, verdict: Verdict, count: number): void {
    const point = this.points[(minuteOf(at) - this.#first) / MINUTE];
    if (point) point[verdict] += count;
  }

  /** Adds the exact counts that all replicas have stored. */
  async addCounters(store: Store, verdicts: readonly Verdict[], upstream: string | undefined): Promise<void> {
    const prefix = prefixOf(upstream);
    const range = {
      prefix,
      after: prefix + timeKey(this.#first),
      limit: VERDICTS.length * this.points.length,
    };
    for (const { key, value } of await store.list(range)) {
      const [time, verdict] = key.slice(prefix.length).split('/') as [string, Verdict];
      if (verdicts.includes(verdict)) this.add(timeOf(time), verdict, Number(value));
    }
  }
}

/** This replica's counts since its last flush, by upstream and minute. */
export class MinuteCounts {
  readonly #points = new Map<string | undefined, Map<number, ChartPoint>>();

  get isEmpty(): boolean {
    return this.#points.size === 0;
  }

  add(upstream: string | undefined, at: number, verdict: Verdict, count: number): void {
    const minutes = this.#points.getOrInsertComputed(upstream, () => new Map());
    minutes.getOrInsertComputed(minuteOf(at), emptyPoint)[verdict] += count;
  }

  toStore(): Step[] {
    return [...this.#points].flatMap(([upstream, minutes]) => {
      const prefixes = [...new Set([undefined, upstream])].map(prefixOf);
      return [...minutes.values()].flatMap((point) => prefixes.flatMap((prefix) => toCount(prefix, point)));
    });
  }
}

function toCount(prefix: string, point: ChartPoint): Step[] {
  return VERDICTS.filter((verdict) => point[verdict] > 0).map((verdict) => {
    const key = `${prefix}${timeKey(point.at)}/${verdict}`;
    return { op: 'add', key, by: point[verdict], expiresAt: point.at + DAY };
  });
}
