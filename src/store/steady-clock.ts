import os from 'node:os';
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
  let bootedAt = bootTime();
  let step: { readonly offset: number; readonly settlesAt: number } | undefined;
  return () => {
    const [now, elapsed] = [Date.now(), performance.now()];
    const seen = now - elapsed;
    if (Math.abs(seen - offset) > SECOND) {
      if (!step || Math.abs(seen - step.offset) > SECOND) {
        // The monotonic clock stands still while a machine sleeps, but its uptime goes on.
        const hasSlept = Math.abs(bootTime() - bootedAt) < 2 * SECOND;
        step = { offset: seen, settlesAt: hasSlept ? elapsed : elapsed + SETTLING_TIME };
        const seconds = Math.round((seen - offset) / SECOND);
        if (!hasSlept)
          log.warn(
            { seconds },
            'the system clock has stepped; stored state follows it if that lasts 15 minutes',
          );
      }
      if (elapsed < step.settlesAt) return Math.round(elapsed + offset);
      bootedAt = bootTime();
    }
    offset = seen;
    step = undefined;
    return now;
  };
}

function bootTime(): number {
  return Date.now() - os.uptime() * SECOND;
}
