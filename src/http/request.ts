import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { joined } from '../core/collections/bytes.ts';
import { Refusal } from '../core/refusal.ts';
import type { Reply } from '../gate/reply/reply.ts';
import type { IncomingRequest } from '../gate/request/context.ts';

const JSON_TYPE = /^application\/json\s*(;|$)/i;
/** HTTP libraries label JSON with these by default. Servers read it as UTF-8 all the same, and get no label from here. */
const OTHER_CHARSET = /;\s*charset=(?!"?(utf-?8|us-ascii|iso-8859-1)"?\s*(;|$))/i;
const UNCOMPRESSED = /^(identity)?$/i;
const NOT_JSON = new Refusal('unsupported_media_type', 'send application/json in UTF-8, uncompressed.');
const HUNG_UP = new Refusal('cancelled', 'the request was not sent in full.');

export class HttpRequest implements IncomingRequest {
  readonly verb: string;
  readonly headers: IncomingHttpHeaders;
  readonly reply: Reply;
  readonly #request: IncomingMessage;

  constructor(request: IncomingMessage, reply: Reply) {
    this.verb = request.method ?? '';
    this.headers = request.headers;
    this.reply = reply;
    this.#request = request;
  }

  /** After a refusal the rest of the body is read and dropped, so that the client gets to read the answer. */
  readBody(check: (size: number) => Refusal | undefined): Buffer | Refusal | Promise<Buffer | Refusal> {
    const { headers } = this;
    const request = this.#request;
    const { 'content-type': type = '', 'content-encoding': coding = '' } = headers;
    if (!JSON_TYPE.test(type) || OTHER_CHARSET.test(type) || !UNCOMPRESSED.test(coding)) return NOT_JSON;

    const chunks: Buffer[] = [];
    const declared = Number(headers['content-length'] ?? 0);
    let size = 0;
    const takeWhatIsThere = () => {
      for (let chunk; (chunk = request.read() as Buffer | null); size += chunk.length) chunks.push(chunk);
      return check(Math.max(size, declared)) ?? (request.complete ? joined(chunks.splice(0)) : undefined);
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
        this.reply.onClose(() => resolve(HUNG_UP));
      })
    );
  }
}
