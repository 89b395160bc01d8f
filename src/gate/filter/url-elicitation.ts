/**
 * A URL elicitation lets a person link an account at the server, which must bind that to the caller (MCP 2025-11-25,
 * Elicitation). Where all callers look the same to a server, one person's account would serve everybody. URL mode is
 * not declared to such a server, and this file deals with one that asks all the same.
 */
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import type { JsonEdits } from '../../mcp/json/edit.ts';
import { withholdResult } from './filtering.ts';

export const URL_DENIED = 'url_elicitation_denied';
export const URL_ELICITATION_REQUIRED = -32042;

const isUrlRequest = (request: Json | undefined) =>
  valueAt(request, ['method']) === 'elicitation/create' && valueAt(request, ['params', 'mode']) === 'url';

/** Whether a server's message asks for a URL elicitation: as a request, an error, or input that a call or task needs. */
export function asksForUrl(message: JsonObject): boolean {
  const inputRequests = valueAt(message.result ?? message.params, ['inputRequests']);
  return (
    isUrlRequest(message) ||
    valueAt(message.error, ['code']) === URL_ELICITATION_REQUIRED ||
    (isObject(inputRequests) && Object.values(inputRequests).some(isUrlRequest))
  );
}

/** Takes the URL out of such a message, whichever stream it is on. */
export function withholdUrl({ method }: JsonObject, edits: JsonEdits): void {
  if (typeof method === 'string') {
    // The client answers an unknown method with an error, so the server does not wait in vain.
    edits.set(['method'], `gatehouse/${URL_DENIED}`);
    return edits.remove(['params']);
  }
  const message =
    "the server asked you to open a link, but it cannot tell you from other callers, so ask the gateway's operator.";
  withholdResult(new Refusal(URL_DENIED, message), edits);
}
