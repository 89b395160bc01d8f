import type { Capability } from '../../core/capability.ts';
import type { Actor, Identity } from '../../core/principal.ts';
import { mayMatch } from '../../policy/compile/match.ts';
import type { Policy } from '../../policy/policy.ts';
import { fingerprint } from '../keys.ts';

export interface HeldCall {
  readonly principal: Actor;
  readonly upstream: string;
  readonly capability: Capability;
}

/** What approvals ask of the policy in force, since they can outlast the one under which they were opened. */
export interface ApprovalPolicy {
  /** A fingerprint of every setting that bears on who decides this call. It needs no token and no arguments. */
  rulesFor(call: HeldCall): string;
  /** Undefined for someone whom a deny rule covers, or whose issuer is no longer listed. */
  permissionsOf(identity: Identity): readonly string[] | undefined;
}

export function approvalPolicyOf(current: () => Policy): ApprovalPolicy {
  return {
    rulesFor: (call) => fingerprint(...settingsBehind(current(), call).sort()),
    permissionsOf(identity) {
      const policy = current();
      const { principal, denying } = policy.resolve(identity);
      const isAdmitted = denying.length === 0 && policy.grants.issuers.has(identity.issuer);
      return isAdmitted ? principal.permissions : undefined;
    },
  };
}

function settingsBehind({ grants, guards }: Policy, { principal, upstream, capability }: HeldCall): string[] {
  const requirement = grants.upstreams.get(upstream)?.[capability.kind].requirementOf(capability);
  if (typeof requirement !== 'object') return [];
  const entries = requirement.entries
    .filter(({ approval, approvers }) => approval || approvers)
    .map(({ approval, approvers }) => [
      typeof approval === 'boolean' ? approval : approval.source,
      approvers?.toSorted(),
    ]);
  const holding = (capability.kind === 'tool' ? guards : [])
    .filter(
      ({ coversUpstream, requireApproval, observes, match = {} }) =>
        !observes &&
        coversUpstream(upstream) &&
        requireApproval.has(requirement.forms[0] ?? '') &&
        mayMatch(match, principal),
    )
    .map(({ options, match }) => [match, options.approvers?.toSorted()]);
  return [...entries, ...holding].map((setting) => JSON.stringify(setting));
}
