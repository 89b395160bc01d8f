import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { joined } from '../core/collections/bytes.ts';
import { Refusal } from '../core/refusal.ts';
import type { Reply } from '../gate/reply/reply.ts';
import type { IncomingRequest, Pacer } from '../gate/request/context.ts';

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
  readBody(
    check: (size: number) => Refusal | undefined,
    pacer: Pacer,
  ): Buffer | Refusal | Promise<Buffer | Refusal> {
    const request = this.#request;
    const {
      'content-type': type = '',
      'content-encoding': coding = '',
      'content-length': declared = 0,
    } = this.headers;
    const isJson = JSON_TYPE.test(type) && !OTHER_CHARSET.test(type) && UNCOMPRESSED.test(coding);
    let outcome: Buffer | Refusal | undefined = isJson ? undefined : NOT_JSON;
    const chunks: Buffer[] = [];
    let size = 0;
    /** Gives the count of the bytes that it took. */
    const takeWhatIsThere = () => {
      const before = size;
      for (let chunk; (chunk = request.read() as Buffer | null); size += chunk.length) chunks.push(chunk);
      outcome ??= check(Math.max(size, Number(declared))) ?? (request.complete ? joined(chunks) : undefined);
      if (outcome) chunks.length = 0;
      return size - before;
    };
    takeWhatIsThere();
    if (outcome && request.complete) return outcome;

    const { promise, resolve } = Promise.withResolvers<Buffer | Refusal>();
    // Node stops reading a socket while what it has read is not taken, and otherwise reads megabytes of each in a turn.
    let pause: Promise<void> | undefined;
    const takeMore = () => {
      if (pause) return;
      const taken = takeWhatIsThere();
      if (outcome) resolve(outcome);
      const turn = taken > 0 ? pacer.pace(taken) : undefined;
      pause = turn?.then(() => {
        pause = undefined;
        takeMore();
      });
    };
    request.on('readable', takeMore);
    this.reply.onClose(() => resolve(HUNG_UP));
    return outcome ?? promise;
  }
}
