import type { Audit } from '../../core/audit-entry.ts';
import { DAY } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { Store } from '../store.ts';

/** What each kind of loss means for the operator. */
const CONSEQUENCES = {
  state_lost:
    'Marks and used approvals are restored from the journal. Budgets, runs and other approvals may have gone back.',
  controls_lost: 'They are restored from the journal.',
  index_lost: 'It was rebuilt from the records.',
};

export type LossReporter = (reason: keyof typeof CONSEQUENCES, what: string) => void;

export interface Loss {
  readonly at: number;
  readonly detail: string;
}

/** The record that tells `doctor` of the latest loss. */
export const LAST_LOSS = 'last-loss';

export interface LossServices {
  readonly audit: Audit;
  readonly clock: Clock;
  readonly log: Log;
  readonly meter: { storeLoss(): void };
}

/** Logs, counts and audits a loss, and notes it in the store for a day. */
export function lossReporter(
  { audit, clock, log, meter }: LossServices,
  opened: Promise<Store>,
): LossReporter {
  return (reason, what) => {
    const loss: Loss = { at: clock(), detail: `${what}. ${CONSEQUENCES[reason]}` };
    log.error({ reason, detail: loss.detail }, 'the store has lost data');
    meter.storeLoss();
    void audit.append({ event: 'store', reason, detail: loss.detail });
    const note = {
      op: 'put',
      key: LAST_LOSS,
      value: JSON.stringify(loss),
      expiresAt: loss.at + DAY,
    } as const;
    // The note is the least of four reports, so its own failure is not reported.
    opened.then((store) => store.transact([note])).catch(() => {});
  };
}
