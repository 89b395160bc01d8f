import type { Reason } from '../admin/types.ts';

type CallFailure = 'tool_error' | 'upstream_error' | 'disconnected' | 'interrupted';

/** Why a call ended as it did, for people. A reason that is not here is shown as its code alone. */
const SENTENCES: Partial<Record<string, string>> = {
  missing_token: 'No token was sent',
  invalid_token: 'The token is not valid',
  insufficient_scope: 'The token lacks a scope',
  policy_denied: 'No role of theirs permits it',
  undeclared_capability: 'The policy does not declare it',
  unsafe_name: 'The name is ambiguous',
  hook_denied: "The program's hook refused it",
  no_upstream_credential: 'They have no credential for the upstream',
  definition_changed: 'Its definition is not the pinned one',
  tool_denied: 'A guard takes it away',
  argument_denied: 'The arguments break a rule',
  flow_denied: 'They carry a mark that forbids it',
  content_denied: 'Its content may not pass',
  budget_exhausted: 'A budget is used up',
  paused: 'The agent is paused',
  stopped: 'The agent is stopped',
  approval_pending: 'It waits for approval',
  approval_denied: 'Approval was refused',
  approval_expired: 'No approval came in time',
  rate_limited: 'Too many requests',
  cancelled: 'The client cancelled it',
  unknown_session: 'The session has ended',
  upstream_unreachable: 'The upstream could not be reached',
  upstream_unauthorized: "The upstream rejected the gateway's credential",
  upstream_invalid_answer: "The upstream's answer was not valid",
  upstream_timeout: 'The upstream took too long',
  audit_unavailable: 'It could not be recorded',
  store_unavailable: 'The store is down',
  overloaded: 'The gateway is overloaded',
  tool_error: 'The tool reported an error',
  upstream_error: 'The upstream gave an error',
  disconnected: 'The client left',
  interrupted: 'The gateway stopped meanwhile',
} satisfies Partial<Record<Reason | CallFailure, string>>;

export function whyOf(reason: string, by?: string): string | undefined {
  const isCutOff = reason === 'policy_denied' && /^(rules|controls)\./.test(by ?? '');
  return isCutOff ? 'They are denied all access' : SENTENCES[reason];
}
