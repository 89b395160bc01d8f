import type { Steps } from '../../core/async/slices.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import { select } from '../../mcp/json/select.ts';
import type { SelectFault } from '../../mcp/json/select.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { RequestId } from '../../mcp/message.ts';
import { filterResult } from './result.ts';
import { sealRelatedTask, sealTask, withholdResult } from './filtering.ts';
import type { Filtering, Recipient } from './filtering.ts';
import { selectionFor } from './selection.ts';
import { asksForUrl, URL_DENIED, withholdUrl } from './url-elicitation.ts';
import { checkResource } from '../authorize/resources.ts';

export interface Filtered {
  /** Absent if the caller is not to get the message at all. */
  readonly bytes: Buffer | undefined;
  /** Set if the message answers a request. `result` holds what the filters have read of the upstream's. */
  readonly answer:
    | {
        readonly id: Json | undefined;
        readonly failure: string | undefined;
        readonly code?: number | undefined;
        readonly result?: JsonObject | undefined;
      }
    | undefined;
}

/** Why an upstream's message cannot be passed on. It follows "is", and quotes nothing. */
export type AnswerFault = SelectFault | 'not JSON-RPC';

/** Some servers answer the id `7` as `"7"`, and the official clients take that. */
export const isAnswerTo = (id: Json | undefined, requestId: RequestId | undefined) =>
  requestId !== undefined && (id === requestId || (typeof requestId === 'number' && id === `${requestId}`));

/**
 * One message from an upstream, as this caller may see it.
 * Its shape decides, not the request that it seems to answer: a replay or a reused id can put any
 * message on any stream.
 */
export function* filterMessage(bytes: Buffer, recipient: Recipient): Steps<Filtered | AnswerFault> {
  const selected = yield* select(bytes, selectionFor(recipient));
  if (typeof selected === 'string') return selected;
  const message = selected.value;
  if (!isObject(message) || message.jsonrpc !== '2.0') return 'not JSON-RPC';

  // Some servers write every member, and the Python client takes a null one as absent.
  const { id } = message;
  const [method, result, error] = [
    message.method ?? undefined,
    message.result ?? undefined,
    message.error ?? undefined,
  ];
  const parts = Number(method !== undefined) + Number(result !== undefined) + Number(error !== undefined);
  if (parts !== 1 || (result !== undefined && !isObject(result)))
    return parts > 1 ? 'ambiguous' : 'not JSON-RPC';

  const edits = new JsonEdits();
  const withheld = asksForUrl(message) && !recipient.route.upstream.tellsCallersApart;
  if (method !== undefined) {
    const passes = filterFromServer(message, { recipient, call: recipient.call, edits });
    if (withheld) withholdUrl(message, edits);
    return { bytes: passes ? yield* edits.applyTo(bytes) : undefined, answer: undefined };
  }
  if (withheld) {
    withholdUrl(message, edits);
    return { bytes: yield* edits.applyTo(bytes), answer: { id, failure: URL_DENIED } };
  }
  const call = isAnswerTo(id, recipient.call?.requestId) ? recipient.call : undefined;
  const verdict = result && (yield* filterResult(result, { recipient, call, edits }));
  if (verdict === false) return 'ambiguous';
  if (verdict instanceof Refusal) {
    withholdResult(verdict, edits);
    return { bytes: yield* edits.applyTo(bytes), answer: { id, failure: verdict.reason } };
  }
  const failure = result ? (result.isError === true ? 'tool_error' : undefined) : 'upstream_error';
  const code = valueAt(error, ['code']);
  return {
    bytes: yield* edits.applyTo(bytes),
    answer: { id, failure, result, code: typeof code === 'number' ? code : undefined },
  };
}

/** A request or a notification from the server. Returns whether the caller gets it. */
function filterFromServer({ id = null, method, params }: JsonObject, filtering: Filtering): boolean {
  const { recipient, edits } = filtering;
  const { access, route, session, seals } = recipient;
  if (typeof method !== 'string' || (id !== null && !isRequestId(id))) return false;
  if (id !== null) edits.set(['id'], seals.sealRequest(access, session, id));
  if (method.endsWith('/list_changed')) route.pins?.listChanged();
  const fields = isObject(params) ? params : {};
  sealRelatedTask(fields, 'params', filtering);

  switch (method) {
    case 'notifications/resources/updated':
      return typeof fields.uri === 'string' && mayAnnounce(recipient, fields.uri);
    case 'notifications/progress':
      return !route.sharedNames || openProgress(fields.progressToken, filtering);
    case 'notifications/tasks':
    case 'notifications/tasks/status':
      return sealTask(fields.taskId, ['params', 'taskId'], filtering);
    case 'notifications/subscriptions/acknowledged': {
      const taskIds = valueAt(fields, ['notifications', 'taskIds']);
      for (const [at, taskId] of (Array.isArray(taskIds) ? taskIds : []).entries()) {
        const path = ['params', 'notifications', 'taskIds', at];
        if (!sealTask(taskId, path, filtering)) edits.remove(path);
      }
      return true;
    }
    case 'notifications/cancelled':
      // Without sessions a server makes no requests, and this names the client's own `subscriptions/listen`.
      if (recipient.stateless) return !route.sharedNames;
      if (isRequestId(fields.requestId))
        edits.set(['params', 'requestId'], seals.sealRequest(access, session, fields.requestId));
      return true;
    default:
      return true;
  }
}

/** A member's pattern may cover a URI that another member owns. */
function mayAnnounce(recipient: Recipient, uri: string): boolean {
  const { name, sharedNames } = recipient.route;
  const isOwn = !sharedNames || sharedNames.nameOf(name, { kind: 'resource', name: uri }) !== undefined;
  return isOwn && !checkResource(recipient, uri, 'watch');
}

/** Returns whether this member was given the token. */
function openProgress(sealed: Json | undefined, { recipient, edits }: Filtering): boolean {
  const { seals, access, session } = recipient;
  const token = typeof sealed === 'string' ? seals.openProgress(access, session, sealed) : undefined;
  if (token !== undefined) edits.set(['params', 'progressToken'], token);
  return token !== undefined;
}
