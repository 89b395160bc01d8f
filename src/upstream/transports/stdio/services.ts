import type { Monotonic } from '../../../core/clock.ts';
import type { Log } from '../../../core/log.ts';

export type ProcessEvent = 'started' | 'start_failed' | 'crashed' | 'reaped' | 'evicted';

export interface ProcessMeter {
  processEvent(upstream: string, event: ProcessEvent): void;
  processCount(upstream: string, change: 1 | -1): void;
  lineSkipped(upstream: string): void;
}

/** What the parts of one command's transport share. */
export interface CommandServices {
  readonly upstream: string;
  readonly log: Log;
  readonly meter: ProcessMeter | undefined;
  readonly monotonic: Monotonic;
  /** Takes the upstream's secrets out of what its processes print. */
  readonly mask: (text: string) => string;
}
