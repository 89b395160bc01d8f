import { LRUCache } from 'lru-cache';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { childrenOf, skipSpace } from '../../mcp/json/scan.ts';
import type { Message } from '../../mcp/message.ts';
import { LISTS } from '../../mcp/vocabulary.ts';
import { filterMessage } from './filter.ts';
import type { Filtered } from './filter.ts';
import { RELATED_TASK } from './filtering.ts';
import type { Recipient } from './filtering.ts';
import { viewsOf } from '../request/context.ts';

/** A message's bytes before and after its id. */
type AroundId = readonly [before: Buffer, after: Buffer];

const LIST_METHODS = new Set(LISTS.map(({ method }) => method));
const LIST_MEMBERS = new Set([
  ...LISTS.map(({ member }) => member),
  'nextCursor',
  'resultType',
  'ttlMs',
  'cacheScope',
  '_meta',
]);
/** A shorter list is filtered about as fast as it is looked up. */
const MIN_BYTES = 2048;

/** Servers send the same long list again and again. What the filter made of it is reused while the view lasts. */
export class ListCache {
  readonly #lists = new LRUCache<string, { given: AroundId; shown: AroundId }>({
    maxSize: 64 * 2 ** 20,
    sizeCalculation: ({ given, shown }) => [...given, ...shown].reduce((sum, part) => sum + part.length, 1),
  });

  /** As `filterMessage`, for a message on the stream of `request`. */
  filter(bytes: Buffer, recipient: Recipient, request: Message | undefined): Filtered | undefined {
    if (bytes.length < MIN_BYTES || !request?.method || !LIST_METHODS.has(request.method))
      return filterMessage(bytes, recipient);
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
    const filtered = filterMessage(bytes, recipient);
    if (filtered?.bytes && filtered.answer?.id === request.id && isPlainList(filtered.answer?.result)) {
      this.#lists.set(key, { given: splitAtId(bytes), shown: splitAtId(filtered.bytes) });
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
function splitAtId(bytes: Buffer): AroundId {
  // Read as Latin-1, the text keeps its structure, and its offsets are those of the bytes.
  const text = bytes.toString('latin1');
  const { valueStart = 0, end = 0 } =
    childrenOf(text, skipSpace(text, 0)).find(({ key }) => key === 'id') ?? {};
  return [Buffer.from(bytes.subarray(0, valueStart)), Buffer.from(bytes.subarray(end))];
}
