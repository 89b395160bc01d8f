import { isUtf8 } from 'node:buffer';
import type { Steps } from '../core/async/slices.ts';
import { isObject, keysOf } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { Refusal } from '../core/refusal.ts';
import { ambiguityIn } from './ambiguous-keys.ts';
import { messagesIn } from './batch.ts';
import { locate } from './json/locate.ts';
import { PIECE_SIZE, readLargeJson } from './json/read-large.ts';
import { readJson } from './json/read.ts';
import type { RequestFault } from './json/read.ts';
import { OPEN_OBJECT } from './json/scan.ts';
import { splice } from './json/splice.ts';
import type { Span } from './json/splice.ts';
import { repaired } from './slips.ts';

export type RequestId = string | number;

/** One JSON-RPC message from a client, which every parser reads the same way. */
export interface Message {
  /** As it was sent, unless it had a slip to repair. */
  readonly bytes: Buffer;
  readonly body: JsonObject;
  /** Absent in a notification. */
  readonly id: RequestId | undefined;
  /** Absent in an answer to a request of the server's. */
  readonly method: string | undefined;
  readonly params: JsonObject;
  /** Large arguments stand in `params` as `{}` until `readArguments`, so that a refusal need not parse them. */
  readonly unreadArguments: Span | undefined;
  /** About how many JSON values it has. */
  readonly values: number;
}

/** A message that cannot be taken, and the id to answer it with if one could be read. */
export interface Unreadable {
  readonly refusal: Refusal;
  readonly id?: RequestId | undefined;
}

const MAX_ID_LENGTH = 1024;
const REQUEST_KEYS = new Set(['jsonrpc', 'id', 'method', 'params']);
const ANSWER_KEYS = new Set(['jsonrpc', 'id', 'result', 'error']);

interface MessageLimits {
  readonly depth: number;
  readonly values: number;
}

/** Is asked before some JSON of a large body is parsed, with at most how many values that has. */
type MayParse = (json: Buffer, values: number) => Refusal | undefined;

export function* readMessage(
  given: Buffer,
  limits: MessageLimits,
  mayParse: MayParse = () => undefined,
): Steps<Message | Unreadable> {
  if (!isUtf8(given)) return { refusal: new Refusal('parse_error', 'the body is not valid UTF-8.') };
  const batch = yield* messagesIn(given);
  if (batch === 'not JSON' || batch === 'too deep') return { refusal: refusalOf(batch, limits) };
  const bytes = batch !== 'too large' && batch.length === 1 && batch[0];
  if (!bytes) return invalid('send one message per request; a batch may hold only one.');
  const read =
    bytes.length <= PIECE_SIZE
      ? readJson(bytes.toString(), limits.depth, limits.values)
      : yield* readEnvelope(bytes, limits, mayParse);
  if (read instanceof Refusal) return { refusal: read };
  if (typeof read === 'string') return { refusal: refusalOf(read, limits) };
  const { value: body, values } = read;
  if (!isObject(body)) return invalid('the body must be a JSON-RPC object.');
  const proper = yield* repaired(bytes, body, !('longNumbers' in read) || read.longNumbers.length > 0);
  if (proper) return yield* readMessage(proper, limits, mayParse);

  const { id, method, params = {} } = body;
  if (id !== undefined && !isRequestId(id)) {
    return invalid(`the id must be an integer below 2^53 or a string of up to ${MAX_ID_LENGTH} characters.`);
  }
  if (body.jsonrpc !== '2.0') return invalid('jsonrpc must be "2.0".', id);
  if (method !== undefined && typeof method !== 'string') return invalid('method must be a string.', id);
  if (!isObject(params)) return invalid('params must be an object.', id);

  const allowed = method === undefined ? ANSWER_KEYS : REQUEST_KEYS;
  for (const key of keysOf(body)) {
    if (!allowed.has(key)) return invalid(`the message may hold only ${[...allowed].join(', ')}.`, id);
  }
  if (method === undefined && (id === undefined || 'result' in body === 'error' in body)) {
    return invalid('a message needs a method, or else an id and either result or error.', id);
  }
  const ambiguity = ambiguityIn(params);
  if (ambiguity) return invalid(ambiguity, id);
  return {
    bytes,
    body,
    id,
    method,
    params,
    values,
    unreadArguments: 'unread' in read ? read.unread : undefined,
  };
}

/** The message with its arguments in `params`. */
export function* readArguments(message: Message, limits: MessageLimits): Steps<Message | Refusal> {
  const { bytes, body, unreadArguments: span } = message;
  if (!span) return message;
  const read = yield* readLargeJson(bytes.subarray(span.start, span.end), limits.depth);
  if (typeof read === 'string') return refusalOf(read, limits);
  const params = { ...message.params, arguments: read.value };
  return { ...message, body: { ...body, params }, params, unreadArguments: undefined };
}

/** A large body, but for its arguments. */
function* readEnvelope(bytes: Buffer, limits: MessageLimits, mayParse: MayParse) {
  const located = yield* locate(bytes, ['params', 'arguments'], { maxDepth: limits.depth });
  if (typeof located === 'string') return located;
  const { values, spans } = located;
  if (values > limits.values) return 'too many values';
  const unread = spans.find(({ start, end }) => bytes[start] === OPEN_OBJECT && end - start > PIECE_SIZE / 2);
  const envelope = yield* splice(bytes, unread ? [{ ...unread, text: '{}' }] : []);
  const refusal = mayParse(envelope, Math.min(values, envelope.length / 2));
  if (refusal) return refusal;
  const read = yield* readLargeJson(envelope, limits.depth);
  return typeof read === 'string' ? read : { value: read.value, values, unread };
}

function refusalOf(fault: RequestFault, { depth, values }: MessageLimits): Refusal {
  switch (fault) {
    case 'not JSON':
      return new Refusal('parse_error', 'the body is not valid JSON.');
    case 'too many values':
      return new Refusal('request_too_large', `the body may hold at most ${values} JSON values.`);
    case 'too deep':
      return new Refusal('invalid_request', `the body is nested deeper than ${depth} levels.`);
    case 'repeated key':
      return new Refusal('invalid_request', 'an object in the body has the same key twice.');
    case 'prototype key':
      return new Refusal('invalid_request', 'no key may be named __proto__.');
  }
}

export function isRequestId(id: Json | undefined): id is RequestId {
  if (typeof id === 'string') return id.length <= MAX_ID_LENGTH && id.isWellFormed();
  return Number.isSafeInteger(id) && !Object.is(id, -0);
}

function invalid(message: string, id?: RequestId): Unreadable {
  return { refusal: new Refusal('invalid_request', message), id };
}
