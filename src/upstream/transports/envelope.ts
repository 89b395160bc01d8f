import { runAtOnce } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import { parseJson } from '../../mcp/json/read.ts';
import { PIECE_SIZE } from '../../mcp/json/read-large.ts';
import { members, SCALAR, select, WHOLE } from '../../mcp/json/select.ts';
import type { Selection } from '../../mcp/json/select.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { RequestId } from '../../mcp/message.ts';
import { META } from '../../mcp/vocabulary.ts';

/** A value for a path, or `undefined` to remove the member. */
export type MemberChange = readonly [path: readonly string[], value: Json | undefined];

const MAX_DEPTH = 1000;

const having = (scalars: readonly string[], others: Record<string, Selection> = {}) =>
  members({}, { ...Object.fromEntries(scalars.map((key) => [key, SCALAR])), ...others });

/** What is read of a large message, whose arguments or content are only scanned. */
const ROUTED = having(['jsonrpc', 'id', 'method'], {
  params: having(['name', 'uri', 'taskId', 'requestId', 'progressToken', 'protocolVersion'], {
    _meta: having(['progressToken', META.protocolVersion, META.subscriptionId], {
      [META.clientCapabilities]: WHOLE,
    }),
  }),
  result: having(['resultType', 'protocolVersion'], { _meta: having([META.subscriptionId]) }),
  error: having(['code', 'message']),
});

function parse(bytes: Buffer): Json | undefined {
  const parsed = parseJson(bytes.toString(), MAX_DEPTH);
  return typeof parsed === 'string' ? undefined : parsed.value;
}

/** A JSON-RPC message, read only as far as routing it takes. What it says is for the gate to judge. */
export class Envelope {
  readonly bytes: Buffer;
  readonly id: RequestId | undefined;
  readonly method: string | undefined;
  readonly #body: JsonObject;
  #whole: Json | undefined;

  private constructor(bytes: Buffer, body: JsonObject) {
    this.bytes = bytes;
    this.#body = body;
    if (bytes.length <= PIECE_SIZE) this.#whole = body;
    this.id = isRequestId(body.id) ? body.id : undefined;
    this.method = typeof body.method === 'string' ? body.method : undefined;
  }

  /** `undefined` for anything but a JSON-RPC message. */
  static *read(bytes: Buffer): Steps<Envelope | undefined> {
    const read = bytes.length <= PIECE_SIZE ? { value: parse(bytes) } : yield* select(bytes, ROUTED);
    const body = typeof read === 'string' ? undefined : read.value;
    return isObject(body) && body.jsonrpc === '2.0' ? new Envelope(bytes, body) : undefined;
  }

  /** Whether there is an object at this path. */
  has(...path: readonly string[]): boolean {
    return isObject(valueAt(routedAt(path) ? this.#body : this.#parsed(), path));
  }

  /** A member that `ROUTED` leaves out costs a parse of the whole message, in one step. */
  get(...path: readonly string[]): Json | undefined {
    const routed = routedAt(path);
    return valueAt(routed && !routed.members ? this.#body : this.#parsed(), path);
  }

  /** The message with these changes, and every other byte as it was. */
  *edit(changes: readonly MemberChange[]): Steps<Buffer> {
    const edits = new JsonEdits();
    for (const [path, value] of changes) {
      if (value !== undefined) edits.set(path, value);
      else if (this.has(...path.slice(0, -1))) edits.remove(path);
    }
    return yield* edits.applyTo(this.bytes);
  }

  /** The changes that put `members` into the object at `path`, which need not be there yet. */
  merging(path: readonly string[], added: JsonObject): MemberChange[] {
    if (!this.has(...path)) return this.merging(path.slice(0, -1), { [path.at(-1) ?? '']: added });
    return Object.entries(added).map(([key, value]) => [[...path, key], value]);
  }

  #parsed(): Json | undefined {
    return (this.#whole ??= parse(this.bytes));
  }
}

const routedAt = (path: readonly string[]) =>
  path.reduce<Selection | undefined>((selection, key) => selection?.members?.get(key), ROUTED);

/** What says whom a message concerns. */
export type Address = Pick<Envelope, 'id' | 'method'>;

const MEMBER = String.raw`\s*"(?:jsonrpc|id|method)"\s*:\s*(?:"[^"\\]*"|-?\d+)\s*`;
const LEADING = new RegExp(String.raw`^\s*\{((?:${MEMBER},){1,3})`);
const TRAILING = new RegExp(String.raw`((?:,${MEMBER}){1,3})\}\s*$`);
const END_SIZE = 512;

/** For a line that cannot be read, so that whoever waits for it can be told. SDKs write these members first or last. */
export function addressAtEnds(head: Buffer, tail: Buffer): Address {
  const first = LEADING.exec(head.subarray(0, END_SIZE).toString())?.[1]?.slice(0, -1);
  const last = TRAILING.exec(tail.subarray(-END_SIZE).toString())?.[1]?.slice(1);
  const members = Buffer.from(`{${[first, last].filter(Boolean).join()}}`);
  return runAtOnce(Envelope.read(members)) ?? { id: undefined, method: undefined };
}

/** A message of the gateway's own. */
export const encode = (message: JsonObject) => Buffer.from(JSON.stringify({ jsonrpc: '2.0', ...message }));

export const methodNotFound = (id: RequestId | undefined, message = 'Method not found') =>
  encode({ id, error: { code: -32601, message } });

export const cancellationOf = (requestId: RequestId) =>
  encode({ method: 'notifications/cancelled', params: { requestId } });
