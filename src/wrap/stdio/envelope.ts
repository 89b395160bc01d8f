import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { parseJson } from '../../mcp/json/read.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { RequestId } from '../../mcp/message.ts';

/** As much of a line as it takes to route it. The gate reads it again, strictly, to judge it. */
export interface Envelope {
  readonly id: RequestId | undefined;
  readonly method: string | undefined;
  readonly params: JsonObject;
  /** False where the line is no JSON-RPC object, and the rest is only what its two ends show. */
  readonly whole: boolean;
}

const MAX_DEPTH = 1000;
const MAX_VALUES = 4_000_000;
const END_SIZE = 4096;

/** A member of the envelope whose value is a string or an integer. */
const MEMBER = String.raw`\s*"(?:jsonrpc|id|method)"\s*:\s*(?:"[^"\\]*"|-?\d+)\s*`;
const LEADING = new RegExp(String.raw`^\s*\{((?:${MEMBER},){1,3})`);
const TRAILING = new RegExp(String.raw`((?:,${MEMBER}){1,3})\}\s*$`);

export function envelopeOf(line: Buffer): Envelope {
  const parsed = parseJson(line.toString(), MAX_DEPTH, MAX_VALUES);
  return typeof parsed !== 'string' && isObject(parsed.value) && parsed.value.jsonrpc === '2.0'
    ? envelopeIn(parsed.value, true)
    : envelopeAtEnds(line.subarray(0, END_SIZE), line.subarray(-END_SIZE));
}

/** For a line that cannot be read, so that whoever waits for it can be told. SDKs put the id first or last. */
export function envelopeAtEnds(head: Buffer, tail: Buffer): Envelope {
  const first = LEADING.exec(head.toString())?.[1] ?? '';
  const last = TRAILING.exec(tail.toString())?.[1] ?? '';
  const members = [first.slice(0, -1), last.slice(1)].map((text): Json => {
    const parsed = parseJson(`{${text}}`, 1);
    return typeof parsed === 'string' ? {} : parsed.value;
  });
  return envelopeIn(Object.assign({}, ...members) as JsonObject, false);
}

function envelopeIn({ id, method, params }: JsonObject, whole: boolean): Envelope {
  return {
    id: isRequestId(id) ? id : undefined,
    method: typeof method === 'string' ? method : undefined,
    params: isObject(params) ? params : {},
    whole,
  };
}
