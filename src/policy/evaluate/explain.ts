import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { Findings } from '../../core/findings.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Identity, Principal } from '../../core/principal.ts';
import type { Path } from '../../core/problem.ts';
import type { Reason } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import { Access } from './access.ts';
import { authorize } from './authorize.ts';
import type { PinCheck } from './authorize.ts';
import { evaluate } from './evaluate.ts';
import type { AuthorizedCall } from './evaluate.ts';
import type { Policy } from '../policy.ts';
import type { Requirement } from '../compile/capability-table.ts';
import { explainResult, scanQuestion, watchQuestion } from './explain-scan.ts';
import type { ResultExplanation } from './explain-scan.ts';
import type { Obligations } from './obligations.ts';

export interface Question {
  readonly upstream: string;
  readonly capability: Capability;
  readonly args: JsonObject;
  readonly marks: ReadonlySet<string>;
  /** A sample of what the server might answer. */
  readonly result?: JsonObject | undefined;
  /** Absent unless the upstream is pinned. */
  readonly pins?: PinCheck | undefined;
}

export interface CallExplanation extends Findings {
  readonly upstream: string;
  readonly capability: string;
  readonly listed: boolean;
  readonly outcome: 'allowed' | 'held' | 'refused';
  readonly reason?: Reason;
  /** What the caller would be told. */
  readonly message?: string;
  readonly detail?: string | undefined;
  /** The setting that refuses. */
  readonly source?: Path | undefined;
  /** The entries that the capability must satisfy. */
  readonly entries: readonly { readonly path: Path; readonly permission: string; readonly held: boolean }[];
  readonly terms?: Obligations;
  readonly result?: ResultExplanation | undefined;
}

export interface Explanation {
  readonly principal: Omit<Principal, 'can'>;
  readonly rules: readonly {
    readonly path: Path;
    readonly roles: readonly string[];
    readonly deny: boolean;
  }[];
  readonly guards: readonly { readonly path: Path; readonly name: string }[];
  readonly call?: CallExplanation;
}

/** What the policy makes of an identity, and of one call, with the settings behind that. */
export function explain(policy: Policy, identity: Identity, question?: Question): Explanation {
  const {
    principal: { can: _can, ...principal },
    granting,
    denying,
    guards,
  } = policy.resolve(identity);
  const applying = question ? policy.accessOf(identity, question.upstream).guards : guards;
  return {
    principal,
    rules: [...denying, ...granting].map(({ path, role = [], deny = false }) => ({
      path,
      roles: role,
      deny,
    })),
    guards: applying.map(({ path, name }) => ({ path, name })),
    ...(question && { call: answer(policy, identity, question) }),
  };
}

function answer(policy: Policy, identity: Identity, question: Question): CallExplanation {
  const { upstream, capability, args, marks, pins } = question;
  const access = policy.accessOf(identity, upstream);
  const permitted = access.permit(capability);
  const known =
    permitted instanceof Refusal ? access.tables[capability.kind].requirementOf(capability) : permitted;
  const requirements = authorize(access, [capability], pins);
  const call =
    requirements instanceof Refusal
      ? requirements
      : { access, capability, requirement: requirements[0], args };
  const verdict = call instanceof Refusal ? call : decide(call, marks);
  const isPinned = ['pinned', 'unchecked'].includes(pins?.statusOf(capability) ?? 'pinned');
  const facts = {
    upstream,
    capability: capabilityLabel(capability),
    listed: isPinned && !(permitted instanceof Refusal),
    entries: (typeof known === 'string' ? [] : known.entries).map(({ path, permission }) => ({
      path,
      permission,
      held: access.principal.can(permission),
    })),
  };
  if (!(verdict instanceof Refusal))
    return {
      ...facts,
      outcome: verdict.approvers.length > 0 ? 'held' : 'allowed',
      terms: verdict,
      ...verdict.findings,
      ...(question.result && { result: explainResult(access, capability, question.result) }),
    };
  const { reason, message, particulars } = verdict;
  return {
    ...facts,
    outcome: 'refused',
    reason,
    message,
    detail: particulars.detail,
    source: particulars.source,
    ...particulars.findings,
  };
}

function decide(call: AuthorizedCall, marks: ReadonlySet<string>): Obligations | Refusal {
  const evaluated = evaluate(call, marks);
  const scanned = evaluated instanceof Refusal ? evaluated : scanQuestion(call, evaluated);
  return scanned instanceof Refusal ? scanned : watchQuestion(call, marks, scanned);
}

/** The entries whose `approval` holds this call. Each is evaluated alone. */
export function holdersOf(
  { principal, upstream, tables }: Access,
  requirement: Requirement,
  { capability, args, marks }: Question,
): Path[] {
  const unguarded = new Access(principal, upstream, tables, [], () => true);
  return requirement.entries.flatMap((entry) => {
    const verdict = evaluate(
      { access: unguarded, capability, requirement: { ...requirement, entries: [entry] }, args },
      marks,
    );
    return verdict instanceof Refusal || verdict.approvers.length === 0 ? [] : [[...entry.path, 'approval']];
  });
}
