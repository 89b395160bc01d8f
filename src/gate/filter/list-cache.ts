import { LRUCache } from 'lru-cache';
import type { Steps } from '../../core/async/slices.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { locate } from '../../mcp/json/locate.ts';
import type { Message } from '../../mcp/message.ts';
import { LISTS } from '../../mcp/vocabulary.ts';
import { filterMessage } from './filter.ts';
import type { AnswerFault, Filtered } from './filter.ts';
import { RELATED_TASK } from './filtering.ts';
import type { Recipient } from './filtering.ts';
import { viewsOf } from '../request/context.ts';

/** A message's bytes before and after its id. */
type AroundId = readonly [before: Buffer, after: Buffer];

const LIST_METHODS = new Set(LISTS.map(({ method }) => method));
const LIST_MEMBERS = new Set([...LISTS.map(({ member }) => member), 'resultType', 'cacheScope', '_meta']);
/** A shorter list is filtered about as fast as it is looked up. */
const MIN_BYTES = 2048;

/** Servers send the same long list again and again. What the filter made of it is reused while the view lasts. */
export class ListCache {
  readonly #lists = new LRUCache<string, { given: AroundId; shown: AroundId }>({
    maxSize: 64 * 2 ** 20,
    sizeCalculation: ({ given, shown }) => [...given, ...shown].reduce((sum, part) => sum + part.length, 1),
  });

  /** As `filterMessage`, for a message on the stream of `request`. */
  *filter(bytes: Buffer, recipient: Recipient, request: Message | undefined): Steps<Filtered | AnswerFault> {
    if (bytes.length < MIN_BYTES || !request?.method || !LIST_METHODS.has(request.method))
      return yield* filterMessage(bytes, recipient);
    const id = Buffer.from(JSON.stringify(request.id));
    const key = [recipient.route.name, request.method, bytes.length - id.length, ...viewsOf(recipient)].join(
      ' ',
    );
    const known = this.#lists.get(key);
    if (known && isMadeOf(bytes, known.given, id)) {
      const [before, after] = known.shown;
      return {
        bytes: Buffer.concat([before, id, after]),
        answer: { id: request.id, failure: undefined },
      };
    }
    const filtered = yield* filterMessage(bytes, recipient);
    if (
      typeof filtered === 'object' &&
      filtered.bytes &&
      filtered.answer?.id === request.id &&
      isPlainList(filtered.answer?.result)
    ) {
      this.#lists.set(key, { given: yield* splitAtId(bytes), shown: yield* splitAtId(filtered.bytes) });
    }
    return filtered;
  }
}

/** Then any caller with the same view gets the same bytes: nothing in it is sealed, or depends on its arguments. */
function isPlainList(result: JsonObject | undefined): boolean {
  return (
    result !== undefined &&
    Object.keys(result).every((key) => LIST_MEMBERS.has(key)) &&
    valueAt(result, RELATED_TASK) === undefined
  );
}

function isMadeOf(bytes: Buffer, [before, after]: AroundId, id: Buffer): boolean {
  const idEnd = before.length + id.length;
  return (
    before.compare(bytes, 0, before.length) === 0 &&
    id.compare(bytes, before.length, idEnd) === 0 &&
    after.compare(bytes, idEnd) === 0
  );
}

/** The parts are copies, so that they hold on to no socket's buffer. */
function* splitAtId(bytes: Buffer): Steps<AroundId> {
  const located = yield* locate(bytes, ['id']);
  const [{ start, end } = { start: 0, end: 0 }] = typeof located === 'string' ? [] : located.spans;
  return [Buffer.from(bytes.subarray(0, start)), Buffer.from(bytes.subarray(end))];
}
