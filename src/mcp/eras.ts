import { isObject } from '../core/json.ts';
import { Refusal } from '../core/refusal.ts';
import type { Message } from './message.ts';
import { methodOf } from './methods.ts';
import { META } from './vocabulary.ts';

/** The revision without `initialize` and sessions, in which every request stands alone. */
export const STATELESS_VERSION = '2026-07-28';

/** A later revision could give a message a meaning that the gate does not check, so it is not passed. */
export const VERSIONS: ReadonlySet<string> = new Set([
  '2024-10-07',
  '2024-11-05',
  '2025-03-26',
  '2025-06-18',
  '2025-11-25',
  STATELESS_VERSION,
]);

export interface RoutingHeaders {
  readonly 'mcp-protocol-version'?: string | undefined;
  readonly 'mcp-method'?: string | undefined;
  readonly 'mcp-name'?: string | undefined;
}

const ENCODED = /^=\?base64\?(.*)\?=$/;
const PLAIN = /^[!-~](?:[\t -~]*[!-~])?$/;

/** Streamable HTTP, "Server Validation": the headers must say what the body says. */
export function checkRouting(headers: RoutingHeaders, message: Message | undefined): Refusal | undefined {
  const version = headers['mcp-protocol-version'];
  const meta = message?.params._meta;
  const claimed = isObject(meta) ? meta[META.protocolVersion] : undefined;
  if (claimed !== undefined && claimed !== version) return mismatch('MCP-Protocol-Version');
  // `initialize` negotiates the version in its body, so servers ignore the header there.
  const negotiates = message?.method === 'initialize' && claimed === undefined;
  if (version !== undefined && !VERSIONS.has(version) && !negotiates) {
    const data = { supported: [STATELESS_VERSION], requested: version };
    return new Refusal('unsupported_version', 'this protocol version is not supported.', { data });
  }
  if (!message) return undefined;

  const required = version === STATELESS_VERSION && message.method !== undefined && message.id !== undefined;
  if (required && claimed === undefined) {
    return new Refusal('invalid_params', `params._meta must hold ${META.protocolVersion}.`);
  }
  const method = headers['mcp-method'];
  if (method === undefined ? required : method !== message.method) return mismatch('Mcp-Method');

  const routedBy = methodOf(message.method)?.routedBy;
  const name = headers['mcp-name'];
  if (routedBy && (name === undefined ? required : !spells(name, message.params[routedBy]))) {
    return mismatch('Mcp-Name');
  }
  return undefined;
}

/** Streamable HTTP, "Value Encoding". */
export function encodeHeaderValue(value: string): string {
  return PLAIN.test(value) && !ENCODED.test(value) ? value : inBase64(value);
}

export function spells(header: string, value: unknown): boolean {
  return typeof value === 'string' && (header === encodeHeaderValue(value) || header === inBase64(value));
}

const inBase64 = (value: string) => `=?base64?${Buffer.from(value).toString('base64')}?=`;

export function mismatch(header: string): Refusal {
  return new Refusal('header_mismatch', `the ${header} header is missing or disagrees with the body.`);
}
