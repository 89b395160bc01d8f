import type { Capability } from '../../core/capability.ts';
import { SECOND } from '../../core/clock.ts';
import { REASONS } from '../../core/reasons.ts';
import type { Refusal } from '../../core/refusal.ts';
import { notAvailable } from '../../policy/evaluate/access.ts';
import { expectsAnswer, isMerged, isStateless } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';
import { METADATA_PATH } from '../settings.ts';
import { linkElicitation } from './link-required.ts';

/** As much as is known of the request that is refused. */
type Refused = Pick<RequestContext, 'incoming' | 'endpoint'> & Partial<RequestContext>;

/** An upstream's own status and headers, which stand in for those of the reason. */
export interface UpstreamStatus {
  readonly status: number;
  readonly headers: readonly string[];
}

/** The one place where a refusal becomes HTTP and JSON-RPC. */
export function answerRefusal(refused: Refused, refusal: Refusal, upstreamStatus?: UpstreamStatus): void {
  // To a client, an HTTP error would be one of the whole endpoint.
  const isMembers =
    isMerged(refused) && refusal.reason.startsWith('upstream_') && expectsAnswer(refused.message);
  const { status, headers } = isMembers
    ? { status: 200, headers: [] }
    : (upstreamStatus ?? {
        status: statusOf(refused, refusal),
        headers: headersOf(refused, refusal),
      });
  const { reply } = refused.incoming;
  const { readable, concealed } = treatmentOf(refusal);
  const isRequest = expectsAnswer(refused.message);
  // A server accepts and ignores a notification that it does not know.
  if (refusal.reason === 'method_not_found' && !isRequest) return reply.send(202, []);
  // On a stream, an error without an id would answer nothing.
  if (reply.streaming && !isRequest) return reply.send(status, headers);
  const isToolResult = takesToolResult(refused) && status === 200 && (readable ?? concealed ?? isMembers);
  reply.send(
    status === 200 && !isRequest ? 400 : status,
    headers,
    refusalBody(refused, refusal, isToolResult),
  );
}

export function refusalBody(refused: Refused, refusal: Refusal, isToolResult: boolean): Buffer {
  const { requestId = null, access, settings } = refused;
  const { code, error, concealed } = treatmentOf(refusal);
  const reason = concealed ? 'policy_denied' : refusal.reason;
  // Every concealed reason gets the same words, or they would tell which names exist.
  const help = concealed && settings?.help;
  const text = `${reason}: ${wordingOf(refused, refusal)}${help ? ` To ask for access, see ${help}` : ''}`;
  const detail = concealed && access?.principal.can('*') ? refusal.reason : undefined;
  const outcome = isToolResult
    ? {
        result: {
          resultType: isStateless(refused) ? 'complete' : undefined,
          content: [{ type: 'text', text }],
          isError: true,
          _meta: { 'gatehouse/reason': reason },
        },
      }
    : { error: { code, message: text, data: { error, reason, detail, ...refusal.particulars.data } } };
  return Buffer.from(
    JSON.stringify({ jsonrpc: '2.0', id: requestId, ...(linkElicitation(refused, refusal) ?? outcome) }),
  );
}

/** A caller is told the name that they used. One that is concealed reads the same whether or not a member owns it. */
function wordingOf({ renamed }: Refused, refusal: Refusal): string {
  const { message, particulars } = refusal;
  if (!renamed || particulars.capability?.name !== renamed.name) return message;
  return treatmentOf(refusal).concealed
    ? notAvailable(renamed.calledAs, 'policy_denied').message
    : withNameCalled(message, renamed.name, renamed.calledAs);
}

export const withNameCalled = (message: string, ownName: string, { kind, name }: Capability) =>
  message.replace(`${kind} ${ownName}`, () => `${kind} ${name}`);

/** Before 2026-07-28, a call that asks for a task can be answered only with one, or with an error. */
const takesToolResult = (refused: Refused) =>
  refused.message?.method === 'tools/call' && (isStateless(refused) || !refused.message.params.task);

const treatmentOf = ({ reason, particulars }: Refusal) =>
  REASONS[particulars.concealed ? 'policy_denied' : reason];

function statusOf(refused: Refused, refusal: Refusal): number {
  const { reason, particulars } = refusal;
  const { status, concealed } = treatmentOf(refusal);
  // Before 2026-07-28, a 404 tells the client that its session is lost.
  if (reason === 'method_not_found') return isStateless(refused) ? status : 200;
  return concealed && particulars.capability && refused.endpoint.refusals === 'in-band' ? 200 : status;
}

function headersOf({ endpoint }: Refused, refusal: Refusal): string[] {
  const { reason, particulars } = refusal;
  if (reason === 'missing_token' || reason === 'invalid_token' || reason === 'insufficient_scope') {
    // RFC 6750 section 3.1: a request that tried no token gets no error code.
    const tried = reason !== 'missing_token';
    const parameters = {
      error: tried ? reason : '',
      error_description: tried ? refusal.message.replaceAll(/[^ !#-[\]-~]/g, '') : '',
      scope: (particulars.scopes ?? endpoint.scopes).filter((scope) => scope !== 'offline_access').join(' '),
      resource_metadata: new URL(METADATA_PATH + endpoint.path, endpoint.resource).href,
    };
    const given = Object.entries(parameters).filter(([, value]) => value);
    return ['www-authenticate', `Bearer ${given.map(([name, value]) => `${name}="${value}"`).join(', ')}`];
  }
  if (reason === 'http_method_not_allowed') return ['allow', 'GET, POST, DELETE'];
  const { retryAfterMs = REASONS[reason].status === 503 ? SECOND : undefined } = particulars;
  return retryAfterMs === undefined ? [] : ['retry-after', `${Math.ceil(retryAfterMs / SECOND)}`];
}
