import { newId, timeKey, timeOf } from '../keys.ts';

/** The run of calls without a session that were made while the store could not name their run. */
export const UNKNOWN_RUN = 'unknown';

/** A session's run id carries the session's expiry, so that any replica can keep a budget until then with no look-up. */
export function newSessionRunId(now: number, expiresAt: number): string {
  return `${newId(now)}-${timeKey(expiresAt)}`;
}

/** When the run's session expires. Undefined for a run without a session. */
export function sessionEnd(run: string): number | undefined {
  const dash = run.indexOf('-');
  return dash < 0 ? undefined : timeOf(run.slice(dash + 1));
}
