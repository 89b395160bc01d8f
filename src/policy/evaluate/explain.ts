import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Identity, Principal } from '../../core/principal.ts';
import type { Path } from '../../core/problem.ts';
import type { Reason } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import { Access, notAvailable } from './access.ts';
import { evaluate } from './evaluate.ts';
import type { Policy } from '../policy.ts';
import type { Requirement } from '../compile/capability-table.ts';
import type { Obligations } from './obligations.ts';

export interface Question {
  readonly upstream: string;
  readonly capability: Capability;
  readonly args: JsonObject;
  readonly marks: ReadonlySet<string>;
  /** The upstream is pinned, and this capability is not among its pins. */
  readonly unpinned?: boolean;
}

export interface CallExplanation {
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
  const { upstream, capability, unpinned } = question;
  const access = policy.accessOf(identity, upstream);
  const known = access.tables[capability.kind].requirementOf(capability);
  const requirement = access.permit(capability);
  const verdict = requirement instanceof Refusal ? requirement : verdictOf(access, requirement, question);
  const facts = {
    upstream,
    capability: capabilityLabel(capability),
    listed: !(requirement instanceof Refusal) && !unpinned,
    entries: (typeof known === 'string' ? [] : known.entries).map(({ path, permission }) => ({
      path,
      permission,
      held: access.principal.can(permission),
    })),
  };
  if (!(verdict instanceof Refusal))
    return { ...facts, outcome: verdict.approvers.length > 0 ? 'held' : 'allowed', terms: verdict };
  const { reason, message, particulars } = verdict;
  return {
    ...facts,
    outcome: 'refused',
    reason,
    message,
    detail: particulars.detail,
    source: particulars.source,
  };
}

/** In the order of the gate. */
function verdictOf(
  access: Access,
  requirement: Requirement,
  { capability, args, marks, unpinned }: Question,
) {
  return (
    access.checkScopes([requirement]) ??
    (unpinned
      ? notAvailable(capability, 'definition_changed', 'not in the lock file')
      : evaluate({ access, capability, requirement, args }, marks))
  );
}

/** The entries whose `approval` holds this call. Each is judged alone. */
export function holdersOf(
  { principal, upstream, tables }: Access,
  requirement: Requirement,
  question: Question,
): Path[] {
  const unguarded = new Access(principal, upstream, tables, [], () => true);
  return requirement.entries.flatMap((entry) => {
    const verdict = verdictOf(unguarded, { ...requirement, entries: [entry] }, question);
    return verdict instanceof Refusal || verdict.approvers.length === 0 ? [] : [[...entry.path, 'approval']];
  });
}
