import type { MetricValueWithName, Registry } from 'prom-client';
import { SECOND } from '../core/clock.ts';

/** What one replica has seen of an upstream since it started. */
export interface UpstreamTraffic {
  readonly answers: number;
  /** The answers that the gate gave in the upstream's place, by reason. */
  readonly errors: Readonly<Record<string, number>>;
  readonly processes: number;
  /** Milliseconds to the response headers. `p95` is the bound of a histogram's bucket, if one holds that many. */
  readonly latency: { readonly mean: number; readonly p95: number | undefined } | undefined;
}

/** Reads the metrics, so that the console and Prometheus say the same. */
export async function trafficOf(registry: Registry, upstream: string): Promise<UpstreamTraffic> {
  const read = async (name: string): Promise<MetricValueWithName<string>[]> => {
    const metric = await registry.getSingleMetric(`gatehouse_${name}`)?.get();
    return metric?.values.filter(({ labels }) => labels.upstream === upstream) ?? [];
  };
  const [errors, processes, times] = await Promise.all([
    read('upstream_errors_total'),
    read('processes'),
    read('upstream_duration_seconds'),
  ]);
  const total = (suffix: string) => times.find(({ metricName }) => metricName?.endsWith(suffix))?.value ?? 0;
  const answers = total('_count');
  const bound = times.find(({ labels, value }) => typeof labels.le === 'number' && value >= 0.95 * answers)
    ?.labels.le;
  const mean = Math.round((10 * SECOND * total('_sum')) / answers) / 10;
  return {
    answers,
    errors: Object.fromEntries(errors.map(({ labels, value }) => [String(labels.reason), value])),
    processes: processes[0]?.value ?? 0,
    latency:
      answers > 0 ? { mean, p95: bound === undefined ? undefined : Number(bound) * SECOND } : undefined,
  };
}
