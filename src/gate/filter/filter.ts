import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { isAmbiguousAnswer } from '../../mcp/ambiguous-keys.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import { parseJson } from '../../mcp/json/read.ts';
import { isRequestId } from '../../mcp/message.ts';
import { filterResult } from './result.ts';
import { sealRelatedTask, sealTask } from './filtering.ts';
import type { Filtering, Recipient } from './filtering.ts';
import { asksForUrl, URL_DENIED, withholdUrl } from './url-elicitation.ts';
import { checkResource } from '../authorize/resources.ts';

export interface Filtered {
  /** Absent if the caller is not to get the message at all. */
  readonly bytes: Buffer | undefined;
  /** Set if the message answers a request. `result` is the upstream's own. */
  readonly answer:
    | {
        readonly id: Json | undefined;
        readonly failure: string | undefined;
        readonly code?: number | undefined;
        readonly result?: JsonObject | undefined;
      }
    | undefined;
}

/** An answer's size says little about the memory that it takes once it is parsed and edited. */
const MAX_DEPTH = 1000;
const MAX_VALUES = 4_000_000;

/**
 * One message from an upstream, as this caller may see it, or `undefined` if it cannot be understood.
 * Its shape decides, not the request that it seems to answer: a replay or a reused id can put any
 * message on any stream.
 */
export function filterMessage(bytes: Buffer, recipient: Recipient): Filtered | undefined {
  const text = bytes.toString();
  const parsed = parseJson(text, MAX_DEPTH, MAX_VALUES);
  const message = typeof parsed === 'string' ? undefined : parsed.value;
  if (!isObject(message) || message.jsonrpc !== '2.0' || isAmbiguousAnswer(message)) return undefined;

  const { id, method, result, error } = message;
  const parts =
    Number(method !== undefined) +
    Number(result !== undefined) +
    Number(error !== undefined && error !== null);
  if (parts !== 1 || (result !== undefined && !isObject(result))) return undefined;

  const edits = new JsonEdits();
  const edited = () => (edits.empty ? bytes : Buffer.from(edits.applyTo(text)));
  const withheld = asksForUrl(message) && !recipient.route.upstream.tellsCallersApart;
  if (method !== undefined) {
    const passes = filterFromServer(message, { recipient, call: recipient.call, edits });
    if (withheld) withholdUrl(message, edits);
    return { bytes: passes ? edited() : undefined, answer: undefined };
  }
  if (withheld) {
    withholdUrl(message, edits);
    return { bytes: edited(), answer: { id, failure: URL_DENIED } };
  }
  const call = id === recipient.call?.requestId ? recipient.call : undefined;
  if (result && !filterResult(result, { recipient, call, edits })) return undefined;
  const failure = result ? (result.isError === true ? 'tool_error' : undefined) : 'upstream_error';
  const code = valueAt(error, ['code']);
  return {
    bytes: edited(),
    answer: { id, failure, result, code: typeof code === 'number' ? code : undefined },
  };
}

/** A request or a notification from the server. Returns whether the caller gets it. */
function filterFromServer({ id, method, params }: JsonObject, filtering: Filtering): boolean {
  const { recipient, edits } = filtering;
  const { access, route, session, seals } = recipient;
  if (typeof method !== 'string' || (id !== undefined && !isRequestId(id))) return false;
  if (id !== undefined) edits.set(['id'], seals.sealRequest(access, session, id));
  if (method.endsWith('/list_changed')) route.pins?.listChanged();
  const fields = isObject(params) ? params : {};
  sealRelatedTask(fields, 'params', filtering);

  switch (method) {
    case 'notifications/resources/updated':
      return typeof fields.uri === 'string' && !checkResource(recipient, fields.uri, 'watch');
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
      if (!recipient.stateless && isRequestId(fields.requestId)) {
        edits.set(['params', 'requestId'], seals.sealRequest(access, session, fields.requestId));
      }
      return true;
    default:
      return true;
  }
}
