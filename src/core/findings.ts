import type { Reason } from './reasons.ts';

/** What an observing guard would have done to a call. */
export interface WouldRefuse {
  readonly by: string;
  /** A refusal's reason, `approval_pending` for a hold, or what a scan would have done short of refusing. */
  readonly reason: Reason | 'redacted' | 'marked';
}

/** What scans and observing guards add to a call's record. */
export interface Findings {
  /** How many of each kind. The text is never kept. */
  readonly found?: Readonly<Record<string, number>> | undefined;
  readonly wouldRefuse?: readonly WouldRefuse[] | undefined;
}

export function addFindings(earlier: Findings | undefined, later: Findings): Findings {
  const found = new Map(Object.entries(earlier?.found ?? {}));
  for (const [kind, count] of Object.entries(later.found ?? {}))
    found.set(kind, count + (found.get(kind) ?? 0));
  const all = [...(earlier?.wouldRefuse ?? []), ...(later.wouldRefuse ?? [])];
  const distinct = new Map(all.map((each) => [`${each.reason} ${each.by}`, each]));
  return {
    found: found.size > 0 ? Object.fromEntries(found) : undefined,
    wouldRefuse: distinct.size > 0 ? [...distinct.values()] : undefined,
  };
}
