import type { Store } from '../../store/store.ts';
import { DECISIONS, DECISIONS_OF } from './decisions.ts';
import { TIMELINES, VERDICTS } from './timeline.ts';

const MAX_DROPPED_AT_ONCE = 1000;

/** Makes room in a full store by dropping the older half of the console's history. The audit trail has it all. */
export async function shedHistory(store: Store): Promise<void> {
  for (const prefix of [TIMELINES, DECISIONS_OF, ...VERDICTS.map((verdict) => `${DECISIONS}${verdict}/`)]) {
    const count = await store.count(prefix);
    const keep = Math.max(Math.floor(count / 2), count - MAX_DROPPED_AT_ONCE);
    await store.transact([{ op: 'trim', prefix, keep }]);
  }
}
