import { hash } from 'node:crypto';
import { canonicalJson } from '../../core/canonical-json.ts';
import { capabilityLabel } from '../../core/capability.ts';
import { isObject } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';
import { callerId, fingerprint } from '../keys.ts';
import type { SupervisedCall } from '../supervision.ts';

/** The exact call that an approval is bound to. */
export interface BoundCall {
  /** The key by which an identical call finds the approval. */
  readonly callKey: string;
  /** The SHA-256 of `input`, in hex. */
  readonly digest: string;
  /** What the approver reads: canonical JSON of the arguments and, on a second line, of any `_meta`. */
  readonly input: string;
}

const MAX_ID = 128;
const MAX_DESCRIPTION = 2048;

const isId = (value: Json) =>
  value === null || typeof value === 'number' || (typeof value === 'string' && value.length <= MAX_ID);
const isDescription = (value: Json) => canonicalJson(value).length <= MAX_DESCRIPTION;

/**
 * The `_meta` keys that a repeat may change: those that MCP 2026-07-28 reserves for describing a request ("Reserved
 * keys"), and the call ids of well-known clients. A value that its key has no need for is covered like any other.
 */
const PER_REQUEST_KEYS = new Map([
  ['progressToken', isId],
  ['traceparent', isId],
  ['tracestate', isDescription],
  ['baggage', isDescription],
  ['io.modelcontextprotocol/protocolVersion', isId],
  ['io.modelcontextprotocol/logLevel', isId],
  ['io.modelcontextprotocol/clientInfo', isDescription],
  ['io.modelcontextprotocol/clientCapabilities', isDescription],
  ['claudecode/toolUseId', isId],
  ['vscode.requestId', isId],
]);

export function bindCall(call: SupervisedCall, ignoredMeta: readonly string[]): BoundCall {
  const { principal, upstream, capability, args } = call;
  const meta = coveredMeta(call.meta, ignoredMeta);
  const input = canonicalJson(args) + (meta === undefined ? '' : `\n${canonicalJson(meta)}`);
  const digest = hash('sha256', input, 'hex');
  const callKey = fingerprint(
    callerId(principal, upstream),
    capability.kind,
    capabilityLabel(capability),
    digest,
  );
  return { callKey, digest, input };
}

function coveredMeta(meta: Json | undefined, ignored: readonly string[]): Json | undefined {
  if (!isObject(meta)) return meta ?? undefined;
  const covered = Object.entries(meta).filter(
    ([key, value = null]) => !PER_REQUEST_KEYS.get(key)?.(value) && !ignored.includes(key),
  );
  return covered.length > 0 ? Object.fromEntries(covered) : undefined;
}
