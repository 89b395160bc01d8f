import { runAtOnce } from '../../core/async/slices.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import type { Capability } from '../../core/capability.ts';
import { addFindings } from '../../core/findings.ts';
import type { Findings } from '../../core/findings.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Refusal } from '../../core/refusal.ts';
import { redact } from '../../scan/redact.ts';
import type { Access } from './access.ts';
import type { AuthorizedCall } from './evaluate.ts';
import type { Obligations } from './obligations.ts';
import { observe, observedCalls } from './observe.ts';
import { scanArguments, scanMessage, scanRulesOf } from './scan.ts';

/** What the scans make of a sample result. */
export interface ResultExplanation extends Findings {
  readonly outcome: 'unchanged' | 'redacted' | 'withheld';
  readonly marks: readonly string[];
  /** The redacted result as JSON text, or the words of the refusal. */
  readonly shown: string | undefined;
}

export function scanQuestion(call: AuthorizedCall, obligations: Obligations): Obligations | Refusal {
  const params = { name: call.capability.name, arguments: call.args };
  return runAtOnce(scanArguments(call, Buffer.from(canonicalJson({ params })), obligations));
}

/** Adds what the observing guards would do. Whether their budgets are spent is not known here. */
export function watchQuestion(
  call: AuthorizedCall,
  marks: ReadonlySet<string>,
  obligations: Obligations,
): Obligations {
  const wouldRefuse = observedCalls(call).flatMap((observed) => observe(observed, marks).wouldRefuse ?? []);
  if (wouldRefuse.length === 0) return obligations;
  return { ...obligations, findings: addFindings(obligations.findings, { wouldRefuse }) };
}

export function explainResult(access: Access, capability: Capability, result: JsonObject): ResultExplanation {
  const opening = '{"result":';
  const bytes = Buffer.from(`${opening}${canonicalJson(result)}}`);
  const verdict = runAtOnce(scanMessage(bytes, scanRulesOf(access, 'results', capability)));
  const { findings, refusal, hidden = [], marks = [] } = verdict ?? {};
  if (refusal) return { outcome: 'withheld', ...findings, marks, shown: refusal.message };
  if (hidden.length === 0) return { outcome: 'unchanged', ...findings, marks, shown: undefined };
  // A marker's tag comes from the gateway's secret.
  const redacted = runAtOnce(redact(bytes, hidden, (kind) => `[redacted:${kind}:…]`));
  return { outcome: 'redacted', ...findings, marks, shown: redacted.toString().slice(opening.length, -1) };
}
