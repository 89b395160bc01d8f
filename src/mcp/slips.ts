/**
 * Official servers take some messages that JSON-RPC does not allow, each its own kinds. The gate writes such a
 * message properly and then reads, checks and forwards only that, so no server gets to read the slip its own way.
 */
import type { Steps } from '../core/async/slices.ts';
import { keysOf } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';
import { foldKey } from '../core/text/fold.ts';
import { JsonEdits } from './json/edit.ts';
import { locate } from './json/locate.ts';

const MEMBERS = new Set(['jsonrpc', 'id', 'method', 'params', 'result', 'error']);
const MAX_MEMBERS = 256;

/**
 * The message without members that are null or unknown, and with an id such as `1.0` as plain digits.
 * `undefined` if it needs no repair. A second spelling of a member is left in, to be refused.
 */
export function* repaired(bytes: Buffer, body: JsonObject, mayHaveOddId: boolean): Steps<Buffer | undefined> {
  const edits = new JsonEdits();
  const keys = keysOf(body);
  for (const key of keys.length > MAX_MEMBERS ? [] : keys)
    if (MEMBERS.has(key) ? body[key] === null : !MEMBERS.has(foldKey(key))) edits.remove([key]);
  const { id } = body;
  if (
    typeof id === 'number' &&
    (mayHaveOddId || Object.is(id, -0)) &&
    (yield* idAsWritten(bytes)) !== `${id}`
  )
    edits.set(['id'], id);
  return edits.empty ? undefined : yield* edits.applyTo(bytes);
}

function* idAsWritten(bytes: Buffer): Steps<string | undefined> {
  const located = yield* locate(bytes, ['id']);
  const [span] = typeof located === 'string' ? [] : located.spans;
  return span && bytes.toString('latin1', span.start, span.end);
}
