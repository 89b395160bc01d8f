import { MINUTE, SECOND } from '../core/clock.ts';
import type { Clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';

/** A step of the system clock is believed once it has lasted this long. */
const SETTLING_TIME = 15 * MINUTE;

/**
 * The time by which records expire. It must be the time of day, since replicas and restarts share it, but a
 * brief jump must not expire a mark or an approval. So through a step it runs on the monotonic clock.
 */
export function steadyClock(log: Log): Clock {
  let offset = Date.now() - performance.now();
  let step: { readonly offset: number; readonly at: number } | undefined;
  return () => {
    const [now, elapsed] = [Date.now(), performance.now()];
    const seen = now - elapsed;
    if (Math.abs(seen - offset) > SECOND) {
      if (!step || Math.abs(seen - step.offset) > SECOND) {
        step = { offset: seen, at: elapsed };
        const seconds = Math.round((seen - offset) / SECOND);
        log.warn(
          { seconds },
          'the system clock has stepped; stored state follows it if that lasts 15 minutes',
        );
      }
      if (elapsed - step.at < SETTLING_TIME) return Math.round(elapsed + offset);
    }
    offset = seen;
    step = undefined;
    return now;
  };
}
