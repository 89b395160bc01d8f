import { joined } from '../../core/collections/bytes.ts';
import { Refusal } from '../../core/refusal.ts';
import { readMessage } from '../../mcp/message.ts';
import type { Message, Unreadable } from '../../mcp/message.ts';
import { NO_ACCESS } from '../authorize/authorize.ts';
import { OUT_OF_MEMORY } from '../limits/caller-limits.ts';
import type { Lease } from '../limits/caller-limits.ts';
import type { IncomingRequest } from '../request/context.ts';

const JSON_TYPE = /^application\/json\s*(;\s*charset=(utf-8|"utf-8")\s*)?;?$/i;
/** The body of a caller with no permission here is read only to name, and to record, what is refused. */
const STRANGERS_LIMIT = 64 * 1024;
const NOT_JSON = new Refusal('unsupported_media_type', 'send application/json in UTF-8, uncompressed.');
const HUNG_UP = new Refusal('cancelled', 'the request was not sent in full.');

/** After a refusal the rest of the body is read and dropped, so that the client gets to read the answer. */
export function collectBody(
  { request, reply, settings }: IncomingRequest,
  share: Lease,
  admitted: boolean,
): Buffer | Refusal | Promise<Buffer | Refusal> {
  const { headers } = request;
  if (
    !JSON_TYPE.test(headers['content-type'] ?? '') ||
    (headers['content-encoding'] ?? 'identity') !== 'identity'
  )
    return NOT_JSON;

  const limit = Math.min(settings.limits.requestSize, admitted ? Infinity : STRANGERS_LIMIT);
  const chunks: Buffer[] = [];
  let size = 0;
  const takeWhatIsThere = () => {
    for (let chunk; (chunk = request.read() as Buffer | null); size += chunk.length) chunks.push(chunk);
    if (size > limit || Number(headers['content-length']) > limit) {
      return admitted
        ? new Refusal('request_too_large', `the body may have at most ${limit} bytes.`)
        : NO_ACCESS;
    }
    if (!share.holds('request', size)) return OUT_OF_MEMORY;
    return request.complete ? joined(chunks) : undefined;
  };
  const taken = takeWhatIsThere();
  if (taken instanceof Refusal) request.resume();
  return (
    taken ??
    new Promise((resolve) => {
      request.on('readable', function takeMore() {
        const outcome = takeWhatIsThere();
        if (!outcome) return;
        // Without a listener for `readable`, one for `data` makes the stream flow.
        request.off('readable', takeMore).on('data', () => {});
        resolve(outcome);
      });
      reply.onClose(() => resolve(HUNG_UP));
    })
  );
}

export function parseBody(bytes: Buffer, { settings }: IncomingRequest, share: Lease): Message | Unreadable {
  const message = readMessage(bytes, settings.limits);
  if ('refusal' in message || share.holds('request', message.weight)) return message;
  return { refusal: OUT_OF_MEMORY, id: message.id };
}
