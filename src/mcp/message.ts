import { isUtf8 } from 'node:buffer';
import { isObject } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { Refusal } from '../core/refusal.ts';
import { ambiguityIn, hasPrototypeKey } from './ambiguous-keys.ts';
import { exactValue, parseJson } from './json/read.ts';
import { rawMember } from './json/scan.ts';

export type RequestId = string | number;

/** One JSON-RPC message from a client, which every parser reads the same way. */
export interface Message {
  readonly bytes: Buffer;
  readonly text: string;
  readonly body: JsonObject;
  /** Absent in a notification. */
  readonly id: RequestId | undefined;
  /** Absent in an answer to a request of the server's. */
  readonly method: string | undefined;
  readonly params: JsonObject;
  /** An estimate of the memory that all this takes, in bytes. */
  readonly weight: number;
}

/** A message that cannot be taken, and the id to answer it with if one could be read. */
export interface Unreadable {
  readonly refusal: Refusal;
  readonly id?: RequestId | undefined;
}

const MAX_ID_LENGTH = 1024;
const REQUEST_KEYS = new Set(['jsonrpc', 'id', 'method', 'params']);
const ANSWER_KEYS = new Set(['jsonrpc', 'id', 'result', 'error']);

export function readMessage(
  bytes: Buffer,
  { depth, values }: { depth: number; values: number },
): Message | Unreadable {
  if (!isUtf8(bytes)) return { refusal: new Refusal('parse_error', 'the body is not valid UTF-8.') };
  const text = bytes.toString();
  const parsed = parseJson(text, depth, values);
  if (parsed === 'not JSON') return { refusal: new Refusal('parse_error', 'the body is not valid JSON.') };
  if (parsed === 'too deep') return invalid(`the body is nested deeper than ${depth} levels.`);
  if (parsed === 'too many values')
    return { refusal: new Refusal('request_too_large', `the body may hold at most ${values} JSON values.`) };
  if (parsed === 'repeated key') return invalid('an object in the body has the same key twice.');

  const body = exactValue(text, parsed);
  if (Array.isArray(body)) return invalid('batches are not taken; send one message per request.');
  if (!isObject(body)) return invalid('the body must be a JSON-RPC object.');

  const { id, method, params = {} } = body;
  const oddlyWritten =
    typeof id === 'number' && parsed.longNumbers.length > 0 && rawMember(text, 'id') !== `${id}`;
  if (id !== undefined && (!isRequestId(id) || oddlyWritten)) {
    return invalid(`the id must be an integer below 2^53 or a string of up to ${MAX_ID_LENGTH} characters.`);
  }
  if (body.jsonrpc !== '2.0') return invalid('jsonrpc must be "2.0".', id);
  if (method !== undefined && typeof method !== 'string') return invalid('method must be a string.', id);
  if (!isObject(params)) return invalid('params must be an object.', id);

  const allowed = method === undefined ? ANSWER_KEYS : REQUEST_KEYS;
  for (const key in body) {
    if (!allowed.has(key)) return invalid(`the message may hold only ${[...allowed].join(', ')}.`, id);
  }
  if (method === undefined && (id === undefined || 'result' in body === 'error' in body)) {
    return invalid('a message needs a method, or else an id and either result or error.', id);
  }
  if (hasPrototypeKey(body)) return invalid('no key may be named __proto__.', id);
  const ambiguity = ambiguityIn(params);
  if (ambiguity) return invalid(ambiguity, id);
  return { bytes, text, body, id, method, params, weight: 3 * bytes.length + 48 * parsed.values };
}

export function isRequestId(id: Json | undefined): id is RequestId {
  if (typeof id === 'string') return id.length <= MAX_ID_LENGTH && id.isWellFormed();
  return Number.isSafeInteger(id) && !Object.is(id, -0);
}

function invalid(message: string, id?: RequestId): Unreadable {
  return { refusal: new Refusal('invalid_request', message), id };
}
