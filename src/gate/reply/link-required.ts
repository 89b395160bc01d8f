/** `link_required` as a URL elicitation, for a client that has declared that it takes one. */
import { randomUUID } from 'node:crypto';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import type { Refusal } from '../../core/refusal.ts';
import { META } from '../../mcp/vocabulary.ts';
import { URL_ELICITATION_REQUIRED } from '../filter/url-elicitation.ts';
import { isStateless } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';

/** The key of the gateway's own entry in `inputRequests` and `inputResponses`. */
export const LINK_INPUT = 'gatehouse/link';

export const takesUrls = (capabilities: Json | undefined) =>
  isObject(valueAt(capabilities, ['elicitation', 'url']));

export function linkElicitation(
  refused: Pick<RequestContext, 'incoming'> & Partial<RequestContext>,
  { reason, message: text, particulars }: Refusal,
): JsonObject | undefined {
  const { message, session, intent, route } = refused;
  if (reason !== 'link_required' || !message) return undefined;
  const elicitation = {
    mode: 'url',
    url: particulars.data?.url,
    message: `Link your account at ${route?.name} to go on.`,
  };
  if (!isStateless(refused)) {
    const data = { reason, elicitations: [{ ...elicitation, elicitationId: randomUUID() }] };
    return session?.takesUrls
      ? { error: { code: URL_ELICITATION_REQUIRED, message: `${reason}: ${text}`, data } }
      : undefined;
  }
  const { _meta, inputResponses, requestState } = message.params;
  // A person is asked once for each call, and a retry in the middle of the server's own questions would lose their state.
  const isFirst = intent?.method.call && !inputResponses && !requestState;
  if (!isFirst || !takesUrls(valueAt(_meta, [META.clientCapabilities]))) return undefined;
  return {
    result: {
      resultType: 'input_required',
      inputRequests: { [LINK_INPUT]: { method: 'elicitation/create', params: elicitation } },
    },
  };
}
