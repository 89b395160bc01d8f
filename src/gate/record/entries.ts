import type { Steps } from '../../core/async/slices.ts';
import type { AttemptEntry, AuditEntry, AuditEvent } from '../../core/audit-entry.ts';
import { capabilityLabel } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import type { Capability } from '../../core/capability.ts';
import type { Findings } from '../../core/findings.ts';
import type { Mac } from '../../core/mac.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import { recordingOf } from '../../policy/evaluate/evaluate.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import { NO_REQUIREMENT } from '../../policy/compile/capability-table.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import { scanMessage, scanRulesOf } from '../../policy/evaluate/scan.ts';
import type { Masker } from '../../scan/masker.ts';
import { argumentsOf, clientNameOf, isMerged } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';

/** A caller chooses a denial's names and arguments, and can be denied at will, so a record keeps only so much. */
const MAX_NAME = 512;
const MAX_DENIED_ARGUMENTS = 4096;
/** Of a resource's label. What is longer than a scheme may be the finding itself. */
const UP_TO_SCHEME = /^[^:]*:?(?:[a-z][a-z\d+.-]{0,15}:)?/i;

/** Builds the audit entries of calls and denials. */
export class Entries {
  readonly #digestOf: Mac;

  constructor(digestOf: Mac) {
    this.#digestOf = digestOf;
  }

  attempt(
    context: RequestContext,
    call: AuthorizedCall,
    obligations: Obligations,
    approvedBy: Actor | undefined,
  ): AttemptEntry {
    const { issuer, sub, email, domain, client, roles } = context.access.principal;
    const { digest, text } = this.#arguments(context, call, obligations);
    const entry: AttemptEntry = {
      event: 'attempt',
      callId: context.id,
      run: context.run,
      issuer,
      sub,
      email,
      domain,
      client,
      clientName: clientNameOf(context),
      roles,
      tokenId: context.token.identity.tokenId,
      endpoint: endpointOf(context),
      upstream: context.route.name,
      kind: call.capability.kind,
      capability: capabilityLabel(call.capability),
      calledAs: calledAsOf(context),
      permission: call.requirement.permission,
      resource: obligations.resource,
      argumentsDigest: digest,
      arguments: text,
      approvedBy,
    };
    return withFindings(entry, obligations.findings);
  }

  denial(denied: RequestContext, refusal: Refusal): AuditEntry {
    const { access, route, message, run } = denied;
    const { issuer, sub, email, domain, client, roles } = access.principal;
    const { detail, decidedBy, capability = denied.intent.capabilities[0] } = refusal.particulars;
    const requirement = capability && access.tables[capability.kind].requirementOf(capability);
    const declared = typeof requirement === 'object' ? requirement : undefined;

    // Large arguments are not parsed for a call that is refused without them.
    const call = denied.intent.method.call &&
      !message?.unreadArguments &&
      capability && {
        access,
        capability,
        requirement: declared ?? NO_REQUIREMENT,
        args: argumentsOf(denied),
      };
    const recording = call ? recordingOf(call) : undefined;
    const args = call && recording ? this.#arguments(denied, call, recording) : undefined;
    const entry: AuditEntry = {
      event: eventOf(refusal),
      callId: denied.id,
      run: run || undefined,
      issuer,
      sub,
      email,
      domain,
      client,
      clientName: clientNameOf(denied),
      roles,
      tokenId: denied.token.identity.tokenId,
      endpoint: endpointOf(denied),
      upstream: route.name,
      method: message?.method?.slice(0, MAX_NAME),
      kind: capability?.kind,
      capability: capability && capabilityLabel(capability).slice(0, MAX_NAME),
      calledAs: calledAsOf(denied),
      permission: declared && access.permissionOf(declared),
      resource: recording?.resource,
      reason: refusal.reason,
      detail,
      by: refusal.particulars.by ?? access.causeOf(refusal.reason),
      argumentsDigest: args?.digest,
      arguments: args?.text && args.text.length <= MAX_DENIED_ARGUMENTS ? args.text : undefined,
      deniedBy: decidedBy,
    };
    return withFindings(entry, refusal.particulars.findings);
  }

  #arguments(
    { settings }: RequestContext,
    { args }: AuthorizedCall,
    { auditArguments }: Pick<Obligations, 'auditArguments'>,
  ) {
    const mode = auditArguments ?? settings.auditArguments;
    const text = mode === 'none' ? undefined : canonicalJson(args);
    return { digest: text && this.#digestOf(text), text: mode === 'full' ? text : undefined };
  }
}

export function scanEntry(
  context: RequestContext,
  findings: Findings,
  capability: Capability | undefined,
): AuditEntry {
  const { access, route, message, run } = context;
  return {
    event: 'scan',
    run: run || undefined,
    ...actorOf(access.principal),
    endpoint: endpointOf(context),
    upstream: route.name,
    method: message?.method,
    kind: capability?.kind,
    capability: capability && capabilityLabel(capability).slice(0, MAX_NAME),
    ...findings,
  };
}

/** The trail masks a record's other fields itself. */
export function* withMaskedArguments<Entry extends AuditEntry>(entry: Entry, masker: Masker): Steps<Entry> {
  if (entry.arguments === undefined || !masker.finder) return entry;
  const bytes = Buffer.from(entry.arguments);
  const masked = yield* masker.maskJson(bytes);
  return masked === bytes ? entry : { ...entry, arguments: masked.toString() };
}

/** A call that is refused before its arguments are scanned has what its record quotes of them scanned instead. */
export function* screenedDenial(
  entry: AuditEntry,
  { access, intent }: RequestContext,
  masker: Masker,
): Steps<AuditEntry> {
  const rules = entry.found ? [] : scanRulesOf(access, 'arguments', intent.capabilities[0]);
  const quoted = () => `[${JSON.stringify([entry.capability, entry.resource])},${entry.arguments ?? 'null'}]`;
  const verdict = rules.length > 0 ? yield* scanMessage(Buffer.from(quoted()), rules) : undefined;
  return yield* withMaskedArguments(
    withFindings(entry, verdict && { found: verdict.findings.found }),
    masker,
  );
}

/** What was found in the arguments must not reach the trail, so the fields that quote them go. A URI keeps its scheme. */
function withFindings<Entry extends AuditEntry>(entry: Entry, findings: Findings | undefined): Entry {
  if (!findings?.found) return findings ? { ...entry, ...findings } : entry;
  const capability =
    entry.kind === 'resource' ? `${UP_TO_SCHEME.exec(entry.capability ?? '')?.[0]}…` : entry.capability;
  return {
    ...entry,
    ...findings,
    capability,
    calledAs: undefined,
    resource: undefined,
    arguments: undefined,
  };
}

export const endpointOf = (context: RequestContext) =>
  isMerged(context) ? context.endpoint.name : undefined;
export const calledAsOf = ({ renamed }: RequestContext) =>
  renamed && capabilityLabel(renamed.calledAs).slice(0, MAX_NAME);

/** `refused` is for a person's no, or for nobody answering. */
function eventOf({ reason, particulars }: Refusal): AuditEvent {
  const unanswered = reason === 'approval_expired' && particulars.detail !== 'approval_used';
  return reason === 'approval_denied' || unanswered ? 'refused' : 'denied';
}
