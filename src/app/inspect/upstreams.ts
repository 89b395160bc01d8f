import type { UpstreamCheck, UpstreamView } from '../../admin/types.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { Masker } from '../../scan/masker.ts';
import type { Metrics } from '../../telemetry/metrics.ts';
import { trafficOf } from '../../telemetry/upstream-figures.ts';
import type { Lister } from '../../upstream/listing.ts';
import { locationOf } from '../../upstream/transports/server-link.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { ConfigManager } from '../config-manager.ts';

const CHECK_EVERY = { well: MINUTE, inDoubt: 2 * SECOND };
const CHECK_DEADLINE = 30 * SECOND;
const MAX_FAULT = 300;

interface UpstreamParts {
  readonly manager: ConfigManager;
  readonly meter: Metrics;
  readonly masker: Masker;
  readonly clock: Clock;
}

interface CheckState {
  latest?: UpstreamCheck;
  /** The count of errors when the latest check began. */
  errors?: number;
  isRunning?: boolean;
}

/** Describes the upstreams. Each is listed once a minute while all is well, and only while someone asks. */
export function upstreamViewer({
  manager,
  meter,
  masker,
  clock,
}: UpstreamParts): () => Promise<UpstreamView[]> {
  const states = new WeakMap<Upstream, CheckState>();

  async function check(lister: Lister): Promise<UpstreamCheck> {
    try {
      const { listUpstream } = await import('../../upstream/listing.ts');
      const { version } = await listUpstream(lister, { deadline: CHECK_DEADLINE, resources: false });
      return { at: clock(), version };
    } catch (error) {
      return { at: clock(), fault: masker.maskText(describeError(error)).slice(0, MAX_FAULT) };
    }
  }

  return () =>
    Promise.all(
      [...manager.current.routes.values()].map(async ({ name, upstream, pins }) => {
        const { lister, options } = upstream;
        const traffic = await trafficOf(meter.registry, name);
        const state = states.getOrInsert(upstream, {});
        const errors = Object.values(traffic.errors).reduce((sum, count) => sum + count, 0);
        const every = CHECK_EVERY[state.latest?.fault || errors !== state.errors ? 'inDoubt' : 'well'];
        const isDue = !state.latest || clock() - state.latest.at >= every;
        if (lister && isDue && !state.isRunning) {
          Object.assign(state, { isRunning: true, errors });
          void check(lister).then((latest) => Object.assign(state, { latest, isRunning: false }));
        }
        return {
          ...traffic,
          name,
          location: locationOf(options),
          processes: options.command && traffic.processes,
          checkable: lister !== undefined,
          check: state.latest,
          drifted: pins?.drifted.length,
        };
      }),
    );
}
